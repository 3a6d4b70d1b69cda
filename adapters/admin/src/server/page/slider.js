// The time slider. It sets the route's `at`, and its right end is the present.

import { h } from "./dom.js";
import { amend, route } from "./route.js";
import { dateAndClock, iso } from "./time.js";

const STEPS = 200;

// `answeredTime` places the thumb where `at` is a position. `also` are the parameters that a move resets.
export function timeSlider({ live, store }, answeredTime, also) {
  if (!store.oldest) return null;
  const { at } = route.parameters;
  // The log counts microseconds, so the oldest time is rounded up to stay inside it.
  const newest = Date.parse(store.newest);
  const oldest = Math.min(Date.parse(store.oldest) + 1, newest);
  const time = /^\d{4}-.*Z$/.test(at) ? Date.parse(at) : Date.parse(answeredTime);
  const step = at && time ? Math.round((STEPS * (time - oldest)) / (newest - oldest || 1)) : STEPS;
  const choose = (moment) => amend({ at: moment, ...also });
  const moveTo = (next) => choose(next < STEPS ? iso(oldest + ((newest - oldest) * next) / STEPS) : null);
  const end = live ? "Now" : "End";
  const range = h("input", {
    type: "range",
    name: "time",
    max: STEPS,
    value: String(at ? Math.max(0, Math.min(step, STEPS - 1)) : STEPS),
    "aria-label": "Time",
    "aria-valuetext": at ?? end,
    oninput: (event) => moveTo(event.target.valueAsNumber),
  });
  const exact = h("input", {
    name: "at",
    value: at ?? "",
    placeholder: "10:32 in UTC, 15m or @1042",
    "aria-label": "Exact time or position",
    autocomplete: "off",
    onchange: (event) => choose(event.target.value.trim()),
  });
  const back = h("button", { "aria-pressed": String(!at), onclick: () => moveTo(STEPS) }, end);
  return h("div.slider", { class: at && "past" }, h("span.soft.minor", null, dateAndClock(oldest)), range, exact, back);
}
