// Lists of runs: by a filter, or by the search box.

import { bulkButtons, runButtons } from "./actions.js";
import { h } from "./dom.js";
import { filterIn, filters, listHead, pager, queuePicker } from "./filters.js";
import { capital, empty, href, loading, number, runLink, table, took, when } from "./parts.js";
import { laneLink, verdict } from "./states.js";

const TABS = ["", "unfinished", "running", "waiting", "cancelling", "succeeded", "failed", "cancelled"];
const BULK = new Map([
  ["unfinished", ["wake", "cancel"]],
  ["waiting", ["wake", "cancel"]],
  ["running", ["cancel"]],
  ["failed", ["retry", "drop"]],
]);

/** What tells a run from others of its name. */
export const identity = (run) =>
  h(
    "div.identity.quiet",
    h("code", run.id),
    run.key && h("span", "key ", h("bdi", run.key)),
    run.lane && h("span", "lane ", laneLink(run)),
    run.group && h("span", "group ", h("a", { href: href("runs", { group: run.group }) }, run.group)),
  );

const runTable = (runs, now) =>
  table(runs, (run) => run.id, {
    Run: (run) => [runLink(run), identity(run)],
    Queue: (run) => run.queue,
    State: (run) => verdict(run, now),
    "#Jobs": (run) => number(run.jobs),
    "#Enqueued": (run) => [
      when(run.enqueued_at, now),
      run.finished_at && h("div.quiet", `ended in ${took(run.finished_at - run.enqueued_at)}`),
    ],
    _Actions: (run) => runButtons(run),
  });

export function runsPage({ overview: { queues }, runs: page, count, query, now }) {
  const state = query.state ?? "";
  const tabs = TABS.map((each) => {
    const link = href(each === "failed" ? "dead" : "runs", { ...filterIn(query), state: each !== "failed" && each });
    return h("a", { href: link, "aria-current": each === state && "page" }, capital(each || "all"));
  });
  const none = empty(`No ${state} run matches`, "Workers delete ended runs, by default after a day.");
  return [
    h("div.heading", h("h1", "Runs"), h("nav.tabs", { "aria-label": "State" }, tabs), queuePicker(queues, query.queue)),
    h("p.quiet", "A run is one job or a graph of them. It is waiting while none of them runs, even if some are ready."),
    filters("runs", query),
    h(
      "section.card",
      listHead("runs", query, count, "run", bulkButtons(BULK.get(state) ?? [], filterIn(query))),
      !page ? loading() : page.runs.length ? runTable(page.runs, now) : none,
    ),
    pager("runs", query, page?.next),
  ];
}

export function searchPage({ search, query: { text = "" }, now }) {
  const all = (field) => h("a", { href: href("runs", { [field]: text.trim() }) }, `this ${field}`);
  const none = empty(
    "No stored run has this id, key or lane",
    "A key or a lane must be whole, and an id needs its first four digits. Ended runs are deleted in time.",
  );
  return [
    h("div.heading", h("h1", "Runs for “", h("bdi", text), "”")),
    h("section.card", !search ? loading() : search.runs.length ? runTable(search.runs, now) : none),
    search?.more && h("p.quiet", "There are more. See all with ", all("key"), " or ", all("lane"), "."),
  ];
}
