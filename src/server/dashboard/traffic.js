// What has been seen since the page was opened: the latest calls, and rates from the gateway's running counts.

/** @typedef {import("./api.js").Activity} Activity */
/** @typedef {{at: number, rate: number, errors: number, p50: number | null, p99: number | null}} Sample */

export const WINDOW_MS = 120_000;
export const MAX_CALLS = 500;

/** @type {Sample[]} */
export const samples = [];
/** @type {import("./api.js").Call[]} The newest first. */
export const latestCalls = [];
/** @type {{at: number, activity: Activity} | undefined} */
let before;

/** @param {Activity} activity */
export function record(activity) {
  latestCalls.unshift(...activity.calls.toReversed());
  latestCalls.splice(MAX_CALLS);

  const at = performance.now();
  if (before && at - before.at < 500) return;
  const old = before?.activity;
  // The counts fall at a restart, and when a service is removed.
  if (before && old && activity.total >= old.total && activity.failed >= old.failed) {
    const seconds = (at - before.at) / 1000;
    const counts = activity.durations.map(([, count], index) => count - old.durations[index][1]);
    const [p50, p99] = [0.5, 0.99].map((share) => quantile(activity.durations, counts, share));
    samples.push({
      at,
      rate: (activity.total - old.total) / seconds,
      errors: (activity.failed - old.failed) / seconds,
      p50,
      p99,
    });
  }
  while (samples[0]?.at < at - WINDOW_MS) samples.shift();
  before = { at, activity };
}

/**
 * In milliseconds, as if the calls were spread evenly between two bounds.
 * @type {(bounds: Activity["durations"], counts: number[], share: number) => number | null}
 */
function quantile(bounds, counts, share) {
  const rank = share * counts[counts.length - 1];
  if (!(rank > 0)) return null;
  const at = counts.findIndex((count) => count >= rank);
  const [low, below] = [bounds[at - 1]?.[0] ?? 0, counts[at - 1] ?? 0];
  return 1000 * (low + (((bounds[at][0] ?? low) - low) * (rank - below)) / (counts[at] - below));
}
