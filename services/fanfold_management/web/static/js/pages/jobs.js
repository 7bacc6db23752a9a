// The applied jobs and their schedules.

import { link } from "../address.js";
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { action } from "../parts/action.js";
import { badge, heading, roughly, runLink } from "../parts/basics.js";
import { confirmed } from "../parts/dialog.js";
import { pager, table } from "../parts/table.js";
import { session } from "../session.js";

const COLUMNS = [
  ["Job", ({ name }) => h("a.strong", { href: link(["runs"], { job: name }) }, name), "wraps"],
  ["Version", (job) => [job.version, h("span.muted", " · applied ", roughly(job.applied_at))], "wide"],
  ["Schedule", ({ cron, timezone }) => (cron ? [h("code", cron), " ", h("span.muted", timezone)] : h("span.muted", "None")), "wide"],
  ["Next tick", (job) => (job.disabled ? badge("disabled") : roughly(job.next_tick))],
  ["Last tick", ({ ticks: [tick] }) => tick && lastTick(tick), "wide"],
  ["", (job) => session.may("operator") && controls(job)],
];

export async function jobsPage({ after }) {
  const jobs = await get(["jobs"], { after });
  const none = ["No job yet. ", h("code", "fanfold apply JOB.toml"), " adds one."];
  return {
    title: "Jobs",
    content: [
      heading(h("h1", "Jobs"), "Each as it was last applied."),
      h("section.card", table(jobs.items, COLUMNS, { key: (job) => job.name, none }), pager(jobs)),
    ],
  };
}

function lastTick({ outcome, due_at, run }) {
  return [badge(outcome), " ", run ? runLink(run, roughly(due_at)) : roughly(due_at)];
}

function controls({ name, cron, disabled }) {
  return h("div.row.end",
    disabled && action("button", "Enable", () => turn(name, "enable")),
    !disabled && cron && action("button", "Disable", () => disable(name)),
    action("button", "Start", () => start(name)));
}

async function turn(name, verb) {
  await post(["jobs", name, verb]);
  return `The schedule of ${name} is ${verb}d.`;
}

function disable(name) {
  const text = "No tick starts a run until it is enabled, and none is caught up. Its live runs go on.";
  return confirmed({ title: `Disable ${name}?`, text, yes: "Disable", danger: true }, () => turn(name, "disable"));
}

function start(job) {
  // Pressing again after a lost answer finds the same run.
  const key = `dashboard-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
  return confirmed({
    title: `Start a run of ${job}?`,
    text: "It begins to send at once, unless the job asks for approvals.",
    fields: h("label", "Params, one NAME=VALUE a line (optional)", h("textarea", { name: "params", rows: 2, spellcheck: "false" })),
    yes: "Start",
  }, async ({ params }) => {
    const run = await post(["runs"], { job, key, params: parsed(params) });
    location.hash = link(["runs", run.id]);
    return "The run has started.";
  });
}

function parsed(lines) {
  return Object.fromEntries(lines.split(/\r?\n/).filter((line) => line.trim()).map((line) => {
    const parts = line.match(/^\s*([^=\s]+)\s*=(.*)/);
    if (!parts) throw new Error(`“${line}” is not NAME=VALUE.`);
    return parts.slice(1);
  }));
}
