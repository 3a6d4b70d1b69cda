// Shortcuts. Each is for something that Tab and Enter also reach.

import { href } from "./route.js";

export const SHORTCUTS = [
  ["j k", "next, previous"],
  ["Enter", "open"],
  ["/", "search"],
  ["t", "time"],
  ["o q b l", "overview, queue, objects, timeline"],
];

function move(direction) {
  const [stops, focused] = [[...document.querySelectorAll("[data-stop]")], document.activeElement];
  const here = focused.closest("[data-stop]") ?? focused;
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const beyond = stops.filter((stop) => here.compareDocumentPosition(stop) & side);
  beyond.at(direction > 0 ? 0 : -1)?.focus();
}

const focusOn = (name) => document.querySelector(`input[name=${name}]`)?.focus();

function search() {
  if (document.querySelector("input[name=search]")) return focusOn("search");
  addEventListener("hashchange", () => focusOn("search"), { once: true });
  location.hash = href("objects");
}

// The rows may still be those of what was typed before.
function toFirstResult(box) {
  if (document.activeElement !== box) return;
  if (document.querySelector("main[aria-busy=true]")) return setTimeout(toFirstResult, 20, box);
  move(1);
  if (box.name === "search" && document.activeElement !== box) document.activeElement.click();
}

const ACTIONS = new Map([
  ["j", () => move(1)],
  ["k", () => move(-1)],
  ["/", search],
  ["t", () => focusOn("time")],
  ["o", () => location.assign(href(""))],
  ["q", () => location.assign(href("queue"))],
  ["b", () => location.assign(href("objects"))],
  ["l", () => location.assign(href("timeline"))],
]);

export function listenForKeys() {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    let action = ACTIONS.get(key);
    if (target.matches("select, input:not([type=range])")) {
      const toResults = key === "Enter" && target.type === "search" && (() => toFirstResult(target));
      action = key === "Escape" ? () => document.querySelector("main").focus({ preventScroll: true }) : toResults;
    } else if (key === "Enter" && target.matches("li[data-stop]")) {
      action = () => target.querySelector(".content :is(a, summary)")?.click();
    }
    if (!action) return;
    event.preventDefault();
    action();
  });
}
