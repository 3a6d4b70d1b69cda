// The object browser. The server searches and pages, so it holds one page however many objects there are.

import { h } from "./dom.js";
import { answered, badge, choice, empty, field, objectLink, panel, table, textInput } from "./parts.js";
import { amend, hrefWith } from "./route.js";
import { timeSlider } from "./slider.js";
import { dateAndClock, when } from "./time.js";
import { counted, keyOf, number, sum } from "./words.js";

const PAGE_ROWS = 50;
const LABELS_SHOWN = 4;
const FIRST_PAGE = { after: null };

// For the token of each page that was seen, that of the page before it. The server only pages forward.
const pageBefore = new Map();

const resourceOf = (parameters, { controllers, feeds }) => parameters.resource ?? controllers[0]?.resource ?? feeds[0]?.resource;

function labelList({ labels = {} }) {
  const all = Object.entries(labels).map(([name, value]) => `${name}=${value}`);
  const more = all.length > LABELS_SHOWN && h("span.remark", { title: all.join("\n") }, `+${all.length - LABELS_SHOWN}`);
  return [all.slice(0, LABELS_SHOWN).map((label) => h("span.label", null, label)), more];
}

function rows({ items, group, plural }, { at }, status) {
  const resource = group ? `${plural}.${group}` : plural;
  const columns = [
    ["Name", (metadata) => [objectLink({ ...metadata, resource }, { at }), metadata.deletionTimestamp && badge("being deleted", "warn")]],
    ["Owner", ({ ownerReferences = [] }) => ownerReferences.map(({ kind, name }) => `${kind}/${name}`).join(", "), "soft minor"],
    ["Labels", labelList, "minor"],
    ["Version", ({ resourceVersion }) => resourceVersion, "number soft"],
    ["Created", ({ creationTimestamp }) => creationTimestamp && when(creationTimestamp, status), "number soft"],
  ];
  return table(columns, items.slice(0, PAGE_ROWS).map(({ metadata }) => metadata), keyOf);
}

function pager({ items }, { after }) {
  const next = items.length > PAGE_ROWS && keyOf(items[PAGE_ROWS - 1].metadata);
  const turn = (id, text, isPossible, go) =>
    h("button", { id, key: id, "aria-disabled": String(!isPossible), onclick: () => isPossible && go() }, text);
  const forward = () => {
    if (next !== after) pageBefore.set(next, after);
    amend({ after: next });
  };
  const back = () => amend({ after: pageBefore.get(after) });
  const backText = after && !pageBefore.has(after) ? "First" : "Previous";
  const shown = counted(Math.min(items.length, PAGE_ROWS), "object");
  if (!after && !next) return shown;
  return [`${shown} on this page`, turn("previous", backText, Boolean(after), back), turn("next", "Next", Boolean(next), forward)];
}

export const objects = {
  title: () => "Objects",

  queries({ parameters, status }) {
    const { namespace, search, labels, owner, at, after } = parameters;
    const resource = resourceOf(parameters, status);
    // One more than is shown tells whether there is a next page.
    const page = { envelopes: true, limit: PAGE_ROWS + 1, continue: after };
    const query = { resource, namespace, search: search?.trim(), labelSelector: labels, owner, at, ...page };
    return resource ? { page: { path: "objects", parameters: query, isFixed: Boolean(at) } } : {};
  },

  draw({ parameters, status, answers }) {
    const [resource, answer] = [resourceOf(parameters, status), answers.get("page")];
    if (!resource) return [h("h1", null, "Objects"), empty("Nothing is recorded yet.")];
    const option = ([name, feeds]) => [name, `${name} (${number(sum(feeds, (feed) => feed.objects))})`];
    const resources = [...Map.groupBy(status.feeds, (feed) => feed.resource)].map(option);
    const filters = [
      field("Resource", choice("resource", resources, resource, FIRST_PAGE)),
      field("Search", textInput("search", "part of namespace/name", FIRST_PAGE)),
      field("Namespace", textInput("namespace", "all", FIRST_PAGE)),
      field("Labels", textInput("labels", "app=web,tier!=cache", FIRST_PAGE)),
    ];
    const anyOwner = h("a", { href: hrefWith({ owner: null, ...FIRST_PAGE }) }, "Show those of any owner");
    const moment = parameters.at && answer.data ? ` at ${dateAndClock(answer.data.time)} UTC` : "";
    const list = answered(answer, (page) => (page.items.length ? rows(page, parameters, status) : empty("No object matches.")));
    return [
      h("h1", null, "Objects"),
      h("div.filters", { role: "search" }, filters),
      parameters.owner && h("p.soft", null, `Only dependents of UID ${parameters.owner}. `, anyOwner),
      timeSlider(status, answer.data?.time),
      panel("objects", resource + moment, answer.data && pager(answer.data, parameters), list),
    ];
  },
};
