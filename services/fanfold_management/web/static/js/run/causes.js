// Why records did not go out, grouped by cause.

import { get } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, card, empty } from "../parts/basics.js";

const MOST = 20;
// Grouping reads every such record, so it is asked for only when the counts have moved, and
// the longer it took, the less often.
const REST_FACTOR = 10;
let last = {};

export async function causes(run) {
  const { items, next } = await problems(run);
  const rows = items.map(({ count, state, reason }) =>
    h("li", h("span.wraps", reason || "No reason was given."), badge(state), h("span.number.strong", number(count))));
  return card("Failures by cause", next && h("span.muted", `The ${MOST} commonest`),
    rows.length ? h("ul.causes", { tabindex: 0 }, rows) : empty("Nothing has failed."));
}

async function problems(run) {
  const counts = JSON.stringify([run.failed, run.unknown, run.skipped, run.cancelled, run.orders, run.ended_at]);
  const asked = performance.now();
  if (last.id === run.id && (last.counts === counts || (!run.ended_at && asked < last.restUntil))) return last.found;
  const found = await get(["runs", run.id, "problems"], { limit: MOST });
  last = { id: run.id, counts, found, restUntil: asked + REST_FACTOR * (performance.now() - asked) };
  return found;
}
