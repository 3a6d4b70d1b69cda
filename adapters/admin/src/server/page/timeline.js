// An object's versions, with the attempts and writes between them, the newest first.

import { attemptBody, attemptHeading, clientWriteBody, clientWriteHeading } from "./attempt.js";
import { changeSummary, fieldChanges, isAlarming } from "./change.js";
import { h } from "./dom.js";
import { objectLink, toneOf } from "./parts.js";
import { hrefWith, objectHref, route } from "./route.js";
import { clock, dateAndClock, iso } from "./time.js";
import { counted, number, sentence } from "./words.js";

const REPEATS_SHOWN = 20;

function entry(kind, { position, time }, tone, heading, body) {
  const stamp = h(
    "a.stamp",
    { href: hrefWith({ entry: position }), title: `${time} @${position}`, tabindex: -1 },
    iso(time).slice(11, 23),
  );
  const properties = {
    key: `${kind} ${position}`,
    class: [kind, tone].filter(Boolean).join(" "),
    tabindex: -1,
    "data-stop": true,
    "data-position": position,
    "aria-current": route.parameters.entry === String(position) && "true",
  };
  return h("li.entry", properties, stamp, h("div.content", null, h("div.heading", null, heading), body));
}

const DRAW = {
  version({ item }, namesObjects) {
    const isGone = item.event === "deleted" || item.event === "removed";
    const [version, at] = [`version ${item.resourceVersion}`, `@${item.position}`];
    const target = namesObjects ? objectHref(item, { at, entry: item.position }) : hrefWith({ at });
    const view = h("a.soft", { href: target, title: "Show the object as it was then" }, version);
    const heading = [
      namesObjects && h("span", null, h("span.soft", null, `${item.resource} `), objectLink(item, { entry: item.position })),
      h(item.report ? "span" : "b", { class: item.report && isAlarming(item) && "bad" }, sentence(changeSummary(item))),
      !item.report && (isGone ? h("span.soft", null, version) : view),
    ];
    const alerts = (item.alerts ?? []).map((alert) => h("div.bad", null, sentence(alert)));
    return entry("version", item, isAlarming(item) && "bad", heading, [alerts, fieldChanges(item.fields), likeIt(item)]);
  },
  attempt: ({ item, repeats }) =>
    entry("attempt", item, toneOf(item.result), attemptHeading(item), [attemptBody(item), folded(repeats)]),
  write: ({ item }) => entry("write", item, null, clientWriteHeading(item), clientWriteBody(item)),
  mark: ({ item }) => entry("mark", item, "warn", sentence(item.message)),
  cut: ({ text, more }) => h("li.cut", { key: text.replace(/[\d,]+/, "") }, `${text} left out. `, more),
};

function likeIt(item) {
  if (!item.repeats) return null;
  const { count, first, last } = item.repeats;
  const text = `And ${number(count)} more like it, ${item.report ? "up to" : "back to"} ${dateAndClock((item.report ? last : first).time)}`;
  const unfolded = objectHref(item, { until: `@${last.position}`, entry: last.position });
  return h("div.soft", null, item.report ? text : h("a", { href: unfolded }, text));
}

function folded(repeats) {
  if (!repeats.length) return null;
  const line = (attempt) =>
    h(
      "div.heading",
      { key: attempt.position },
      h("code.soft", null, iso(attempt.time).slice(11, 23)),
      attemptHeading(attempt),
    );
  const shown = repeats.slice(-REPEATS_SHOWN).reverse();
  const rest =
    repeats.length > shown.length &&
    h("div.soft", null, `and ${counted(repeats.length - shown.length, "earlier one")}`);
  const summary = h(
    "summary",
    null,
    `Then ${counted(repeats.length, "more attempt")} with the same result, up to ${clock(shown[0].time)}`,
  );
  return h("details.repeats", null, summary, shown.map(line), rest);
}

// Retries that tell nothing new would push the change that caused them out of sight.
function isRepeat({ kind, item }, last, rounds) {
  const essence = ({ controller, result, error, requests }) =>
    JSON.stringify([controller, result, error, requests.map(({ method, url, status }) => [method, url, status])]);
  const isTimed = ({ way }) => way === "retry" || way === "timer";
  const isDuring = ({ first, last }) => first.position < item.position && item.position < last.position;
  return (
    kind === "attempt" &&
    last?.kind === "attempt" &&
    (item.triggers.every(isTimed) || rounds.some(isDuring)) &&
    essence(item) === essence(last.item)
  );
}

function merged(history, why, more) {
  const of = (kind, items = []) => items.map((item) => ({ kind, item, position: item.position, repeats: [] }));
  const [versions, work] = [
    of("version", history?.items),
    [...of("attempt", why?.attempts), ...of("write", why?.clientWrites)],
  ];
  const cut = (omitted, noun, kept) =>
    omitted > 0 && kept.length > 0
      ? { kind: "cut", text: counted(omitted, noun), more, position: Math.min(...kept.map(({ position }) => position)) }
      : [];
  const cuts = [
    cut(history?.omitted, "earlier version", versions),
    cut(why?.omitted, why?.attempts.length ? "earlier attempt" : "earlier write", work),
  ];
  const rounds = versions.flatMap(({ item }) => item.repeats ?? []);
  const entries = [];
  for (const next of [cuts, of("mark", history?.marks), versions, work]
    .flat(2)
    .sort((a, b) => a.position - b.position)) {
    if (isRepeat(next, entries.at(-1), rounds)) entries.at(-1).repeats.push(next.item);
    else entries.push(next);
  }
  return entries.reverse();
}

// `more` is the link that asks for what was left out.
export function timeline(history, why, more, namesObjects) {
  let lastDay;
  const withDay = (next) => {
    const day = next.item && iso(next.item.time).slice(0, 10);
    const heading = day && day !== lastDay && h("li.day", { key: day }, `${day}, UTC`);
    lastDay = day ?? lastDay;
    return [heading, DRAW[next.kind](next, namesObjects)];
  };
  return h("ol.timeline", null, merged(history, why, more).map(withDay));
}
