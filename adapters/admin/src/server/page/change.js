// One change to an object: who made it, and each field before and after.

import { h } from "./dom.js";
import { changedLines } from "./lines.js";
import { counted } from "./words.js";

const FIELDS_SHOWN = 12;
const WRITTEN = ["created", "recreated", "modified"];

const EVENTS = {
  present: "already there",
  recreated: "created again, with a new UID",
  removed: "deleted, or out of the selector",
};

export function changeSummary(change) {
  const { event, managers, writer, afterGap, report } = change;
  if (report) return `${report.type} ${report.reason}: ${report.message}`;
  const known = managers.length && writer ? `${managers.join(", ")} (${writer})` : managers.join(", ") || writer;
  const by = known || (WRITTEN.includes(event) && "an unknown writer");
  const what = change.mayHaveEntered ? "created, or put into the selector," : (EVENTS[event] ?? event);
  return `${what}${by ? ` by ${by}` : ""}${afterGap ? ", found by a list" : ""}`;
}

export const isAlarming = (change) => change.alerts?.length > 0 || change.report?.type === "Warning";

function fieldChange(field) {
  const path = field.path.split(/(?=[.[])/).map((step) => [step, h("wbr")]);
  return h("div.field-change", null, h("div.path", null, path), h("div", null, changedLines(field.lines)));
}

export function fieldChanges(fields) {
  const rest = fields.slice(FIELDS_SHOWN);
  const more =
    rest.length > 0 &&
    h("details", null, h("summary", null, counted(rest.length, "more field")), rest.map(fieldChange));
  return fields.length > 0 && h("div.diff", null, fields.slice(0, FIELDS_SHOWN).map(fieldChange), more);
}
