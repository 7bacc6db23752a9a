// The replicas, the queues and the parked instances.

import { get } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, banner, card, heading, roughly, traceLink } from "../parts/basics.js";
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
const PARKED = [
  ["Instance", (instance) => traceLink(instance.id, h("code", instance.id)), "wraps"],
  ["Workflow", ({ service, workflow }) => `${service}.${workflow}`, "wraps"],
  ["Reason", (instance) => instance.error, "wraps"],
  ["Started", (instance) => roughly(instance.started_at), "number muted wide"],
];

export async function systemPage({ after, parked: parkedAfter }) {
  const [owners, { queues, error }, parked] = await Promise.all([
    get(["owners"], { after, limit: 200 }),
    get(["queues"]),
    get(["instances"], { state: "parked", after: parkedAfter, limit: 20 }),
  ]);
  const whole = !after && !owners.next;
  const missing = SERVICES.filter((name) => whole && !owners.items.some(({ service, alive }) => alive && service === name));
  return {
    title: "System",
    content: [
      heading(h("h1", "System"), "The processes that do the work, and what waits for them."),
      missing.length > 0 && banner("waiting", `No replica is live for: ${missing.join(", ")}. Runs wait until one is.`),
      owners.items.filter(({ alive, trouble }) => alive && trouble).map(({ service, host, trouble }) => banner("failed", `${service} on ${host}: ${trouble}`)),
      (parked.items.length > 0 || Boolean(parkedAfter)) && card("Parked instances", h("span.muted", "They go on once a replica has code that fits."),
        table(parked.items, PARKED, { key: (instance) => instance.id, none: "There are no more." }), pager(parked, "parked")),
      card("Replicas", null, table(owners.items, REPLICAS, { key: (owner) => owner.id, none: "There is no replica." }), pager(owners)),
      card("Queues", null, error
        ? h("div.inside", banner("failed", error))
        : table(queues, QUEUES, { key: (queue) => queue.name, none: "No service has declared its queues yet." })),
    ],
  };
}
