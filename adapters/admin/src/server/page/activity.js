// Activity over time: a strip of bars for each count. Each has its own scale, so that a few failures show.

import { h } from "./dom.js";
import { empty } from "./parts.js";
import { clock, dateAndClock, span } from "./time.js";
import { number, sentence, sum } from "./words.js";

const SERIES = ["changes", "attempts", "failures", "writes"];
const DAY_MS = 86_400_000;

export function activityChart({ activity, since, until }) {
  if (!activity?.length) return empty("Nothing changed or ran in this period.");
  const [start, end] = [Date.parse(since.time), Date.parse(until.time)];
  const label = end - start >= DAY_MS ? dateAndClock : clock;
  const slice = span((end - start) / activity.length);
  const strip = (name) => {
    const [total, peak] = [
      sum(activity, (bucket) => bucket[name]),
      Math.max(...activity.map((bucket) => bucket[name])),
    ];
    const bar = ({ time, [name]: value }) =>
      h("i", { class: value > 0 && "some", "--share": value / (peak || 1), title: `${label(time)}: ${number(value)}` });
    const summary = `${number(total)} ${name}, at most ${number(peak)} in ${slice}`;
    return h(
      "div.strip",
      { class: name },
      h("div.total", null, h("span.soft", null, sentence(name)), h("b", null, number(total))),
      h("div.bars", { role: "img", "aria-label": summary }, activity.map(bar)),
      h("div.peak", null, peak > 0 && `peak ${number(peak)}`),
    );
  };
  const axis = [label(start), `each bar is ${slice}`, `${label(end)} UTC`].map((text) => h("span", null, text));
  return h("div.chart", null, SERIES.map(strip), h("div.axis", null, axis));
}
