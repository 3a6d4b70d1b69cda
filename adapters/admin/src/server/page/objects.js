// The object browser. The server searches and pages, so it holds one page however many objects there are.

import { h } from "./dom.js";
import { answered, badge, choice, empty, field, objectLink, pageButton, panel, table, textInput } from "./parts.js";
import { amend, hrefWith } from "./route.js";
import { timeSlider } from "./slider.js";
import { dateAndClock, when } from "./time.js";
import { counted, keyOf, number, sum } from "./words.js";

const PAGE_ROWS = 50;
const LABELS_SHOWN = 4;
const UID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
// The table has columns of its own for these.
const REPLACED = ["Name", "Age"];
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

function rows({ items, group, plural, columns: titles = [], cells = [] }, { at }, status) {
  const own = titles.map((title, index) => [title, (row) => row.cells[index], index > 2 ? "minor" : ""]);
  const resource = group ? `${plural}.${group}` : plural;
  const columns = [
    [
      "Name",
      (metadata) => [
        objectLink({ ...metadata, resource }, { at }),
        metadata.deletionTimestamp && badge("being deleted", "warn"),
      ],
    ],
    ...own.filter(([title]) => !REPLACED.includes(title)),
    [
      "Owner",
      ({ ownerReferences = [] }) => ownerReferences.map(({ kind, name }) => `${kind}/${name}`).join(", "),
      "soft minor",
    ],
    ["Labels", labelList, "minor"],
    ["Version", ({ resourceVersion }) => resourceVersion, "number soft minor"],
    ["Created", ({ creationTimestamp }) => creationTimestamp && when(creationTimestamp, status), "number soft minor"],
  ];
  return table(
    columns,
    items.map(({ metadata }, index) => ({ ...metadata, cells: cells[index] })),
    keyOf,
  );
}

function pager({ items = [], continue: next } = {}, { after }) {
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
    pageButton("previous", backText, Boolean(after), back),
    pageButton("next", "Next", Boolean(next), forward),
  ];
}

function deletedRows({ items }, status) {
  const columns = [
    ["Name", (item) => objectLink(item, { uid: item.uid })],
    ["Deleted", ({ time }) => when(time, status), "number soft"],
  ];
  return items.length ? table(columns, items.toReversed(), ({ position }) => position) : empty("None of those matches.");
}

export const objects = {
  title: () => "Objects",

  queries({ parameters, status, answers }) {
    const { namespace, labels, at, after } = parameters;
    const [resource, search, owner] = [resourceOf(parameters, status), parameters.search?.trim(), parameters.owner?.trim()];
    if (!resource) return {};
    const page = { envelopes: true, limit: PAGE_ROWS, cells: true, continue: after };
    const query = { resource, namespace, search, labelSelector: labels, [UID.test(owner) ? "owner" : "ownerName"]: owner, at };
    // It reads all of the log, so it waits until it is asked for, or nothing else is found.
    const seeksDeleted = search && (parameters.deleted || answers.get("page").data?.items.length === 0);
    return {
      // Every later page is of the same moment as the first.
      page: { path: "objects", parameters: { ...query, ...page }, isFixed: Boolean(at || after) },
      ...(seeksDeleted && { deleted: { path: "deleted", parameters: { resource, namespace, search, until: at }, isFixed: Boolean(at) } }),
    };
  },

  draw({ parameters, status, answers }) {
    const [resource, answer] = [resourceOf(parameters, status), answers.get("page")];
    if (!resource) return [h("h1", null, "Objects"), empty("Nothing is recorded yet.")];
    const option = ([name, feeds]) => [name, `${name} (${number(sum(feeds, (feed) => feed.objects))})`];
    const resources = [...Map.groupBy(status.feeds, (feed) => feed.resource)].map(option);
    const filters = [
      field("Resource", choice("resource", resources, resource, FIRST_PAGE)),
      field("Search", textInput("search", "part of namespace/name", FIRST_PAGE)),
      field("Namespace", textInput("namespace", "any", FIRST_PAGE)),
      field("Labels", textInput("labels", "app=web,tier!=cache", FIRST_PAGE)),
      field("Owner", textInput("owner", "name, Kind/name or UID", FIRST_PAGE)),
    ];
    const gone = this.queries({ parameters, status, answers }).deleted && answers.get("deleted");
    const earlier = gone?.data?.omitted > 0 && `without ${counted(gone.data.omitted, "earlier one")}`;
    const deleted = gone
      ? panel("deleted", "Deleted objects", earlier, answered(gone, (report) => deletedRows(report, status)))
      : parameters.search?.trim() && h("p", null, h("a", { href: hrefWith({ deleted: true }) }, "Search deleted objects too"));
    const moment =
      (parameters.at || parameters.after) && answer.data ? ` at ${dateAndClock(answer.data.time)} UTC` : "";
    const none = empty(parameters.after ? "There are no more." : "No object matches.");
    const list = answered(answer, (page) => (page.items.length ? rows(page, parameters, status) : none));
    return [
      h("h1", null, "Objects"),
      h("div.filters", { role: "search" }, filters),
      timeSlider(status, answer.data?.time, FIRST_PAGE),
      panel("objects", resource + moment, pager(answer.data, parameters), list),
      deleted,
    ];
  },
};
