// The home page: a summary of table states, and a paginated list of tables.

import { renderActivityCharts, renderSparkline } from "../charts.js";
import { h } from "../dom.js";
import { escapeControls, formatCount, formatLag, formatPlural, formatRate } from "../format.js";
import { renderProgress } from "../progress.js";
import { buildTableLink } from "../view.js";
import { debounce, renderBadge, renderCard, renderEmptyState, renderFilter, renderPager, renderResource, renderTable } from "../widgets.js";

/** @import {Overview} from "../types.js" */
/** @import {Page, View} from "../view.js" */

const PAGE_SIZE = 25;

const headings = [
  { name: "Table", class: "name" },
  { name: "State", class: "state" },
  { name: "Format", class: "wide muted" },
  { name: "Rows", class: "num medium", hint: "Sealed rows, which trail the topic by up to a snapshot interval" },
  { name: "Undecoded", class: "num wide" },
  { name: "Lag", class: "num", hint: "Offsets that are not indexed yet" },
  { name: "Rate", class: "num rate", hint: "Records a second" },
];

/** @param {Overview["tables"][0]} t */
function renderTableCells(t) {
  return [
    [h("a", { href: buildTableLink(t.name) }, t.name), t.topic !== t.name && h("small", {}, t.topic),
      t.problems && h("small.error", {}, escapeControls(t.problems[0]))],
    [renderBadge(t.state), renderProgress(t)],
    t.value_format,
    formatCount(t.rows),
    t.undecoded_rows ? h("a.warn", { href: buildTableLink(t.name, "undecoded") }, formatCount(t.undecoded_rows)) : h("span.muted", {}, 0),
    h("span", { class: !t.lag && "muted" }, formatLag(t)),
    [renderSparkline(t.trend), h("span", { class: !t.rate && "muted" }, formatRate(t.rate))],
  ];
}

/** @param {Record<string, number>} states @param {number} total */
function renderStateSummary(states, total) {
  const nonLiveStates = ["blocked", "failing", "backfilling", "reindexing", "converting"].filter((state) => states[state]);
  const renderState = (/** @type {string} */ state, /** @type {string} */ text) => h("span.state-count", { "data-state": state, key: state }, text);
  if (nonLiveStates.length === 0) return renderState("live", total === 1 ? "The table is live" : `All ${formatPlural(total, "table")} are live`);
  return [...nonLiveStates, "live"].map((state) => states[state] && renderState(state, `${formatCount(states[state])} ${state}`));
}

/** @param {View} view */
function renderNoTables({ session }) {
  if (!session.admin) return renderEmptyState("No tables to show", `The client ${session.name} may read none of this server's tables.`);
  return renderEmptyState("No tables yet", h("a", { href: "#/add" }, "Add a topic"), ", or start the server with ", h("code", {}, "--topics"), ".");
}

/** @type {Page} */
export function createTablesPage(view) {
  view.title = "Tables";
  const buildQuery = () =>
    new URLSearchParams({ filter: view.getParam("filter"), offset: String(view.getOffsetParam("offset")), limit: String(PAGE_SIZE) });
  /** @type {import("../resource.js").Resource<Overview>} */
  const overview = view.loadResource(() => ({ path: `/api/overview?${buildQuery()}` }), 3000);
  const refreshOverview = debounce(() => overview.refresh());
  const countTables = () => Object.values(overview.data?.states ?? {}).reduce((a, b) => a + b, 0);

  const renderList = (/** @type {Overview} */ o) => renderCard(formatPlural(o.matching, "table"),
    renderFilter("Filter tables", view.getParam("filter"), (text) => (view.setParams({ filter: text, offset: 0 }), refreshOverview())),
    o.matching ? renderTable("Tables", headings, o.tables, (t) => t.name, renderTableCells) : renderEmptyState("No table matches"),
    renderPager("tables", view.getOffsetParam("offset"), PAGE_SIZE, o.matching, (offset) => (view.setParams({ offset }), overview.refresh())));

  return () => [
    h("div.heading", {},
      h("h1", {}, "Tables"),
      h("p.state-summary", { role: "status" }, overview.data && countTables() > 0 && renderStateSummary(overview.data.states, countTables())),
      view.session.admin && h("a.button.primary", { href: "#/add" }, "Add a topic")),
    renderResource(overview, (o) => (countTables() ? [renderActivityCharts(o.activity, view.redraw), renderList(o)] : renderNoTables(view))),
  ];
}
