// The keys that controllers are owed work on.

import { h } from "./dom.js";
import { answered, badge, choice, count, empty, field, objectLink, panel, table } from "./parts.js";
import { when } from "./time.js";
import { clipped, counted, keyOf, number } from "./words.js";

const KEYS_SHOWN = 200;
// The key's timeline has the rest.
const ERROR_CHARS = 240;

export function keysTable(items, status, timeTitle) {
  const resourceOf = ({ controller }) => status.controllers.find(({ name }) => name === controller)?.resource;
  const key = (item) => [
    objectLink({ ...item, resource: resourceOf(item) }),
    h("div.remark", null, item.controller, item.removal && ", removed"),
  ];
  const columns = [
    ["Key", key],
    ["State", ({ state, reason }) => [badge(state), state === "due" && h("span.remark", null, reason)], "minor"],
    ["Failures", ({ failures }) => count(failures, "bad"), "number minor"],
    [timeTitle, ({ at, state }) => (at ? when(at, status) : state === "failed" && "on a change"), "tight"],
    ["Last error", ({ lastError }) => lastError && h("code", null, clipped(lastError, ERROR_CHARS)), "wide"],
  ];
  return h(
    "div.keys",
    null,
    table(columns, items, (item) => `${item.controller} ${keyOf(item)}`),
  );
}

export const queue = {
  title: () => "Queue",

  queries: ({ parameters: { controller, failing } }) => ({
    keys: { path: "queue", parameters: { controller, failing, limit: KEYS_SHOWN } },
  }),

  draw({ parameters: { controller = "", failing = "" }, status, answers }) {
    const controllers = [["", "All"], ...status.controllers.map(({ name }) => [name, name])];
    const filters = [
      field("Controller", choice("controller", controllers, controller)),
      field(
        "Keys",
        choice(
          "failing",
          [
            ["", "All"],
            ["true", "Failing"],
          ],
          failing,
        ),
      ),
    ];
    const none = failing ? "No key is failing." : "No key is running, failing, due or on a timer.";
    const { items, omitted = 0 } = answers.get("keys").data ?? {};
    const total =
      items && `${omitted ? `the first ${number(items.length)} of ` : ""}${counted(items.length + omitted, "key")}`;
    const keys = answered(answers.get("keys"), () => (items.length ? keysTable(items, status, "When") : empty(none)));
    return [h("h1", null, "Queue"), h("div.filters", null, filters), panel("keys", "Keys", total, keys)];
  },
};
