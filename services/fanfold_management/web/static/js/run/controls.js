// What an operator can do to a run as it stands, and its report.

import { download, post } from "../api.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { action } from "../parts/action.js";
import { checkbox, confirmed } from "../parts/dialog.js";
import { session } from "../session.js";

const latestBox = () => checkbox("latest", "Use the job as it is applied now, and ask for its approvals again");

export function controls(run) {
  const live = !run.ended_at;
  const unsent = run.failed || run.unknown || run.cancelled || run.orders?.failed || run.orders?.cancelled || run.error;
  return [
    action("button", "Download report", () => download(["runs", run.id, "report"], {}, `${run.job}-${run.id}.csv`)),
    session.may("operator") && [
      live && run.state !== "paused" && action("button", "Pause", () => pause(run)),
      run.state === "paused" && action("button.primary", "Resume", () => resume(run)),
      live && action("button.danger", "Cancel run", () => cancel(run)),
      !live && Boolean(unsent || run.state === "cancelled") && action("button.primary", "Retry", () => retry(run)),
    ],
  ];
}

export function recordControls(run, record) {
  if (!session.may("operator") || !record.instance) return null;
  if (record.state === "unknown") return action("button.small", "Resolve", () => resolve(run, record));
  return record.state === "failed" && run.ended_at && action("button.small", "Send again", () => retryOne(run, record));
}

async function pause(run) {
  await post(["runs", run.id, "pause"]);
  return "The run is paused.";
}

function resume(run) {
  const question = { title: "Resume this run?", text: `${counted(run.pending, "record")} pending.`, fields: latestBox(), yes: "Resume" };
  return confirmed(question, async ({ latest }) => {
    await post(["runs", run.id, "resume"], { latest: Boolean(latest) });
    return "The run goes on.";
  });
}

function cancel(run) {
  const text = `What has not gone out is cancelled: ${counted(run.pending, "record")} so far. What was sent stays sent.`;
  return confirmed({ title: "Cancel this run?", text, yes: "Cancel run", danger: true }, async () => {
    await post(["runs", run.id, "cancel"]);
    return "The run is being cancelled.";
  });
}

function retry(run) {
  const orders = run.orders?.failed ? ` and ${counted(run.orders.failed, "order")}` : "";
  return confirmed({
    title: "Retry this run?",
    text: `What failed is tried again: ${counted(run.failed, "record")}${orders}. Nobody gets again what was sent.`,
    fields: [
      run.unknown > 0 && checkbox("unknown", `Also the ${number(run.unknown)} unknown, which may then arrive twice`),
      Boolean(run.cancelled || run.orders?.cancelled || run.state === "cancelled") && checkbox("cancelled", "Also what was cancelled"),
      latestBox(),
    ],
    yes: "Retry",
  }, ({ unknown, cancelled, latest }) =>
    askRetry(run, { unknown: Boolean(unknown), cancelled: Boolean(cancelled), latest: Boolean(latest) }));
}

function retryOne(run, { customer }) {
  const question = { title: `Send to ${customer} again?`, text: "Whatever failed under this key in this run is tried again.", yes: "Send again" };
  return confirmed(question, () => askRetry(run, { only: customer }));
}

async function askRetry(run, body) {
  const { retried } = await post(["runs", run.id, "retry"], body);
  return retried ? `Trying ${number(retried)} again.` : "There was nothing to retry.";
}

function resolve(run, { customer, order }) {
  const option = (value, label) => h("label.choice", h("input", { type: "radio", name: "as", value, required: true }), label);
  return confirmed({
    title: `Did it reach ${customer}?`,
    text: "Look in the delivery system, and record what it says.",
    fields: [option("sent", "Yes: count it as sent"), option("failed", "No: count it as failed, so that a retry sends it")],
    yes: "Resolve",
  }, async (answer) => {
    await post(["runs", run.id, "resolve"], { only: customer, order, as: answer.as });
    return `The record counts as ${answer.as}.`;
  });
}
