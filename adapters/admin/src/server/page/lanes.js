// Many objects over one span of time: a lane for each, with a tick for each of its entries.

import { changeSummary, isAlarming } from "./change.js";
import { h } from "./dom.js";
import { objectLink } from "./parts.js";
import { hrefWith } from "./route.js";
import { dateAndClock, iso } from "./time.js";
import { keyOf } from "./words.js";

/**
 * @typedef {{position: number, time: string}} Point
 * @typedef {object} Entry
 * @property {number} position
 * @property {string} time
 * @property {string} event
 * @property {string} resource
 * @property {string | null} namespace
 * @property {string} name
 * @property {string[]} managers
 * @property {string | null} writer
 * @property {boolean} afterGap
 * @property {string[]} [alerts]
 * @property {{type: string, reason: string, message: string}} [report]
 * @property {{count: number, first: Point, last: Point}} [repeats]
 */

/** @param {Entry} entry */
const spanOf = ({ time, repeats }) => [repeats?.first.time ?? time, repeats?.last.time ?? time].map(Date.parse);

/** @param {Entry[]} entries */
export function lanes(entries) {
  const times = entries.flatMap(spanOf);
  const start = Math.min(...times);
  const end = Math.max(...times);
  /** @param {Entry} entry */
  const tick = (entry) => {
    const [from, to] = spanOf(entry).map((time) => (time - start) / (end - start || 1));
    const title = [`${iso(entry.time).slice(11, 23)} ${changeSummary(entry)}`, ...(entry.alerts ?? [])].join("; ");
    const tone = isAlarming(entry) ? "bad" : entry.event;
    const link = { href: hrefWith({ entry: entry.position }), title, "aria-label": title, tabindex: -1 };
    return h("a.tick", { ...link, key: entry.position, class: entry.repeats ? `${tone} folded` : tone, "--from": from, "--to": to });
  };
  /** @param {[string, Entry[]]} lane */
  const draw = ([key, own]) => {
    const name = h("div", null, h("span.remark", null, `${own[0].resource} `), objectLink(own[0]));
    return h("div.lane", { key }, name, h("div.track", null, own.map(tick)));
  };
  const byObject = [...Map.groupBy(entries, (entry) => `${entry.resource} ${keyOf(entry)}`)];
  const axis = [dateAndClock(start), `${dateAndClock(end)} UTC`].map((text) => h("span", null, text));
  return h("div.lanes", null, byObject.sort(([a], [b]) => a.localeCompare(b)).map(draw), h("div.axis", null, axis));
}
