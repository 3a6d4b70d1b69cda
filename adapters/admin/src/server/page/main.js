// Follows the route and the store's position, and draws the view.
// A view has `title`, `queries` and `draw`, and a `subject` if some parameters make it another page.

import { Answers } from "./answers.js";
import { ask } from "./api.js";
import { draw, h, printable } from "./dom.js";
import { bar, chosenTheme, footer, tokenForm } from "./frame.js";
import { happenings } from "./happenings.js";
import { warnings } from "./health.js";
import { listenForKeys } from "./keyboard.js";
import { object } from "./object.js";
import { objects } from "./objects.js";
import { overview } from "./overview.js";
import { empty } from "./parts.js";
import { arrive, restorePlace } from "./places.js";
import { queue } from "./queue.js";
import { amend, followRoute, route } from "./route.js";
import { token } from "./saved.js";
import { sentence } from "./words.js";

const POLL_MS = 2000;
const STATUS_PATIENCE_MS = 10_000;
const TYPING_MS = 150;

const VIEWS = new Map([
  ["", overview],
  ["queue", queue],
  ["objects", objects],
  ["object", object],
  ["timeline", happenings],
]);
const MISSING = {
  title: () => "No such view",
  queries: () => ({}),
  draw: () => [h("h1", null, "There is no such view")],
};

const state = { status: null, error: null, isFrozen: false, wasRefused: false };
let answers, subject, lastEntry, lastMoment, nextPoll, typing;
let isPolling = false;
let seeksEntry = false;
let seeksManifest = false;

const view = () => VIEWS.get(route.view) ?? MISSING;
const context = () => ({ parameters: route.parameters, status: state.status, isCutOff: Boolean(state.error), answers });

function content() {
  if (!token.get()) return tokenForm(state.wasRefused, signIn);
  const outdated = state.status ? ". What is shown is from before." : "";
  const problem = state.error && h("p.problem", { role: "alert" }, sentence(state.error.message), outdated);
  if (!state.status) return problem || empty("Connecting…");
  const notices = answers.notices.map((notice) => h("li", null, sentence(notice)));
  const [heading, ...rest] = view().draw(context());
  const remarks = notices.length > 0 && h("ul.notices", { "aria-label": "Notices" }, notices);
  return [problem, heading, view() !== overview && warnings(state.status), remarks, rest];
}

function redraw() {
  document.documentElement.dataset.theme = chosenTheme();
  document.title = printable(`${view().title(route.parameters)} · warmlog`);
  const isBusy = Boolean(token.get()) && (!state.status || answers.isBehind);
  const main = h("main", { key: subject, tabindex: -1, "aria-busy": String(isBusy) }, content());
  const top = bar(state, { redraw, freeze, isStale: answers.isStale });
  draw(document.getElementById("page"), top, main, state.status && footer(state.status));
  if (!token.get() && document.activeElement === document.body) document.querySelector("[name=token]").focus();
  if (!isBusy && state.status) bringIntoView();
}

function bringIntoView() {
  const entry = seeksEntry && document.querySelector(".entry[aria-current]");
  const until = seeksEntry && !entry && view().untilFor?.(route.parameters);
  if (until && until !== route.parameters.until) return amend({ until });
  restorePlace();
  if (entry) {
    entry.focus({ preventScroll: true });
    entry.scrollIntoView({ block: "center" });
  }
  if (seeksManifest) document.getElementById("manifest")?.scrollIntoView({ block: "nearest" });
  [seeksEntry, seeksManifest] = [false, false];
}

async function poll() {
  clearTimeout(nextPoll);
  if (isPolling || !token.get() || ((document.hidden || state.isFrozen) && state.status)) return;
  const [began, used] = [performance.now(), token.get()];
  isPolling = true;
  try {
    Object.assign(state, { status: await ask("status", {}, STATUS_PATIENCE_MS), error: null });
  } catch (error) {
    if (error.status !== 401) state.error = error;
    else if (token.get() === used) signOut();
  }
  isPolling = false;
  nextPoll = setTimeout(poll, state.error ? POLL_MS : Math.min(Math.max(POLL_MS, 4 * (performance.now() - began)), 3 * POLL_MS));
  redraw();
  if (!state.error) answers.refresh();
}

function signIn(given) {
  token.set(given);
  Object.assign(state, { error: null, wasRefused: false });
  openAnswers();
  poll();
}

function signOut() {
  token.set(null);
  Object.assign(state, { status: null, error: null, wasRefused: true });
}

function freeze() {
  state.isFrozen = !state.isFrozen;
  redraw();
  poll();
}

function openAnswers() {
  answers?.close();
  answers = new Answers({
    wanted: () => (state.status ? view().queries(context()) : {}),
    version: () => `${state.status.store.epoch} ${state.status.store.position} ${state.status.live}`,
    changed: redraw,
  });
}

function navigated() {
  const next = JSON.stringify([route.view, view().subject?.(route.parameters)]);
  const isAnotherPage = next !== subject;
  const { entry, at } = route.parameters;
  const isReturn = arrive();
  seeksEntry = !isReturn && Boolean(entry) && (isAnotherPage || entry !== lastEntry);
  seeksManifest = !isReturn && !isAnotherPage && Boolean(at) && at !== lastMoment;
  [subject, lastEntry, lastMoment] = [next, entry, at];
  if (isAnotherPage) openAnswers();
  redraw();
  if (isAnotherPage && token.get()) {
    document.querySelector("main").focus({ preventScroll: true });
    if (!isReturn) scrollTo(0, 0);
  }
  refresh();
}

function amended() {
  lastMoment = route.parameters.at;
  redraw();
  clearTimeout(typing);
  typing = setTimeout(refresh, TYPING_MS);
}

// New answers must not stand beside a frozen status.
function refresh() {
  if (state.isFrozen && answers.isBehind) freeze();
  else if (!state.isFrozen) answers.refresh();
}

followRoute({ token: signIn, navigated, amended });
listenForKeys();
document.addEventListener("visibilitychange", poll);
// A link to the entry that the URL already names changes nothing, so no event would follow it.
addEventListener("click", ({ target }) => {
  if (target.closest("a")?.href !== location.href) return;
  seeksEntry = true;
  redraw();
});
poll();
