// One approval: what would go out or what a workflow asks, and the decision.

import { post } from "../api.js";
import { h } from "../dom.js";
import { counted, indented } from "../format.js";
import { session } from "../session.js";
import { action } from "./action.js";
import { badge, exactly, roughly, runLink, traceLink } from "./basics.js";
import { confirmed } from "./dialog.js";

export function approvalCard(approval) {
  const { id, job, run, name, state, question, total, samples, asked_at, expires_at } = approval;
  const waiting = state === "waiting";
  return h("article.card.approval", { key: id, "data-state": state, "aria-label": subject(approval) },
    h("header", h("h2.wraps", `${subject(approval)} · ${name}`), badge(state)),
    h("div.inside",
      h("div",
        question ? h("p.question.wraps", question) : h("p.total", counted(total, "record")),
        h("p.muted.wraps",
          question ? traceLink(run, h("code", run)) : runLink(run, job), " · asked ", roughly(asked_at),
          waiting && expires_at && [" · expires ", roughly(expires_at)])),
      samples.length > 0 && h("div.samples", samples.map(sample))),
    h("footer.row.end", waiting ? choice(approval) : decision(approval)));
}

function subject({ order, question }) {
  if (question) return order ? `Item ${order}` : "A workflow's question";
  return order ? `Order ${order}` : "The whole run";
}

// Always as text: a document's markup is made from customers' data.
function sample({ customer, content_type, body, error }) {
  const text = error ?? (content_type?.includes("json") ? indented(body ?? "") : body);
  return h("figure",
    h("figcaption", h("span.muted", "Sample for "), h("bdi.strong", customer ?? "a row with no key")),
    h("pre", { class: error && "trouble", tabindex: 0 }, text));
}

function choice(approval) {
  const { approvers } = approval;
  if (approvers.length && !approvers.includes(session.me?.name)) {
    return h("p.muted.wraps", `For ${approvers.join(" or ")} to decide.`);
  }
  if (!session.may("approver")) return h("p.muted", "For an approver to decide.");
  return h("div.row.decide",
    action("button.danger", "Reject", () => decide(approval, false)),
    action("button.primary", "Approve", () => decide(approval, true)));
}

function decide(approval, approved) {
  const verb = approved ? "Approve" : "Reject";
  const records = counted(approval.total, "record");
  const scope = approval.order ? `order ${approval.order}` : "the whole run";
  const effect = approved ? `${records} may then go out, and cannot be called back.` : `${records} will not go out.`;
  return confirmed({
    title: `${verb} ${approval.question ? approval.name : scope}?`,
    text: approval.question ?? effect,
    fields: h("label", "Note for the audit (optional)", h("textarea", { name: "note", rows: 2, maxlength: 2000 })),
    yes: verb,
    danger: !approved,
  }, async ({ note }) => {
    await post(["approvals", approval.id, verb.toLowerCase()], { note: note.trim() || null });
    return `${subject(approval)} is ${approved ? "approved" : "rejected"}.`;
  });
}

function decision({ state, decided_by, decided_at, note }) {
  const decided = state === "approved" || state === "rejected";
  return h("p.muted.wraps",
    decided && `By ${decided_by ?? "its timeout"}, `,
    exactly(decided_at),
    note && [": ", h("q", note)]);
}
