// The first thing that the overview says: whether anything needs a person.

import { h } from "./dom.js";
import { dateAndClock, when } from "./time.js";
import { bytes, counted, lag, number, sentence, sum, word } from "./words.js";

export const failingKeys = (status) => sum(status.controllers, ({ failing }) => failing);

// `[tone, text]`, the worst first.
function troubles(status, failing) {
  const { live, ready, store, feeds, controllers, gateway, lease, peers = [] } = status;
  const unwell = live ? feeds.filter(({ state }) => state !== "watching" && state !== "stopped") : [];
  const cause = ({ state, lastError }) => (state === "retrying" && lastError ? ` (${lastError.message})` : "");
  const ofFeeds = ([state, { length, 0: first }]) => [
    state === "retrying" ? "bad" : "warn",
    `${length === 1 ? `the feed of ${first.resource} is` : `${length} feeds are`} ${word(state)}${cause(first)}`,
  ];
  const ofWaits = ({ name, waits }) => [
    waits.some(({ reason }) => reason) ? "bad" : "warn",
    `controller ${name} waits for ${waits[0].for}${waits.length > 1 ? ` and ${waits.length - 1} more` : ""}`,
  ];
  const found = [
    failing > 0 && [
      "bad",
      `${counted(failing, "key")} ${live ? (failing === 1 ? "is failing" : "are failing") : "had failed"}`,
    ],
    live && store.durable === false && ["bad", "the log is not reaching the disk"],
    ...[...Map.groupBy(unwell, ({ state }) => state)].map(ofFeeds),
    live && !ready && ["warn", "the process is not ready"],
    ...controllers.filter(({ paused }) => paused).map(({ name }) => ["warn", `controller ${name} is paused`]),
    ...controllers.filter(({ waits }) => waits?.length > 0).map(ofWaits),
    store.setAside > 0 && ["warn", `${counted(store.setAside, "damaged generation")} set aside`],
    lease?.droppedRemovals > 0 && ["bad", `this standby has dropped ${counted(lease.droppedRemovals, "removal")}`],
    ...peers.filter(({ state }) => state === "refused").map(({ address }) => ["warn", `peer ${address} is refused`]),
    gateway && !gateway.lastRequest && ["warn", "no client has used the gateway"],
  ];
  return found.filter(Boolean).sort(([a], [b]) => (b === "bad") - (a === "bad"));
}

// For the views that have no verdict of their own.
export function warnings(status) {
  const found = troubles(status, 0).map(([tone, text]) => h("li", { class: tone }, `${sentence(text)}.`));
  return found.length > 0 && h("ul.warnings", { id: "warnings", role: "status" }, found);
}

// `circling` is the number of keys that trigger themselves or are fought over.
export function health(status, { isCutOff, failing, circling }) {
  const { live, store, feeds, controllers, lease } = status;
  const found = troubles(status, failing);
  if (isCutOff) found.unshift(["bad", "no contact"]);
  if (circling > 0) found.push(["warn", `${counted(circling, "key")} may be going round in circles`]);
  const [tone, headline] = found[0] ?? (live ? ["good", "Healthy"] : [null, "No key had failed"]);
  const rest = found.slice(1).map(([, text]) => `${sentence(text)}.`);
  if (!live) rest.push(`This is a stopped store or an archive, as of ${dateAndClock(store.newest)} UTC.`);
  else if (!found.length) rest.push("No feed is behind, and no key is failing.");

  const fact = (name, value) => h("div", { key: name }, h("dt", null, name), h("dd", null, value));
  const facts = [
    fact("Objects", number(sum(feeds, ({ objects }) => objects))),
    controllers.length > 0 && fact("Keys due", number(sum(controllers, ({ due }) => due))),
    fact("On disk", bytes(store.bytes)),
    store.oldest && fact("History from", when(store.oldest, status)),
    live && fact("Last record", when(store.newest, status)),
    lease &&
      fact(`Lease ${lease.name}`, lease.leading ? "leading" : lease.holder ? `held by ${lease.holder}` : "not held"),
    lease && !lease.leading && fact("Behind the leader by", lag(lease.following)),
  ];
  const verdict = h("div.verdict", { role: "status" }, h("h1", null, sentence(headline)), h("p", null, rest.join(" ")));
  return h("section.health", { id: "health", class: tone }, verdict, h("dl.facts", null, facts));
}
