// The lines of a changed value. What is the same is folded and never cut, so all of it can be read.

import { h } from "./dom.js";
import { counted } from "./words.js";

const CONTEXT_LINES = 2;
const CONTEXT_CHARS = 120;
const QUOTES = 2;

/** @typedef {{sign: string, lines: string[]}} Run */

/** @param {string | undefined} char */
const isInWord = (char) => /[\w\ud800-\udfff]/.test(char ?? "");

/**
 * How much two texts share at the start and at the end, in whole words.
 * @param {string} a
 * @param {string} b
 */
function shared(a, b) {
  const most = Math.min(a.length, b.length);
  let start = 0;
  let end = 0;
  while (start < most && a[start] === b[start]) start++;
  for (let left = CONTEXT_CHARS; left > 0 && start > 0 && isInWord(a[start - 1]); left--) start--;
  while (end < most - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  for (let left = CONTEXT_CHARS; left > 0 && end > 0 && isInWord(a.at(-end)); left--) end--;
  return { start, end };
}

/**
 * @param {string} summary
 * @param {string} text
 */
const folded = (summary, text) => text && h("details.same", null, h("summary", null, summary), text);

/**
 * @param {string} text
 * @param {string | undefined} other The other side's, if it has any here.
 */
function marked(text, other) {
  const { start, end } = shared(text, other ?? "");
  if (start + end <= QUOTES) return text;
  const from = Math.max(0, start - CONTEXT_CHARS);
  const to = text.length - end;
  const rest = text.slice(to + CONTEXT_CHARS);
  return [
    folded(counted(from, "earlier character"), text.slice(0, from)),
    text.slice(from, start),
    h("mark", null, text.slice(start, to)),
    text.slice(to, to + CONTEXT_CHARS),
    folded(counted(rest.length, "more character"), rest),
  ];
}

/**
 * @param {Run} run
 * @param {number} index
 * @param {Run[]} runs
 */
function drawRun({ sign, lines }, index, runs) {
  if (sign !== " ") {
    const other = runs[index + (sign === "-" ? 1 : -1)];
    const text = marked(lines.join("\n"), other?.sign === " " ? undefined : other?.lines.join("\n"));
    return h(sign === "-" ? "del" : "ins", null, text);
  }
  const from = index === 0 ? 0 : CONTEXT_LINES;
  const to = lines.length - (index === runs.length - 1 ? 0 : CONTEXT_LINES);
  if (to - from < 2) return h("div.context", null, lines.join("\n"));
  const middle = folded(counted(to - from, "unchanged line"), lines.slice(from, to).join("\n"));
  return h("div.context", null, lines.slice(0, from).join("\n"), middle, lines.slice(to).join("\n"));
}

/** @param {string[]} lines Each begins with `-`, `+` or a space. */
export function changedLines(lines) {
  /** @type {Run[]} */
  const runs = [];
  for (const line of lines) {
    if (runs.at(-1)?.sign !== line[0]) runs.push({ sign: line[0], lines: [] });
    runs[runs.length - 1].lines.push(line.slice(1));
  }
  return runs.map(drawRun);
}
