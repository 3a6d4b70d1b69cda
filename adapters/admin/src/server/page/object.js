// One object: how its key stands, its timeline, and its tree and manifest at the slider's time.

import { h } from "./dom.js";
import { answered, empty, objectLink, panel } from "./parts.js";
import { href, hrefWith } from "./route.js";
import { timeSlider } from "./slider.js";
import { standing } from "./standing.js";
import { dateAndClock } from "./time.js";
import { timeline } from "./timeline.js";
import { ownerTree } from "./tree.js";
import { clipped, keyOf } from "./words.js";
import { yaml } from "./yaml.js";

const FIRST_LIMIT = 50;
const MAX_LIMIT = 3200;
const MANIFEST_CHARS = 200_000;
const ABSENT = "It does not exist at this time. Choose a version in the timeline to see it as it was.";

const limitOf = ({ limit }) => Math.min(Math.max(Math.trunc(limit) || 0, FIRST_LIMIT), MAX_LIMIT);

// Enough attempts to reach the first of the failures in a row.
function attemptLimit(limit, why) {
  const failures = Math.max(0, ...(why?.next ?? []).map((key) => key.failures));
  return Math.min(Math.max(limit, FIRST_LIMIT * Math.ceil((failures + 10) / FIRST_LIMIT)), MAX_LIMIT);
}

function manifest({ items: [object] }) {
  if (!object) return empty(ABSENT);
  const { managedFields, ...metadata } = object.metadata;
  const text = yaml({ apiVersion: object.apiVersion, kind: object.kind, ...object, metadata });
  return h("pre.manifest", { tabindex: 0 }, clipped(text, MANIFEST_CHARS));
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
      : h("span", null, "The command line has them, with --until.");
  // A key can have attempts when its object has no version in what is retained.
  const whole = {
    data: history.data ?? why.data,
    error: why.error ?? (history.error?.status !== 404 && history.error),
  };
  return panel(
    "timeline",
    "Timeline",
    "newest first",
    answered(whole, () => timeline(history.data, why.data, more)),
  );
}

export const object = {
  title: (parameters) => keyOf(parameters) ?? "Object",

  subject: ({ resource, namespace, name }) => [resource, namespace, name],

  queries({ parameters, answers }) {
    const { resource, namespace, name, at } = parameters;
    const [named, limit, isFixed] = [{ resource, namespace, name }, limitOf(parameters), Boolean(at)];
    if (!resource || !name) return {};
    return {
      why: { path: "why", parameters: { ...named, limit: attemptLimit(limit, answers.lastData("why")) } },
      history: { path: "history", parameters: { ...named, limit } },
      manifest: { path: "objects", parameters: { ...named, at }, isFixed },
      tree: { path: "tree", parameters: { ...named, at }, isFixed },
    };
  },

  draw({ parameters, status, answers }) {
    const { resource, namespace, name, at } = parameters;
    if (!resource || !name) return [h("h1", null, "Object"), empty("This URL lacks a resource or a name.")];
    const [why, tree, shown] = [answers.get("why").data, answers.get("tree"), answers.get("manifest")];
    const moment = at && shown.data && h("span.warn", null, `at ${dateAndClock(shown.data.time)} UTC`);
    const family = tree.error?.status === 404 ? empty(ABSENT) : answered(tree, (report) => ownerTree(report, at));
    const siblings = h("a.soft", { href: href("objects", { resource, namespace, at }) }, resource);
    const side = [
      timeSlider(status, shown.data?.time),
      panel("tree", "Owner tree", moment, family),
      why && dependenciesPanel(why),
      panel("manifest", "Manifest", moment || "without managedFields", answered(shown, manifest)),
    ];
    return [
      h("h1", null, siblings, " ", keyOf(parameters)),
      why && standing(why, status),
      h("div.columns.uneven", null, timelinePanel(parameters, answers), h("div.stack", null, side)),
    ];
  },
};
