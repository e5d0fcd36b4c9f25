// One job of a run: what went in, what came out, and each attempt.

import { h } from "./dom.js";
import { doing } from "./graph.js";
import { badge, plural, took, traceback, when } from "./parts.js";

const OUTCOMES = {
  stopped: ["cancelled", "Stopped"],
  lost: ["warning", "Lost: its worker died or fell silent"],
};

const numbered = (job) => [h("bdi", job.name), job.number > 0 && h("span.quiet", ` #${job.number}`)];

export const jobButton = (job, chosen = false) =>
  job.number == null
    ? h("span.name", job.name)
    : h("button.link.name", { "data-job": job.number, "aria-pressed": String(chosen) }, numbered(job));

function data({ id, job }) {
  if (!job.data) {
    return h(
      "p.letter.data.quiet",
      h(
        "span",
        ["Payloads and results are hidden. To see them here, start the dashboard with ", h("code", "--show-data")],
        [", or mount it with ", h("code", "show_data=True"), ". In a terminal: "],
        h("code", `tplqueue show ${id} --data`),
      ),
    );
  }
  const part = (title, text) => text != null && h("div", h("h3", title), h("pre", { tabindex: 0 }, text));
  return h("div.letter.data", part("Payload", job.data.payload), part("Result", job.data.result));
}

function attempt(each, now) {
  const { started_at: start, finished_at: end } = each;
  return h(
    "article.letter.attempt",
    { "data-key": `${each.attempt} ${start}` },
    h(
      "div.identity",
      h("h3", `Attempt ${each.attempt}`),
      badge(...(OUTCOMES[each.outcome] ?? [each.outcome])),
      start > 0 && h("span.quiet", "started ", when(start, now)),
      end && h("span.quiet", "ended ", when(end, now), start > 0 && `, after ${took(end - start)}`),
      each.worker && h("span.quiet", { title: each.worker }, "on ", h("bdi", each.process ?? each.worker)),
      each.error_class && h("code.quiet", each.error_class),
    ),
    each.error && traceback({ summary: each.error, traceback: each.traceback }),
  );
}

export function jobCard(run, now) {
  const { job } = run;
  const [first, ...rest] = (job.history?.attempts ?? []).map((each) => attempt(each, now));
  const gap = job.history?.left_out;
  return h(
    "section.card",
    { id: "job", "data-key": "job" },
    h(
      "div.card-head",
      h("h2", "Job ", numbered(job)),
      h("span.tally", h("span.quiet", doing(job, now)), badge(job.status)),
    ),
    data(run),
    first ?? h("p.letter.quiet", "No attempt is on record."),
    gap > 0 && h("p.letter.quiet", `${plural(gap, "attempt")} in between: no longer kept.`),
    rest,
  );
}
