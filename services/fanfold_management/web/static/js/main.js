// Shows the page that the address names, and keeps it fresh.

import { here } from "./address.js";
import { get } from "./api.js";
import { render } from "./dom.js";
import { frame } from "./frame.js";
import { approvalPage, approvalsPage } from "./pages/approvals.js";
import { historyPage } from "./pages/history.js";
import { jobsPage } from "./pages/jobs.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { signInPage } from "./pages/sign-in.js";
import { systemPage } from "./pages/system.js";
import { tracePage } from "./pages/trace.js";
import { session, takeLink } from "./session.js";

const REFRESH_MS = 1500;
// A page is an async function of the address's query and id, which gives a title and content.
const LISTS = { runs: runsPage, approvals: approvalsPage, jobs: jobsPage, history: historyPage, system: systemPage };
const DETAILS = { runs: runPage, approvals: approvalPage, instances: tracePage };

const app = document.getElementById("app");
let shown = {};
let latest = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  takeLink();
  const turn = ++latest;
  if (!session.secret) return showSignIn();

  const { parts: [section = "runs", id], query } = here();
  const place = `${section}/${id}`;
  let view;
  try {
    view = await load(section, id, query);
  } catch (error) {
    if (turn !== latest) return;
    if (error.status === 401) return showSignIn(error.message);
    // What is on the screen stays there through an outage.
    view = { ...(shown.place === place ? shown : { waiting: shown.waiting }), problem: error.message };
  }
  if (turn !== latest) return;
  show({ ...view, section, place });
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

async function load(section, id, query) {
  const pages = id ? DETAILS : LISTS;
  session.me ??= await get(["me"]);
  if (!Object.hasOwn(pages, section)) throw new Error("There is no such page.");
  const [page, { waiting }] = await Promise.all([pages[section](query, id), get(["inbox"])]);
  return { ...page, waiting };
}

function show(view) {
  const arrived = shown.place && shown.place !== view.place;
  shown = view;
  document.title = view.title ? `${view.title} · Fanfold` : "Fanfold";
  render(app, frame(view));
  if (arrived) {
    scrollTo(0, 0);
    app.querySelector("main").focus({ preventScroll: true });
  }
}

function showSignIn(problem) {
  session.end();
  shown = {};
  document.title = "Sign in · Fanfold";
  render(app, signInPage(problem));
}

addEventListener("hashchange", refresh);
addEventListener("refresh", refresh);
addEventListener("storage", () => {
  session.me = null;
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
