// One attempt, or one write by a client of the gateway: what set it off, what it asked, and how it ended.

import { changeSummary, fieldChanges } from "./change.js";
import { h } from "./dom.js";
import { badge } from "./parts.js";
import { hrefWith, objectHref } from "./route.js";
import { span } from "./time.js";
import { clipped, counted, keyOf } from "./words.js";

const ERROR_CHARS = 240;

const WAYS = {
  itself: "itself",
  owned: "a child",
  mapping: "a mapping",
  read: "something that it read",
  scope: "a namespace or a cache that came or went",
  outside: "a call by the program",
  admin: "an operator's trigger",
  adminRetry: "an operator's retry",
  revision: "a new revision",
  retry: "a retry",
  timer: "its timer",
  sweep: "a sweep",
  earlier: "an earlier change",
};

const between = (from, to) => span(Math.max(0, Date.parse(to) - Date.parse(from)));

// A link to the change, in the timeline of the object that it was to.
export function changeLink(change, isOwn, properties) {
  const { position, resource } = change;
  const target = isOwn ? hrefWith({ entry: position }) : objectHref(change, { entry: position });
  const text = `${isOwn ? "" : `${resource} ${keyOf(change)} `}${changeSummary(change)}`;
  return h("a", { href: target, ...properties }, text, h("span.position", null, ` @${position}`));
}

export function cause({ way, reason, change }, isRemoval) {
  if (way === "read" && change) return "because it read";
  const what = way === "itself" && isRemoval ? "its removal" : (WAYS[way] ?? way);
  return `because of ${what}${reason ? `, as ${reason}` : ""}`;
}

function foldedFields({ fields }) {
  const paths = clipped(fields.map(({ path }) => path).join(", "), 100);
  return fields.length > 0 && h("details", null, h("summary", null, h("code", null, paths)), fieldChanges(fields));
}

function outcome({ status, resourceVersion }) {
  const text = status ? `${status}${resourceVersion ? `, version ${resourceVersion}` : ""}` : "no answer";
  return h("span", { class: status && status < 400 ? "soft" : "bad" }, ` → ${text}`);
}

function request(made) {
  const [, path, query] = /^([^?]*)\??&?(.*)$/s.exec(made.url);
  const line = h("code", { class: made.method === "GET" && "soft" }, `${made.method} ${path}`, outcome(made));
  const rest = [query && `?${query}`, made.body != null && JSON.stringify(made.body, null, 2)].filter(Boolean);
  if (!rest.length) return h("div.request", null, line);
  return h("details.request", null, h("summary", null, line), h("pre", null, rest.join("\n")));
}

export function errorText(error) {
  if (error.length <= ERROR_CHARS) return h("pre.error", null, error);
  const start = h("summary", null, h("code", null, clipped(error, ERROR_CHARS)));
  return h("details.error", null, start, h("pre", null, error));
}

export function attemptHeading({ number, removal, controller, result, time, ended, nextAt }) {
  const next =
    ended && nextAt ? `, to run again in ${between(ended, nextAt)}` : result === "failed" && ", not to be retried";
  const remark = h("span.soft", null, controller, ended && `, took ${between(time, ended)}`, next);
  return [h("b", null, `${removal ? "Removal, attempt" : "Attempt"} ${number}`), badge(result), remark];
}

export function attemptBody({ triggers, omittedTriggers, requests, omittedRequests, removal, error }) {
  const because = (trigger) => {
    // The object's own changes are in the same timeline, with their fields.
    const { change, way } = trigger;
    const link = change && [": ", changeLink(change, way === "itself"), way !== "itself" && foldedFields(change)];
    return h("div.cause", null, cause(trigger, removal), link);
  };
  return [
    omittedTriggers > 0 && h("div.cause", null, `because of ${counted(omittedTriggers, "earlier change")}, and`),
    triggers.map(because),
    requests.length > 0 && h("div", null, requests.map(request)),
    omittedRequests > 0 && h("div.soft", null, `and ${counted(omittedRequests, "more request")}`),
    error && errorText(error),
  ];
}

export function clientWriteHeading(write) {
  const target = `${write.resource}${write.subresource ? `/${write.subresource}` : ""} ${keyOf(write)}`;
  return [h("b", null, `Write by ${write.writer}`), h("code", null, `${write.verb} ${target}`, outcome(write))];
}

export function clientWriteBody({ sent, omittedSent }) {
  return [
    omittedSent > 0 && h("div.cause", null, `after ${counted(omittedSent, "earlier change")}, and`),
    sent.map((change) => h("div.cause", null, "after ", changeLink(change, false), foldedFields(change))),
  ];
}
