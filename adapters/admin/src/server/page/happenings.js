// What happened in a namespace, a selection or an owner's tree.

import { h } from "./dom.js";
import { lanes } from "./lanes.js";
import { answered, choice, empty, field, panel, textInput } from "./parts.js";
import { hrefWith } from "./route.js";
import { timeline } from "./timeline.js";
import { counted } from "./words.js";

const PERIODS = ["15m", "1h", "6h", "24h", "all"];
const FIRST_LIMIT = 200;
const MAX_LIMIT = 3200;

/**
 * @typedef {Record<string, string | undefined>} Parameters
 * @typedef {{items: import("./lanes.js").Entry[], omitted: number}} Report
 */

/** @param {Parameters} parameters */
const limitOf = ({ limit }) => Math.min(Math.max(Math.trunc(Number(limit)) || 0, FIRST_LIMIT), MAX_LIMIT);

export const happenings = {
  title: () => "Timeline",

  /** @param {{parameters: Parameters}} context */
  queries({ parameters }) {
    const { namespace, resource, labels, tree, ignore, period = "1h" } = parameters;
    const shown = { since: period === "all" ? null : period, ignore, limit: limitOf(parameters), lines: true };
    return { entries: { path: "timeline", parameters: { namespace, resource, labelSelector: labels, tree, ...shown } } };
  },

  /** @param {{parameters: Parameters, answers: import("./answers.js").Answers}} context */
  draw({ parameters, answers }) {
    const answer = answers.get("entries");
    const periods = PERIODS.map((period) => [period, period]);
    const filters = [
      field("Period", choice("period", periods, parameters.period ?? "1h")),
      field("Namespace", textInput("namespace", "any")),
      field("Resources", textInput("resource", "deploy,rs,pods")),
      field("Labels", textInput("labels", "app=web")),
      field("Tree of", textInput("tree", "deploy/web, with its namespace")),
      field("Leave out", textInput("ignore", "status")),
    ];
    const more =
      limitOf(parameters) < MAX_LIMIT
        ? h("a", { href: hrefWith({ limit: limitOf(parameters) * 4, entry: null }) }, "Show more")
        : h("span", null, "Narrow it to see them.");
    /** @param {Report} report */
    const chart = ({ items, omitted }) => [
      omitted > 0 && h("p.cut", null, `${counted(omitted, "earlier change")} left out, and with them perhaps some objects. `, more),
      items.length ? lanes(items) : empty("Nothing happened in this period."),
    ];
    const hasEntries = answer.data?.items.length > 0;
    return [
      h("h1", null, "Timeline"),
      h("div.filters", { role: "search" }, filters),
      panel("lanes", "Objects", "red marks a warning, or a state that turned bad", answered(answer, chart)),
      hasEntries && panel("timeline", "Entries", "newest first", timeline(answer.data, null, more, true)),
    ];
  },
};
