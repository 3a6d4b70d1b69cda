// An object among its owners and dependents, and what holds up its deletion.

import { h } from "./dom.js";
import { href, objectHref } from "./route.js";
import { span } from "./time.js";
import { number } from "./words.js";

const SIBLINGS_SHOWN = 25;
const STATES = {
  gone: "no longer exists",
  invalid: "the reference is invalid: a cluster-scoped object cannot have a namespaced owner",
  notRecorded: "not recorded",
  notFollowed: "not followed again",
};

function remarks({ state, deletionTimestamp, finalizers, blocksOwner }, parent) {
  const found = [
    STATES[state],
    deletionTimestamp && "being deleted",
    finalizers.length > 0 && `${deletionTimestamp ? "held by" : "finalizers:"} ${finalizers.join(", ")}`,
    blocksOwner && parent?.finalizers.includes("foregroundDeletion") && "its owner's deletion waits for it",
  ].filter(Boolean);
  return (
    found.length > 0 &&
    h("span.remark", { class: (deletionTimestamp || state === "gone") && "warn" }, ` ${found.join("; ")}`)
  );
}

function label(node, parent, at) {
  const text = [h("span.soft", null, `${node.kind}/`), node.name];
  // Another object may have the name of one that has gone.
  const which = node.state === "gone" ? { uid: node.uid } : { at };
  const link = node.resource && node.state !== "invalid" && h("a.name", { href: objectHref(node, which) }, text);
  return [link || h("span.name", null, text), remarks(node, parent)];
}

// The browser pages through those that the tree leaves out.
function leftOut(parent, nodes, at) {
  const link = ([resource, { length }]) =>
    h(
      "li",
      null,
      h("a", { href: href("objects", { resource, owner: parent.uid, at }) }, `and ${number(length)} more ${resource}`),
    );
  return [...Map.groupBy(nodes, ({ resource }) => resource)].map(link);
}

function branches(parent, side, at) {
  const nodes = parent[side];
  const shown = side === "dependents" ? nodes.slice(0, SIBLINGS_SHOWN) : nodes;
  const branch = (node) => h("li", { key: node.uid }, label(node, parent, at), branches(node, side, at));
  return nodes.length > 0 && h("ul", null, shown.map(branch), leftOut(parent, nodes.slice(shown.length), at));
}

function terminationOf({ remaining, estimateSeconds, conditions }, at) {
  const held = (node) => h("li", { key: node.uid }, label(node, null, at));
  const left = (some) =>
    h("li", { key: some.resource }, `${number(some.count)} ${some.resource}`, h("ul", null, some.held.map(held)));
  return [
    h("h3", null, remaining.length ? "Left in it, of what is recorded" : "None of the recorded objects is left in it"),
    h("ul", null, remaining.map(left)),
    estimateSeconds != null &&
      h("p", null, `Its pods have up to ${span(estimateSeconds * 1000)} of their grace periods left.`),
    conditions.map((message) => h("p", null, `The namespace controller says: ${message}`)),
  ];
}

export function ownerTree({ object, termination }, at) {
  const side = (name, title) =>
    object[name].length > 0 && h("div", { key: name }, h("h3", null, title), branches(object, name, at));
  const isAlone = !object.owners.length && !object.dependents.length;
  return h(
    "div.tree",
    null,
    h("div", null, h("b.name", null, `${object.kind}/${object.name}`), remarks(object)),
    side("owners", "Owners"),
    side("dependents", "Dependents"),
    isAlone && h("p.soft", null, "It has no owner, and no recorded dependent."),
    termination && terminationOf(termination, at),
  );
}
