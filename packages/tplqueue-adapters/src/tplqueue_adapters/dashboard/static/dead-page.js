// The dead letters: by cause, and one by one.

import { bulkButtons, runButtons } from "./actions.js";
import { h } from "./dom.js";
import { filterIn, filters, listHead, pager, queuePicker } from "./filters.js";
import { card, empty, given, href, loading, number, runLink, table, traceback, when } from "./parts.js";
import { identity } from "./runs-page.js";

const VERBS = ["retry", "drop"];

/** The oldest come first, so that retrying from the top keeps each lane's order. */
export const deadQuery = (query) => ({ order: "oldest", ...given(query), state: "failed" });

const letter = (run, now) =>
  h(
    run.gone ? "article.letter.gone" : "article.letter",
    { "data-key": run.id },
    h(
      "div.letter-head",
      h(
        "div",
        runLink(run),
        h("span.quiet", run.error && run.error.name !== run.name && [": ", h("bdi", run.error.name)], [
          " failed in ",
          h("bdi", run.queue),
          ", ",
          when(run.finished_at, now),
        ]),
        identity(run),
      ),
      runButtons(run),
    ),
    run.error && traceback(run.error),
  );

function byCause(causes, filter) {
  const only = ({ queue, payload_id, cause }) => ({ ...filter, queue, payload_id, cause });
  // Letters with no stored cause cannot be told from the rest by a filter.
  const ifKnown = (group, content) => (group.cause ? content : null);
  return card(
    "By cause",
    h("span.quiet", "The largest groups first. Any job of a run may be the one that failed"),
    table(causes, (group) => href("dead", only(group)), {
      Cause: (group) =>
        ifKnown(group, h("a", { href: href("dead", only(group)) }, h("code", group.cause))) ?? "Unknown",
      "Run's payload id": (group) => group.payload_id,
      Queue: (group) => group.queue,
      "#Letters": (group) => number(group.count),
      _Actions: (group) => ifKnown(group, bulkButtons(VERBS, only(group))),
    }),
  );
}

export function deadPage({ overview: { queues }, runs: page, count, causes, query, now }) {
  const asked = deadQuery(query);
  const filter = filterIn(asked);
  const title = Object.keys(filter).length > 1 ? "No dead letter matches" : "No dead letters";
  const none = empty(title, "A run that fails for good stays here until you retry or drop it.");
  return [
    h("div.heading", h("h1", "Dead letters"), queuePicker(queues, query.queue)),
    filters("dead", query),
    causes?.length > 0 && byCause(causes, filter),
    h(
      "section.card.letters",
      listHead("dead", asked, count, "dead letter", bulkButtons(VERBS, filter)),
      !page ? loading() : page.runs.length ? page.runs.map((run) => letter(run, now)) : none,
    ),
    pager("dead", query, page?.next),
  ];
}
