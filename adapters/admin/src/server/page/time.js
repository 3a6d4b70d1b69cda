// Times, in UTC as on the command line, so that two people who share a URL read the same.

import { h } from "./dom.js";

// The Date header counts whole seconds, and takes a while to arrive.
const SKEW_WORTH_MENDING_MS = 3000;
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

let skew = 0;

export function noteServerTime(time) {
  if (time) skew = Math.abs(time - Date.now()) > SKEW_WORTH_MENDING_MS ? time - Date.now() : 0;
}

// A recording's present is its last record.
export const present = (status) => (status.live ? Date.now() + skew : Date.parse(status.store.newest));

export const iso = (time) => (Number.isNaN(new Date(time).getTime()) ? "" : new Date(time).toISOString());

export const clock = (time) => iso(time).slice(11, 19);

export const dateAndClock = (time) => `${iso(time).slice(0, 10)} ${clock(time)}`;

export function span(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  const seconds = Math.round(milliseconds / 1000);
  const index = UNITS.findIndex(([, size]) => seconds >= size);
  const [[unit, size], [lesser, lesserSize] = []] = UNITS.slice(index);
  const rest = lesser && Math.floor((seconds % size) / lesserSize);
  return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${lesser}` : ""}`;
}

// "in 5s" would mislead where nothing runs, so a recording shows the time itself.
export function when(time, status) {
  const ahead = Date.parse(time) - present(status);
  const distance = span(Math.abs(ahead));
  const relative = Math.abs(ahead) < 1000 ? "now" : ahead > 0 ? `in ${distance}` : `${distance} ago`;
  return h("time", { datetime: time, title: time }, status.live ? relative : dateAndClock(time));
}
