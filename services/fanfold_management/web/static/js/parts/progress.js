// A bar of records by outcome. What is still pending is the empty part.

import { h } from "../dom.js";
import { number } from "../format.js";

export const OUTCOMES = ["sent", "failed", "unknown", "skipped", "cancelled"];

// So that one failure in a million still shows.
const LEAST_PERCENT = 0.6;

export function progress(counts) {
  const percent = (count) => count && Math.max((100 * count) / counts.total, LEAST_PERCENT);
  const whole = [...OUTCOMES, "pending"].reduce((sum, state) => sum + percent(counts[state]), 0);
  let end = 0;
  const parts = OUTCOMES.map((state) => {
    const [x, width] = [end, percent(counts[state])];
    end += width;
    return h("rect", { "data-state": state, x, width, height: 1 });
  });
  return h("svg.progress", {
    viewBox: `0 0 ${whole || 100} 1`,
    preserveAspectRatio: "none",
    role: "progressbar",
    "aria-label": "Records settled",
    "aria-valuemax": counts.total,
    "aria-valuenow": counts.total - counts.pending,
  }, parts);
}

export function sentOfTotal({ sent, total }) {
  return [number(sent), h("span.muted", ` / ${number(total)}`)];
}
