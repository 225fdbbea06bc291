// The progress of a backfill or a conversion, and a backfill's remaining time at its recent rate.

import { h } from "./dom.js";
import { formatDuration, formatPercent } from "./format.js";

/** @import {Status} from "./types.js" */

const WINDOW_MS = 30_000;

/** @type {Map<string, {at: number, lag: number}[]>} the recent lag samples of each table that is catching up */
const lagSamplesByUuid = new Map();

/** The lag covers all nodes and allows for new records, which one node's rate does not. @param {Status} status */
function estimateSecondsLeft({ uuid, lag }) {
  const at = performance.now();
  const samples = (lagSamplesByUuid.get(uuid) ?? []).filter((old) => at - old.at < WINDOW_MS);
  if (samples.at(-1)?.lag !== lag) samples.push({ at, lag });
  lagSamplesByUuid.set(uuid, samples);
  const [first, last] = [samples[0], samples[samples.length - 1]];
  return first.lag > lag ? ((last.at - first.at) / 1000) * (lag / (first.lag - lag)) : 0;
}

/** @param {string} label @param {number} fractionDone @param {string} text */
function renderProgressBar(label, fractionDone, text) {
  return h("span.progress", {}, h("progress", { value: fractionDone, "aria-label": label }), h("span", {}, text));
}

/** Returns null for a table that is neither indexing nor converting. @param {Status} status */
export function renderProgress(status) {
  if (status.state !== "backfilling" && status.state !== "reindexing") {
    lagSamplesByUuid.delete(status.uuid);
    const percent = status.converted_percent ?? 0;
    return status.state === "converting" ? renderProgressBar(`Conversion of ${status.name}`, percent / 100, `${percent}%`) : null;
  }
  const fractionDone = 1 - status.lag / Math.max(status.offsets, 1);
  const secondsLeft = estimateSecondsLeft(status);
  const estimate = secondsLeft >= 1 ? `, about ${formatDuration(secondsLeft)} left` : "";
  return renderProgressBar(`Indexing of ${status.name}`, fractionDone, formatPercent(fractionDone) + estimate);
}
