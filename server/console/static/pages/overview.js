// A table's first tab: its flagged values, its activity, where its rows are, and its settings.

import { buildTablePath } from "../api.js";
import { renderActivityCharts } from "../charts.js";
import { h, svg } from "../dom.js";
import { escapeControls, formatBytes, formatCount, formatPlural, formatTimestamp } from "../format.js";
import { renderCard, renderEmptyState, renderProperties, renderResource, renderTable } from "../widgets.js";

/** @import {Status, Timeline} from "../types.js" */

const WIDTH = 1000;
/** The minimum width of a span, in the units of WIDTH. */
const MIN_SPAN_WIDTH = 6;

/** @type {["history" | "durable" | "tail", string, string][]} */
const tiers = [
  ["history", "History", "saved in the warehouse"],
  ["durable", "Durable", "rebuilt from Kafka when read"],
  ["tail", "Tail", "since the last snapshot"],
];

/** @param {Timeline} timeline @param {Status} status */
function renderTimeline(timeline, status) {
  const times = tiers.flatMap(([name]) => timeline[name].spans.flat()).map(Number);
  if (times.length === 0 && timeline.tail.rows === 0) return renderEmptyState("No rows yet", "They show here as soon as they are indexed.");
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const toX = (/** @type {number} */ time) => (WIDTH - MIN_SPAN_WIDTH) * (last > first ? (Number(time) - first) / (last - first) : 1);
  const renderTier = (/** @type {typeof tiers[0]} */ [name, title, description]) => {
    const { rows, files, bytes: size, spans } = timeline[name];
    const isDisabled = name === "history" && status.history === "off" && rows === 0;
    return h("div.tier", { "data-tier": name },
      h("div", {}, h("strong", {}, title), h("small", {}, description)),
      svg("svg", { viewBox: `0 0 ${WIDTH} 1`, preserveAspectRatio: "none", role: "img", "aria-label": `${title} by record time` },
        spans.map(([from, to]) => svg("rect", { x: toX(from), width: toX(to) - toX(from) + MIN_SPAN_WIDTH, height: 1 },
          svg("title", {}, `${formatTimestamp(from)} to ${formatTimestamp(to)}`)))),
      h("div.num", {}, isDisabled ? h("span.muted", {}, "off") : formatPlural(rows, "row"),
        files > 0 && h("small", {}, `${formatPlural(files, "file")}, ${formatBytes(size)}`)));
  };
  return h("div.timeline", {}, tiers.map(renderTier),
    times.length > 0 && h("div.axis", {}, h("span", {}, formatTimestamp(first)), h("span", {}, formatTimestamp(last))));
}

/** @param {Status} s */
function renderFlaggedValues({ flagged_values: flagCounts }) {
  if (!flagCounts) return null;
  const headings = [{ name: "Column", class: "name" }, { name: "Values", class: "num" }];
  return renderCard("Flagged values", null,
    h("p.note", {}, "These values do not convert to their column's type. Each row's ", h("code", {}, "_kafka_error"), " names the column that has them."),
    renderTable("Flagged values", headings, flagCounts, (f) => f.column, ({ column, count }) =>
      [column ? h("code", {}, escapeControls(column)) : "Keys that have no column", h("span.warn", {}, formatCount(count))]));
}

/** @param {Status} s */
function renderColumnTypes({ column_types: typesByPath, unmatched_column_types: unmatchedPaths = [] }) {
  return typesByPath && Object.entries(typesByPath).map(([path, type]) => h("div", {},
    h("code", {}, escapeControls(`${path}=${type}`)), unmatchedPaths.includes(path) && h("span.warn", {}, " (no such column yet)")));
}

/** @param {Status} s @param {Timeline} [timeline] */
function renderSettings(s, timeline) {
  return renderProperties([
    ["Topic", s.topic + (s.compacted ? " (compacted)" : "")],
    ["In Kafka", s.partitions > 0 && `${formatPlural(s.offsets, "offset")}, ${formatPlural(s.partitions, "partition")}`],
    ["Value format", s.value_format],
    ["Key format", s.key_format],
    ["Fixed column types", renderColumnTypes(s)],
    ["Undecoded rows", formatCount(s.undecoded_rows)],
    ["Buckets", s.granularity === "none" ? "none" : escapeControls(`${s.granularity} of ${s.time_column}`)],
    ["Namespaces", `kafka, committed${s.latest ? ", latest" : ""}`],
    ["History", s.history],
    ["Snapshots", formatCount(s.snapshots)],
    ["Last snapshot", timeline?.snapshot && formatTimestamp(timeline.snapshot)],
    ["Since", s.since && formatTimestamp(s.since)],
    ["Margin", s.margin !== "off" && s.margin],
    ["Bloom filters", s.index && escapeControls(s.index.join(", "))],
    ["Tags", s.tags && Object.entries(s.tags).map(([tag, id]) => h("div", {}, `${tag} `, h("code.muted", {}, String(id))))],
    ["Warehouse", s.warehouse && h("code", {}, s.warehouse)],
  ]);
}

/** @type {import("./table.js").Tab} */
export function createOverviewTab(view, name) {
  const points = view.loadResource(buildTablePath(name, "/activity"), 6000);
  const timeline = view.loadResource(buildTablePath(name, "/timeline"), 3000);
  return (status) => [
    renderFlaggedValues(status),
    renderResource(points, (data) => renderActivityCharts(data, view.redraw)),
    renderCard("Timeline", null, renderResource(timeline, (data) => renderTimeline(data, status))),
    renderCard("Details", null, renderSettings(status, timeline.data)),
  ];
}
