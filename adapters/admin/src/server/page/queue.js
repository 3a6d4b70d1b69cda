// The keys that controllers are owed work on.

import { errorText } from "./attempt.js";
import { h } from "./dom.js";
import { answered, badge, choice, count, empty, field, objectLink, pageButton, panel, table, textInput } from "./parts.js";
import { amend } from "./route.js";
import { when } from "./time.js";
import { counted, keyOf, number } from "./words.js";

const PAGE_ROWS = 50;
const FIRST_PAGE = { offset: null };

const offsetOf = ({ offset }) => Math.max(0, Math.trunc(offset) || 0);

function nextRun({ at, state, waitsFor }, status) {
  if (waitsFor) return `waits for ${waitsFor}`;
  if (state === "failed") return "on a change";
  return at && [state === "running" && "running, since ", when(at, status)];
}

function pager({ items, omitted }, offset) {
  const total = items.length + omitted;
  if (!omitted) return counted(total, "key");
  return [
    `${items.length ? `${number(offset + 1)} to ${number(offset + items.length)}` : "none"} of ${counted(total, "key")}`,
    pageButton("previous", "Previous", offset > 0, () => amend({ offset: Math.max(0, Math.min(offset, total) - PAGE_ROWS) })),
    pageButton("next", "Next", offset + items.length < total, () => amend({ offset: offset + PAGE_ROWS })),
  ];
}

export function keysTable(items, status, timeTitle) {
  const resourceOf = ({ controller }) => status.controllers.find(({ name }) => name === controller)?.resource;
  const key = (item) => [
    objectLink({ ...item, resource: resourceOf(item) }),
    h("div.remark", null, item.controller, item.removal && ", removed"),
  ];
  const columns = [
    ["Key", key],
    ["State", ({ state, reason }) => [badge(state), state === "due" && h("span.remark", null, reason)]],
    ["Failures", ({ failures }) => count(failures, "bad"), "number"],
    [timeTitle, (item) => nextRun(item, status)],
    ["Last error", ({ lastError }) => lastError && errorText(lastError), "wide"],
  ];
  return h(
    "div.keys",
    null,
    table(columns, items, (item) => `${item.controller} ${keyOf(item)}`),
  );
}

export const queue = {
  title: () => "Queue",

  queries({ parameters }) {
    const { controller, failing, search } = parameters;
    const page = { byKey: true, offset: offsetOf(parameters), limit: PAGE_ROWS };
    return { keys: { path: "queue", parameters: { controller, failing, search: search?.trim(), ...page } } };
  },

  draw({ parameters, status, answers }) {
    const { controller = "", failing = "", search } = parameters;
    const controllers = [["", "All"], ...status.controllers.map(({ name }) => [name, name])];
    const states = [
      ["", "All"],
      ["true", "Failing"],
    ];
    const filters = [
      field("Controller", choice("controller", controllers, controller, FIRST_PAGE)),
      field("Keys", choice("failing", states, failing, FIRST_PAGE)),
      field("Search", textInput("search", "part of a key or of its error", FIRST_PAGE)),
    ];
    const answer = answers.get("keys");
    const idle = failing ? "No key is failing." : "No key is running, failing, due or on a timer.";
    const none = answer.data?.omitted ? "There are no more." : search ? "No key matches." : idle;
    const keys = answered(answer, ({ items }) => (items.length ? keysTable(items, status, "When") : empty(none)));
    const pages = answer.data && pager(answer.data, offsetOf(parameters));
    return [h("h1", null, "Queue"), h("div.filters", { role: "search" }, filters), panel("keys", "Keys", pages, keys)];
  },
};
