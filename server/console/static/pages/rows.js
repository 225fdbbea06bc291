// The tabs of a table's newest rows, and of those that were not decoded. They may build segments, so neither polls.

import { buildTablePath } from "../api.js";
import { h } from "../dom.js";
import { createGrid } from "../grid.js";
import { renderButton, renderCard, renderEmptyState, renderResource, renderSelect } from "../widgets.js";

/** @import {Rows} from "../types.js" */
/** @import {Tab} from "./table.js" */

const LIMITS = ["20", "50", "100"];

/**
 * @param {{title: string, query?: string, columnNames?: string[], emptyText: [string, string]}} options
 * @returns {Tab}
 */
function defineRowsTab({ title, query = "", columnNames, emptyText }) {
  return (view, name) => {
    const getLimit = () => LIMITS.find((n) => n === view.getParam("limit")) ?? LIMITS[0];
    const rows = view.loadResource(() => ({ path: buildTablePath(name, `/rows?limit=${getLimit()}${query}`) }));
    const renderGrid = createGrid(view.redraw, columnNames);
    const refreshRows = () => (rows.refresh(), view.redraw());
    const renderTools = () => h("div.tools", {},
      renderSelect("How many rows", getLimit(), LIMITS.map((n) => [n, `${n} rows`]), (n) => (view.setParams({ limit: n }), refreshRows())),
      renderButton("button", "Refresh", !rows.isLoading, refreshRows));
    const renderRows = (/** @type {Rows} */ response) => [
      response.partial && h("p.note", {}, "The search stopped early, so rows may be missing. An engine can search the whole table."),
      response.rows.length ? renderGrid(response) : !response.partial && renderEmptyState(...emptyText),
    ];
    return ({ state }) => renderCard(title, renderTools(),
      state === "backfilling" && !rows.data
        ? renderEmptyState("Still indexing", "Rows show here once the backfill is done.")
        : renderResource(rows, renderRows));
  };
}

export const createRowsTab = defineRowsTab({ title: "Newest rows", emptyText: ["No rows yet", "The topic contains no committed records."] });

export const createUndecodedTab = defineRowsTab({
  title: "Newest undecoded rows",
  query: "&undecoded=true",
  columnNames: ["_kafka_error", "_kafka_value", "_kafka_key", "_kafka_timestamp"],
  emptyText: ["Every record was decoded", "One that cannot be is still a row, with its raw bytes and the cause."],
});
