// A run as its management instance, its orders, and the first records of the order that is open.

import { changed } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { badge, card, traceLink } from "../parts/basics.js";
import { progress, sentOfTotal } from "../parts/progress.js";
import { filters, pager } from "../parts/table.js";

const ORDERS = 10;
const RECORDS = 5;
const ORDER_STATES = ["pending", "completed", "failed", "skipped", "cancelled"];

export async function tree(run, query) {
  const orders = await get(["runs", run.id, "orders"], { state: query.order_state, after: query.orders, limit: ORDERS });
  const open = orders.items.find((order) => order.instance && order.instance === query.open);
  const first = open && await get(["runs", run.id, "records"], { order: open.key, limit: RECORDS });
  const many = run.orders?.total > ORDERS;
  return card("Orders", many && filters("order_state", ORDER_STATES, { cursor: "orders" }),
    h("div.inside.tree",
      node([traceLink(run.id, h("span.strong", "Management")), run.orders && h("span.muted", ` · ${counted(run.orders.total, "order")}`)], run.state, run),
      h("ul", orders.items.map((order) => h("li", { key: order.instance }, branch(run, order, order === open && first.items))))),
    pager(orders, "orders"));
}

function branch(run, order, records) {
  const name = order.key === null ? (order.instance ? "All customers" : "An order with no key") : `Order ${order.key}`;
  const href = changed({ open: records ? null : order.instance });
  const label = order.instance ? h("a.twisty", { href, "aria-expanded": String(Boolean(records)) }, name) : name;
  const inList = changed({ order: order.key, state: null, customer: null, after: null });
  return [
    node(label, stateOf(order, run), order, order.error),
    records && h("ul",
      records.map(leaf),
      h("li.node", h("span",
        order.total > 0 && [h("a", { href: inList, onclick: showRecords }, `List ${counted(order.total, "record")}`), " · "],
        traceLink(order.instance, "Timeline")))),
  ];
}

// In the words that a run's state has.
function stateOf({ state, awaits_approval, total, pending, failed, unknown }, run) {
  if (awaits_approval) return "awaits_approval";
  if (state === "pending" && pending < total && run.state === "running") return "running";
  return state === "completed" && failed + unknown > 0 ? "completed_with_failures" : state;
}

function node(label, state, counts, error) {
  return h("div.node",
    h("span.wraps", label), badge(state), progress(counts), h("span.number", sentOfTotal(counts)),
    error && h("span.why", error));
}

function leaf({ instance, customer, state, error, receiver_id }) {
  return h("li.node",
    h("span.wraps", traceLink(instance, customer ?? "No key")), badge(state), h("span.tail", error ?? receiver_id));
}

function showRecords() {
  document.getElementById("records").scrollIntoView();
}
