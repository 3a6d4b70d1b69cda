// What several views are built from.

import { h } from "./dom.js";
import { amend, objectHref, route } from "./route.js";
import { keyOf, number, sentence, word } from "./words.js";

const TONES = {
  good: ["watching", "running", "succeeded", "leading", "linked"],
  warn: ["waiting", "catchingUp", "listing", "repairing", "reconnecting", "stopping", "paused", "interrupted", "abandoned", "waited", "unreachable"],
  bad: ["retrying", "failed", "crashed", "refused"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state));

export const badge = (state, tone = toneOf(state)) => h("span.badge", { class: tone }, word(state));

export const empty = (...text) => h("p.empty", null, text);

export const count = (value, tone) => h("span", { class: value ? tone : "faint" }, number(value));

export function panel(id, title, aside, ...body) {
  const heading = h("header", null, h("h2", { id: `${id}-title` }, title), h("div.aside", null, aside));
  return h("section.panel", { id, key: id, "aria-labelledby": `${id}-title` }, heading, body);
}

// A column is `[title, cell, classes]`.
export function table(columns, items, keyOfItem) {
  const heading = ([title, , classes]) => h("th", { scope: "col", class: classes }, title);
  const cells = (item) => columns.map(([title, cell, classes]) => h("td", { class: classes, "data-title": title }, cell(item)));
  const rows = items.map((item) => h("tr", { key: keyOfItem(item) }, cells(item)));
  const head = h("thead", null, h("tr", null, columns.map(heading)));
  return h("div.scrolls", null, h("table", null, head, h("tbody", null, rows)));
}

// An answer drawn by `show`, or why there is none.
export function answered({ data, error }, show) {
  const problem = error && h("p.problem", { role: "alert" }, sentence(error.message), data && ". What is shown is from before.");
  return [problem, data ? show(data) : !error && empty("Reading…")];
}

// `data-stop` marks where j and k go.
export function objectLink(object, more) {
  const text = [object.namespace && h("span.soft", null, `${object.namespace}/`), object.name];
  if (!object.resource) return h("span.name", null, text);
  return h("a.name", { href: objectHref(object, more), "data-stop": true, title: keyOf(object) }, text);
}

export const pageButton = (id, text, isPossible, go) =>
  h("button", { id, key: id, "aria-disabled": String(!isPossible), onclick: () => isPossible && go() }, text);

export const field = (label, control) => h("label.field", { key: label }, h("span", null, label), control);

// Controls that stand for a parameter of the route. `also` are the parameters that a change resets.
export function textInput(name, placeholder, also) {
  const oninput = (event) => amend({ [name]: event.target.value, ...also });
  const value = route.parameters[name] ?? "";
  return h("input", { type: "search", name, placeholder, value, oninput, autocomplete: "off", spellcheck: "false" });
}

export function choice(name, options, chosen, also) {
  const option = ([value, text]) => h("option", { key: value, value, selected: value === chosen }, text);
  const listed = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  return h("select", { name, onchange: (event) => amend({ [name]: event.target.value, ...also }) }, listed.map(option));
}
