// The overview: is it healthy, what is stuck, and what is busy?

import { activityChart } from "./activity.js";
import { h } from "./dom.js";
import { failingKeys, health } from "./health.js";
import { answered, count, empty, objectLink, panel, table } from "./parts.js";
import { keysTable } from "./queue.js";
import { href, hrefWith } from "./route.js";
import { controllersPanel, feedsPanel, gatewayPanel, listenersPanel, peersPanel } from "./sources.js";
import { iso, present } from "./time.js";
import { counted, keyOf, sentence } from "./words.js";

const PERIOD_MINUTES = new Map([
  ["5m", 5],
  ["15m", 15],
  ["1h", 60],
  ["6h", 360],
  ["24h", 1440],
  ["all", Infinity],
]);
const FAILING_SHOWN = 8;
const BUSIEST_SHOWN = 10;
const BUCKETS = 90;

const periodOf = ({ period }) => (PERIOD_MINUTES.has(period) ? period : "15m");

// Many healthy controllers make writes that change nothing.
const isCircle = ({ kind }) => kind !== "idleWrites";
const goesInCircles = ({ findings }) => findings.some(isCircle);

// The server adds every key with a finding, which can be thousands.
const worthShowing = ({ items }) =>
  items.filter((item, rank) => rank < BUSIEST_SHOWN || goesInCircles(item)).slice(0, 3 * BUSIEST_SHOWN);

function sinceOf(period, status) {
  const start = present(status) - PERIOD_MINUTES.get(period) * 60_000;
  const isRetained = start > Date.parse(status.store.oldest);
  if (!isRetained) return null;
  // An age keeps a live query the same from one refresh to the next.
  return status.live ? period : iso(start);
}

function failingPanel(status, answer, total) {
  const all = h("a", { href: href("queue", { failing: true }) }, `All ${counted(total, "failing key")}`);
  const keys = answered(answer, ({ items }) => keysTable(items, status, "Next retry"));
  return total > 0 && panel("failing", "Failing keys", answer.data?.omitted > 0 && all, keys);
}

function busiest(top) {
  const items = worthShowing(top);
  const key = (item) => [
    objectLink(item),
    h("span.remark", null, ` ${item.resource}`),
    item.findings.map((finding) => h("div.remark", { class: isCircle(finding) && "warn" }, sentence(finding.message))),
  ];
  const columns = [
    ["Key", key],
    ["Changes", ({ changes }) => count(changes), "number"],
    ["Writes", ({ writes }) => count(writes), "number minor"],
    ["Attempts", ({ attempts }) => count(attempts), "number"],
    ["Failures", ({ failures }) => count(failures, "bad"), "number"],
  ];
  if (!items.length) return empty("Nothing changed or ran in this period.");
  return table(columns, items, (item) => `${item.resource} ${keyOf(item)}`);
}

export const overview = {
  title: () => "Overview",

  queries: ({ parameters, status }) => ({
    failing: { path: "queue", parameters: { failing: true, byKey: true, limit: FAILING_SHOWN } },
    top: {
      path: "top",
      parameters: { since: sinceOf(periodOf(parameters), status), limit: BUSIEST_SHOWN, buckets: BUCKETS },
    },
  }),

  draw({ parameters, status, isCutOff, answers }) {
    const [top, failing] = [answers.get("top"), answers.get("failing")];
    const failingTotal = failingKeys(status);
    const option = (period) =>
      h("a", { href: hrefWith({ period }), "aria-current": period === periodOf(parameters) && "true" }, period);
    const periods = h("nav.segments", { "aria-label": "Period" }, [...PERIOD_MINUTES.keys()].map(option));
    const leftOut = top.data && top.data.omitted + top.data.items.length - worthShowing(top.data).length;
    const quieter = leftOut > 0 && `without ${counted(leftOut, "quieter key")}`;
    return [
      health(status, { isCutOff, failing: failingTotal, circling: top.data?.items.filter(goesInCircles).length }),
      failingPanel(status, failing, failingTotal),
      panel("activity", "Activity", periods, answered(top, activityChart)),
      h(
        "div.columns",
        null,
        h(
          "div.stack",
          null,
          controllersPanel(status),
          feedsPanel(status),
          listenersPanel(status),
          peersPanel(status),
          gatewayPanel(status),
        ),
        panel("busiest", "Busiest keys", quieter, answered(top, busiest)),
      ),
    ];
  },
};
