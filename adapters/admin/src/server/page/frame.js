// What surrounds every view: the bar, the footer, and the form that asks for a token.

import { h } from "./dom.js";
import { failingKeys } from "./health.js";
import { SHORTCUTS } from "./keyboard.js";
import { badge } from "./parts.js";
import { href, route } from "./route.js";
import { theme } from "./saved.js";
import { number } from "./words.js";

const THEMES = ["auto", "light", "dark"];

export const chosenTheme = () => (THEMES.includes(theme.get()) ? theme.get() : "auto");

function connection({ status, error, isFrozen }, isStale) {
  if (error) return badge("no contact", "bad");
  if (!status.live) return badge("recording");
  if (isFrozen) return badge("frozen", "warn");
  return isStale ? badge("behind", "warn") : badge("live", "good");
}

export function bar(state, { redraw, freeze, isStale }) {
  const tab = (view, text, ...also) =>
    h("a", { href: href(view), "aria-current": [view, ...also].includes(route.view) && "page" }, text);
  const failing = state.status ? failingKeys(state.status) : 0;
  const queue = ["Queue", failing > 0 && h("span.badge.bad", { title: "failing keys" }, number(failing))];
  const nextTheme = () => {
    theme.set(THEMES[(THEMES.indexOf(chosenTheme()) + 1) % THEMES.length]);
    redraw();
  };
  const freezer = {
    id: "freeze",
    key: "freeze",
    "aria-pressed": String(state.isFrozen),
    title: "Hold the page still",
    onclick: freeze,
  };
  return h(
    "header.bar",
    null,
    h("span.brand", null, h("img", { src: "assets/icon.svg", alt: "" }), "warmlog"),
    state.status &&
      h(
        "nav",
        { "aria-label": "Views" },
        tab("", "Overview"),
        tab("queue", queue),
        tab("objects", "Objects", "object"),
        tab("timeline", "Timeline"),
      ),
    h(
      "div.aside",
      null,
      state.status && h("span", { id: "connection" }, connection(state, isStale)),
      state.status?.live && h("button", freezer, "Freeze"),
      h("button", { id: "theme", key: "theme", onclick: nextTheme }, `Theme: ${chosenTheme()}`),
    ),
  );
}

export function footer({ store }) {
  const shortcut = ([keys, effect]) =>
    h(
      "span",
      null,
      keys.split(" ").map((key) => h("kbd", null, key)),
      effect,
    );
  return h(
    "footer",
    null,
    SHORTCUTS.map(shortcut),
    h("span.aside", null, `position ${store.position} of epoch ${store.epoch}`),
  );
}

export function tokenForm(wasRefused, submit) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(event.target.elements.token.value.trim());
    event.target.reset();
  };
  return h(
    "form.panel.sign-in",
    { onsubmit },
    h("h1", null, "Token needed"),
    h(
      "p.soft",
      null,
      "It is in the store's ",
      h("code", null, "admin.token"),
      ", or in the URL that ",
      h("code", null, "warmlog ui"),
      " prints. Only this tab keeps it.",
    ),
    wasRefused && h("p.problem", { role: "alert" }, "That token was refused."),
    h(
      "label.field",
      null,
      h("span", null, "Token"),
      h("input", { type: "password", name: "token", required: true, autocomplete: "off" }),
    ),
    h("button", null, "Open"),
  );
}
