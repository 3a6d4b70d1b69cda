// The tables that come from /v1/status: controllers, feeds, listeners, peers and the gateway.

import { h } from "./dom.js";
import { badge, count, empty, panel, table, toneOf } from "./parts.js";
import { href } from "./route.js";
import { when } from "./time.js";
import { counted, lag, number, tally } from "./words.js";

export function controllersPanel({ controllers }) {
  const wait = ({ for: what, keys, reason }) =>
    h("div.remark", null, `${counted(keys, "key")} ${keys === 1 ? "waits" : "wait"} for ${what}`, reason && `: ${reason}`);
  const name = ({ name, resource, revision, waits = [] }) => [
    h("a.name", { href: href("queue", { controller: name }), "data-stop": true }, name),
    h("div.remark", null, [resource, revision && `revision ${revision}`].filter(Boolean).join(", ")),
    waits.map(wait),
  ];
  const columns = [
    ["Controller", name],
    ["State", ({ state, paused }) => [badge(state), paused && badge("paused")]],
    ["Running", ({ running }) => count(running), "number minor"],
    ["Due", ({ due }) => count(due), "number minor"],
    ["Failing", ({ failing }) => count(failing, "bad"), "number"],
    ["Scheduled", ({ scheduled }) => count(scheduled), "number minor"],
  ];
  return (
    controllers.length > 0 &&
    panel(
      "controllers",
      "Controllers",
      null,
      table(columns, controllers, ({ name }) => name),
    )
  );
}

function scopeOf(feed) {
  const forms = [
    feed.metadataOnly && "metadata",
    feed.protobuf && "protobuf",
    feed.dropsManagedFields && "no managedFields",
    feed.sensitive && "sensitive",
  ];
  return [feed.namespace ?? "all namespaces", feed.selector, feed.fieldSelector, ...forms].filter(Boolean).join(", ");
}

export function feedsPanel(status) {
  const name = (feed) => [
    h(
      "a.name",
      { href: href("objects", { resource: feed.resource, namespace: feed.namespace }), "data-stop": true },
      feed.resource,
    ),
    h("div.remark", null, scopeOf(feed)),
    feed.lastError &&
      h(
        "div.remark",
        { class: toneOf(feed.state) !== "good" && "bad" },
        when(feed.lastError.time, status),
        `: ${feed.lastError.message}`,
      ),
  ];
  const reasons = (counts = {}) =>
    tally(counts)
      .split(", ")
      .map((part) => h("div", null, part));
  const columns = [
    ["Feed", name],
    ["State", ({ state }) => badge(state)],
    ["Objects", ({ objects }) => count(objects), "number"],
    ["Cursor", ({ cursor }) => cursor, "number soft minor"],
    ["Resumes", ({ resumes }) => count(resumes), "number minor"],
    ["Repairs", ({ repairs }) => reasons(repairs), "soft tight minor"],
    ["Lists", ({ lists }) => reasons(lists), "soft tight minor"],
  ];
  const feeds = table(columns, status.feeds, (feed) => `${feed.resource} ${scopeOf(feed)}`);
  return panel("feeds", "Feeds", null, status.feeds.length ? feeds : empty("Nothing is recorded yet."));
}

export function listenersPanel({ listeners }) {
  const columns = [
    ["Listener", ({ name }) => name],
    ["Behind by", ({ needsReset, backlog }) => (needsReset ? "a reset" : counted(backlog, "change"))],
  ];
  return (
    listeners.length > 0 &&
    panel(
      "listeners",
      "Listeners",
      null,
      table(columns, listeners, ({ name }) => name),
    )
  );
}

export function peersPanel({ peers = [] }) {
  const name = ({ address, identity, release, error }) => [
    h("span.name", null, address),
    identity && h("div.remark", null, `${identity}, release ${release}`),
    error && h("div.remark", { class: "bad" }, error),
  ];
  const columns = [
    ["Peer", name],
    ["State", ({ state }) => badge(state)],
    ["Behind by", ({ state, following }) => state === "standby" && lag(following)],
  ];
  return (
    peers.length > 0 &&
    panel(
      "peers",
      "Peers",
      null,
      table(columns, peers, ({ address }) => address),
    )
  );
}

export function gatewayPanel(status) {
  if (!status.gateway) return null;
  const { url, bypass, lastRequest, local, upstream, unauthorized, cutOff, writesDropped } = status.gateway;
  const troubles = [
    [unauthorized, "without a valid token"],
    [cutOff, "cut off"],
    [writesDropped, "not logged"],
  ];
  const rows = [
    ["Last used", lastRequest ? when(lastRequest, status) : "never; check the controller's KUBECONFIG"],
    ["Local", tally(local)],
    ["Upstream", tally(upstream)],
    [
      "Trouble",
      troubles
        .filter(([total]) => total)
        .map(([total, what]) => `${number(total)} ${what}`)
        .join(", "),
    ],
  ];
  const pairs = rows.filter(([, value]) => value).map(([name, value]) => [h("dt", null, name), h("dd", null, value)]);
  return panel("gateway", "Gateway", [bypass && badge("bypassed", "warn"), url], h("dl.pairs", null, pairs));
}
