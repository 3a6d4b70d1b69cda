// One change to an object: who made it, and each field before and after.

import { h } from "./dom.js";
import { clipped, counted } from "./words.js";
import { yaml } from "./yaml.js";

const FIELDS_SHOWN = 12;
const CONTEXT_CHARS = 120;
const CONTEXT_LINES = 2;
const VALUE_CHARS = 4000;
const QUOTES = 2;

const EVENTS = {
  present: "already there",
  recreated: "created again, with a new UID",
  removed: "deleted, or out of the selector",
};

export function changeSummary({ event, managers, writer, afterGap }) {
  const by = managers.length && writer ? `${managers.join(", ")} (${writer})` : managers.join(", ") || writer;
  return `${EVENTS[event] ?? event}${by ? ` by ${by}` : ""}${afterGap ? ", found by a list" : ""}`;
}

const isInWord = (char) => /[\w\ud800-\udfff]/.test(char ?? "");

// How much two texts share at the start and at the end, in whole words.
function shared(a, b) {
  const most = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  for (let left = CONTEXT_CHARS; left > 0 && start > 0 && isInWord(a[start - 1]); left--) start--;
  while (end < most - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  for (let left = CONTEXT_CHARS; left > 0 && end > 0 && isInWord(a.at(-end)); left--) end--;
  return [start, end];
}

// Two long values would look alike if both were cut before they differ.
function aroundDifference(text, [start, end]) {
  const [before, after] = [text.slice(0, start), text.slice(text.length - end)];
  const lead = before
    .slice(-CONTEXT_CHARS)
    .split("\n")
    .slice(-1 - CONTEXT_LINES)
    .join("\n");
  const trail = after
    .slice(0, CONTEXT_CHARS)
    .split("\n", 1 + CONTEXT_LINES)
    .join("\n");
  const own = clipped(text.slice(start, text.length - end), VALUE_CHARS);
  const marked = start + end > QUOTES ? h("mark", null, own) : own;
  return [lead !== before && "…", lead, marked, trail, trail !== after && "…"];
}

function fieldChange(field) {
  const [before, after] = [field.old, field.new].map((value) => (value === undefined ? null : yaml(value)));
  const common = before && after ? shared(before, after) : [0, 0];
  const side = (tag, text) => text && h(tag, null, aroundDifference(text, common));
  const path = field.path.split(/(?=[.[])/).map((step) => [step, h("wbr")]);
  return h(
    "div.field-change",
    null,
    h("div.path", null, path),
    h("div", null, side("del", before), side("ins", after)),
  );
}

export function fieldChanges(fields) {
  const rest = fields.slice(FIELDS_SHOWN);
  const more =
    rest.length > 0 &&
    h("details", null, h("summary", null, counted(rest.length, "more field")), rest.map(fieldChange));
  return fields.length > 0 && h("div.diff", null, fields.slice(0, FIELDS_SHOWN).map(fieldChange), more);
}
