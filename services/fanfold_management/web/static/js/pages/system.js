// The replicas and the queues.

import { get } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, banner, card, heading, roughly } from "../parts/basics.js";
import { pager, table } from "../parts/table.js";

const SERVICES = ["management", "processing", "send"];
const REPLICAS = [
  ["Service", (owner) => owner.service, "strong"],
  ["Lease", (owner) => badge(owner.alive ? "live" : "expired")],
  ["Broker", (owner) => owner.alive && badge(owner.broker)],
  ["Host", (owner) => [owner.host, h("span.muted", ` · process ${owner.pid}`)], "wraps wide"],
  ["Probes", (owner) => h("code", owner.http), "wide"],
  ["Loaded", (owner) => number(owner.loaded), "number wide"],
  ["Started", (owner) => roughly(owner.started_at), "number muted wide"],
];
const QUEUES = [
  ["Queue", (queue) => h("code", queue.name), "wraps"],
  ["Messages", ({ name, messages }) => h("span", { class: messages && name.endsWith(".dead-letters") && "trouble" }, number(messages)), "number"],
  ["Consumers", (queue) => number(queue.consumers), "number"],
];

export async function systemPage({ after }) {
  const [owners, { queues, error }] = await Promise.all([get(["owners"], { after, limit: 200 }), get(["queues"])]);
  const whole = !after && !owners.next;
  const missing = SERVICES.filter((name) => whole && !owners.items.some(({ service, alive }) => alive && service === name));
  return {
    title: "System",
    content: [
      heading(h("h1", "System"), "The processes that do the work, and what waits for them."),
      missing.length > 0 && banner("waiting", `No replica is live for: ${missing.join(", ")}. Runs wait until one is.`),
      card("Replicas", null, table(owners.items, REPLICAS, { key: (owner) => owner.id, none: "There is no replica." }), pager(owners)),
      card("Queues", null, error
        ? h("div.inside", banner("failed", error))
        : table(queues, QUEUES, { key: (queue) => queue.name, none: "No service has declared its queues yet." })),
    ],
  };
}
