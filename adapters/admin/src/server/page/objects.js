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

const resourceOf = (parameters, { controllers, feeds }) =>
  parameters.resource ?? controllers[0]?.resource ?? feeds[0]?.resource;

function labelList({ labels = {} }) {
  const all = Object.entries(labels).map(([name, value]) => `${name}=${value}`);
  const more =
    all.length > LABELS_SHOWN && h("span.remark", { title: all.join("\n") }, `+${all.length - LABELS_SHOWN}`);
  return [all.slice(0, LABELS_SHOWN).map((label) => h("span.label", null, label)), more];
}

function rows({ items, group, plural }, { at }, status) {
  const resource = group ? `${plural}.${group}` : plural;
  const columns = [
    [
      "Name",
      (metadata) => [
        objectLink({ ...metadata, resource }, { at }),
        metadata.deletionTimestamp && badge("being deleted", "warn"),
      ],
    ],
    [
      "Owner",
      ({ ownerReferences = [] }) => ownerReferences.map(({ kind, name }) => `${kind}/${name}`).join(", "),
      "soft minor",
    ],
    ["Labels", labelList, "minor"],
    ["Version", ({ resourceVersion }) => resourceVersion, "number soft"],
    ["Created", ({ creationTimestamp }) => creationTimestamp && when(creationTimestamp, status), "number soft"],
  ];
  return table(
    columns,
    items.map(({ metadata }) => metadata),
    keyOf,
  );
}

function pager({ items = [], continue: next } = {}, { after }) {
  const turn = (id, text, isPossible, go) =>
    h("button", { id, key: id, "aria-disabled": String(!isPossible), onclick: () => isPossible && go() }, text);
  const forward = () => {
    if (next !== after) pageBefore.set(next, after);
    amend({ after: next });
  };
  const back = () => amend({ after: pageBefore.get(after) });
  const backText = after && !pageBefore.has(after) ? "First" : "Previous";
  const shown = counted(items.length, "object");
  if (!after && !next) return shown;
  return [
    `${shown} on this page`,
    turn("previous", backText, Boolean(after), back),
    turn("next", "Next", Boolean(next), forward),
  ];
}

export const objects = {
  title: () => "Objects",

  queries({ parameters, status }) {
    const { namespace, search, labels, owner, at, after } = parameters;
    const resource = resourceOf(parameters, status);
    const page = { envelopes: true, limit: PAGE_ROWS, continue: after };
    const query = { resource, namespace, search: search?.trim(), labelSelector: labels, owner, at, ...page };
    // Every later page is of the same moment as the first.
    return resource ? { page: { path: "objects", parameters: query, isFixed: Boolean(at || after) } } : {};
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
    const moment =
      (parameters.at || parameters.after) && answer.data ? ` at ${dateAndClock(answer.data.time)} UTC` : "";
    const none = empty(parameters.after ? "There are no more." : "No object matches.");
    const list = answered(answer, (page) => (page.items.length ? rows(page, parameters, status) : none));
    return [
      h("h1", null, "Objects"),
      h("div.filters", { role: "search" }, filters),
      parameters.owner && h("p.soft", null, `Only dependents of UID ${parameters.owner}. `, anyOwner),
      timeSlider(status, answer.data?.time, FIRST_PAGE),
      panel("objects", resource + moment, pager(answer.data, parameters), list),
    ];
  },
};
