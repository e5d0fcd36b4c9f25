// One run: its state, its errors and its graph.

import { runButtons } from "./actions.js";
import { h } from "./dom.js";
import { doing, graph, sizeOf } from "./graph.js";
import { jobButton, jobCard } from "./job-card.js";
import {
  badge,
  card,
  count,
  empty,
  href,
  loading,
  number,
  plural,
  sum,
  table,
  tally,
  traceback,
  when,
} from "./parts.js";
import { laneLink, reason } from "./states.js";

const MOST_ERRORS = 1000; // as many as a client reads of one run

function facts(run, now) {
  const found = {
    Queue: h("a", { href: href("queue", { name: run.queue }) }, run.queue),
    "Payload id": run.payload_id !== run.name && run.payload_id,
    Enqueued: when(run.enqueued_at, now),
    Ended: run.finished_at && when(run.finished_at, now),
    Expires: !run.finished_at && run.expires_at > now && when(run.expires_at, now),
    Lane: run.lane && laneLink(run),
    Group: run.group && h("a", { href: href("runs", { group: run.group }) }, run.group),
    Priority: run.priority,
    Key: run.key,
    Id: h("code", run.id),
  };
  return h(
    "dl.facts",
    Object.entries(found).map(([name, value]) => (value ? h("div", h("dt", name), h("dd", value)) : null)),
  );
}

function errors({ causes: { listed, left_out: leftOut }, state, counts }) {
  const group = ({ cause, final, count: jobs, error, jobs: some }, place) =>
    h(
      "article.letter",
      { "data-key": `${final} ${cause}` },
      h(
        "div.letter-head",
        badge(final ? "failed" : "requeued", `${plural(jobs, "job")} failed${final ? "" : " an attempt"}`),
        state === "failed" && place === 0 && listed.length > 1 && h("span.quiet", "This failed the run"),
      ),
      traceback(error),
      h(
        "ul.failed-jobs",
        some.map((job) => h("li", jobButton(job), job.preview && h("code.quiet", job.preview))),
        jobs > some.length && h("li.quiet", `and ${number(jobs - some.length)} more`),
      ),
    );
  const aside = h(
    "span.quiet",
    counts.failed > MOST_ERRORS && `From a sample of the ${number(counts.failed)} failed jobs. `,
    leftOut > 0 && `${plural(leftOut, "more cause")} not shown.`,
  );
  return listed.length > 0 && card("Errors", aside, listed.map(group));
}

const members = (box, chosen, now) =>
  h(
    "section.card.members",
    { "data-key": "members" },
    h("div.card-head", h("h2", box.payload_id), tally(box.counts)),
    box.jobs.length > 0 &&
      table(box.jobs, (job) => job.id, {
        Job: (job) => jobButton(job, job.id === chosen.id),
        State: (job) => badge(job.status),
        Detail: (job) => doing(job, now),
        "#Attempts ended": (job) => count(job.attempts),
        "#Started": (job) => when(job.started_at, now),
      }),
    box.jobs.length < sizeOf(box) &&
      h("p.foot.quiet", `Showing ${box.jobs.length} of ${number(sizeOf(box))}, failed and running ones first.`),
  );

export function runPage({ run, query, selected, now, room }) {
  if (run === undefined) return loading();
  if (run === null) {
    const search = h("a", { href: href("search", { text: query.id }) }, "Search for it");
    const advice = "The id may be incomplete, or the run was dropped, or has ended and been deleted. ";
    return h("section.card", empty("No stored run has this id", advice, search));
  }
  const jobs = sum(Object.values(run.counts));
  const box =
    run.boxes.find((each) => each.key === selected) ??
    run.boxes.find((each) => each.jobs.some((job) => job.id === run.job.id)) ??
    run.boxes.findLast((each) => each.payload_id === run.job.payload_id) ??
    run.boxes[0];
  const why = run.state !== "failed" && reason(run, now);
  const sampled = `Counts cover all ${number(jobs)} jobs. Arrows and reasons come from ${number(run.listed)} of them.`;
  return [
    h("div.heading", h("h1", run.name), h("span.status", badge(run.state)), runButtons(run, ".primary")),
    facts(run, now),
    why && h("p.card.why", why),
    errors(run),
    jobs > 1 &&
      card(
        "Graph",
        tally(run.counts),
        graph(run.boxes, box, now, room),
        run.listed < jobs && h("p.foot.quiet", sampled),
      ),
    jobCard(run, now),
    (sizeOf(box) > 1 || !box.jobs.length) && members(box, run.job, now),
  ];
}
