// What a key is owed now and, if it is failing, the change that the failures began with.

import { cause, changeLink, errorText } from "./attempt.js";
import { fieldChanges } from "./change.js";
import { h } from "./dom.js";
import { badge } from "./parts.js";
import { when } from "./time.js";
import { counted } from "./words.js";

function origin({ controller }, attempts, status) {
  const first = attempts.findLast((attempt) => attempt.controller === controller && attempt.number === 1);
  if (!first) return h("p.soft", null, "The first of these failures is older than the attempts that are shown.");
  const because = (trigger) => {
    const link = trigger.change && [": ", changeLink(trigger.change, trigger.way === "itself", { "data-stop": true })];
    return [h("p", null, cause(trigger, first.removal), link), trigger.change && fieldChanges(trigger.change.fields)];
  };
  const heading = h("h3", null, "The first attempt that failed ran ", !status.live && "at ", when(first.time, status));
  return h("div.origin", null, heading, first.triggers.map(because));
}

function failing(key, attempts, status) {
  const { controller, failures, lastError, state, at, waitsFor } = key;
  const next = { retrying: at && ["next retry ", when(at, status)], failed: "not to be retried until it changes" }[
    state
  ];
  const heading = h("h2", null, `${counted(failures, "failure")} in a row in controller ${controller}`);
  return h(
    "section.standing.failing",
    { key: controller },
    h("div.heading", null, heading, badge(state), h("span.soft", null, waitsFor ? `waits for ${waitsFor}` : next)),
    lastError && errorText(lastError),
    origin(key, attempts, status),
  );
}

function waiting({ controller, state, reason, at, waitsFor }, status) {
  const next = waitsFor ? `; it waits for ${waitsFor}` : at && [", ", when(at, status)];
  const remark = h("span.soft", null, `for controller ${controller} (${reason}`, next, ")");
  return h("section.standing", { key: controller }, h("div.heading", null, badge(state), remark));
}

export function standing({ next, attempts }, status) {
  return next.map((key) => (key.failures > 0 ? failing(key, attempts, status) : waiting(key, status)));
}
