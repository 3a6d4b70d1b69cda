// One object: how its key stands, its timeline, and its tree and manifest at the slider's time.

import { h } from "./dom.js";
import { answered, empty, objectLink, panel } from "./parts.js";
import { href, hrefWith } from "./route.js";
import { timeSlider } from "./slider.js";
import { standing } from "./standing.js";
import { dateAndClock } from "./time.js";
import { timeline } from "./timeline.js";
import { ownerTree } from "./tree.js";
import { keyOf, number } from "./words.js";

const FIRST_LIMIT = 50;
const MAX_LIMIT = 3200;
const ROUNDS_OF_A_LOOP = 10;
// Enough records for an attempt to end, and too few to push it out of the timeline.
const RECORDS_AFTER_ENTRY = 40;
const ABSENT = "It does not exist at this time. Choose a version in the timeline to see it as it was.";

const limitOf = ({ limit }) => Math.min(Math.max(Math.trunc(limit) || 0, FIRST_LIMIT), MAX_LIMIT);

// Enough attempts to reach the first of the failures in a row.
function attemptLimit(limit, why) {
  const failures = Math.max(0, ...(why?.next ?? []).map((key) => key.failures));
  return Math.min(Math.max(limit, FIRST_LIMIT * Math.ceil((failures + 10) / FIRST_LIMIT)), MAX_LIMIT);
}

const manifest = ({ yaml }) => (yaml ? h("pre.manifest", { tabindex: 0 }, yaml) : empty(ABSENT));

function loops({ items }) {
  const remark = ({ repeats: { count, first, last }, fields }) => {
    const start = h("a", { href: hrefWith({ until: `@${first.position}`, entry: first.position }) }, "Show how it began");
    const paths = fields.map(({ path }) => path).join(", ");
    const period = `from ${dateAndClock(first.time)} to ${dateAndClock(last.time)} UTC`;
    const text = `The same change came over ${number(count)} times ${period}${paths && `, to ${paths}`}. `;
    return h("p.standing.loop", { key: first.position }, h("span", null, text, start));
  };
  return items.filter(({ repeats }) => repeats?.count >= ROUNDS_OF_A_LOOP).map(remark);
}

// An object that has gone is shown as it last was.
function momentOf({ at, uid }, answers) {
  const last = uid && answers.lastData("history")?.items.at(-1);
  return at ?? (last && ["deleted", "removed"].includes(last.event) ? `@${last.position - 1}` : undefined);
}

function dependency({ resource, namespace, name, selector, ownerUid, index, indexValue }) {
  if (name) return [h("span.soft", null, `${resource} `), objectLink({ resource, namespace, name })];
  const narrowed = [
    namespace && ` in ${namespace}`,
    selector && ` with the labels ${selector}`,
    ownerUid && ` owned by ${ownerUid}`,
    index && ` under "${indexValue}" in the index ${index}`,
  ];
  const link = h("a", { href: href("objects", { resource, namespace, labels: selector }) }, `all ${resource}`);
  return [link, narrowed.filter(Boolean).join("")];
}

function dependenciesPanel({ dependsOn = [] }) {
  const controllers = [...new Set(dependsOn.map(({ controller }) => controller))];
  const row = (read) =>
    h("p.read", null, dependency(read), controllers.length > 1 && h("span.soft", null, ` (${read.controller})`));
  return dependsOn.length > 0 && panel("reads", "Depends on", "what its last attempt read", dependsOn.map(row));
}

function timelinePanel(parameters, answers) {
  const [history, why, limit] = [answers.get("history"), answers.get("why"), limitOf(parameters)];
  const more =
    limit < MAX_LIMIT
      ? h("a", { href: hrefWith({ limit: limit * 4, entry: null }) }, "Show more")
      : h("a", { href: hrefWith({ until: `@${history.data?.items[0]?.position}`, limit: null, entry: null }) }, "Show earlier");
  // A key can have attempts when its object has no version in what is retained.
  const whole = {
    data: history.data ?? why.data,
    error: why.error ?? (history.error?.status !== 404 && history.error),
  };
  return panel(
    "timeline",
    "Timeline",
    parameters.until ? [`up to ${parameters.until}`, h("a", { href: hrefWith({ until: null, entry: null }) }, "Show the newest")] : "newest first",
    answered(whole, () => timeline(history.data, why.data, more)),
  );
}

export const object = {
  title: (parameters) => keyOf(parameters) ?? "Object",

  subject: ({ resource, namespace, name, uid }) => [resource, namespace, name, uid],

  // Where the timeline must end to show an entry that is too old for it, or is folded.
  untilFor: ({ entry }) => /^\d+$/.test(entry) && `@${Number(entry) + RECORDS_AFTER_ENTRY}`,

  queries({ parameters, answers }) {
    const { resource, namespace, name, uid, until } = parameters;
    const at = momentOf(parameters, answers);
    const [named, limit, isFixed] = [{ resource, namespace, name }, limitOf(parameters), Boolean(at)];
    if (!resource || !name) return {};
    const period = { ...named, uid, until, lines: true };
    const past = {
      why: { path: "why", parameters: { ...period, limit: attemptLimit(limit, answers.lastData("why")) } },
      history: { path: "history", parameters: { ...period, limit, fold: !until } },
    };
    if (uid && !answers.lastData("history")) return past;
    return {
      ...past,
      manifest: { path: "manifest", parameters: { ...named, at }, isFixed },
      tree: { path: "tree", parameters: { ...named, at }, isFixed },
    };
  },

  draw({ parameters, status, answers }) {
    const { resource, namespace, name, uid, until } = parameters;
    const at = momentOf(parameters, answers);
    if (!resource || !name) return [h("h1", null, "Object"), empty("This URL lacks a resource or a name.")];
    const [why, tree, shown] = [answers.get("why").data, answers.get("tree"), answers.get("manifest")];
    const moment = at && shown.data && h("span.warn", null, `at ${dateAndClock(shown.data.time)} UTC`);
    const family = tree.error?.status === 404 ? empty(ABSENT) : answered(tree, (report) => ownerTree(report, at));
    const siblings = h("a.soft", { href: href("objects", { resource, namespace, at }) }, resource);
    const ofTree = { namespace, tree: `${resource}/${name}` };
    const history = answers.get("history").data;
    const side = [
      timeSlider(status, shown.data?.time),
      panel("tree", "Owner tree", [moment, h("a", { href: href("timeline", ofTree) }, "What happened in it")], family),
      why && dependenciesPanel(why),
      panel("manifest", "Manifest", moment || "without managedFields", answered(shown, manifest)),
    ];
    return [
      h("h1", null, siblings, " ", keyOf(parameters), uid && h("span.remark", null, ` UID ${uid}`)),
      why && !until && !uid && standing(why, status),
      history && loops(history),
      h("div.columns.uneven", null, timelinePanel(parameters, answers), h("div.stack", null, (!uid || history) && side)),
    ];
  },
};
