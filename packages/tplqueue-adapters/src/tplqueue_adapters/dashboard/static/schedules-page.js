// The schedules, each with what became of its last occasion and of its last run.

import { h } from "./dom.js";
import { badge, count, duration, empty, href, loading, table, when } from "./parts.js";
import { verdict } from "./states.js";

const OUTCOMES = {
  reset: ["waiting", "Reset"],
  previous_run_in_flight: ["skipped", "Skipped: its last run was unfinished"],
  refused_at_capacity: ["warning", "The queue is full"],
  failed: ["failed", "Could not make its run"],
};

function clockTime(at, zone) {
  const inZone = (timeZone) =>
    `${new Date(at * 1000).toLocaleString("en-GB", { timeZone, dateStyle: "medium", timeStyle: "medium" })} ${timeZone}`;
  try {
    return inZone(zone || "UTC");
  } catch {
    return inZone("UTC"); // the browser does not know the zone
  }
}

const next = ({ next_occasion: at, overdue, zone }, now) => [
  overdue ? badge("warning", `${duration(overdue)} overdue`) : when(at, now),
  at && h("div.reason", clockTime(at, zone)),
];

const lastOccasion = ({ last_occasion: at, last_outcome: outcome, error }, now) => [
  when(at, now),
  outcome in OUTCOMES && h("div", badge(...OUTCOMES[outcome])),
  error && h("code.reason", error),
];

function lastRun({ last_run_id: id, last_run: run }, now) {
  if (!run) return h("span.quiet", id ? "No longer stored" : "Not run yet");
  return [h("a", { href: href("run", { id }) }, "Enqueued ", when(run.enqueued_at, now)), h("div", verdict(run, now))];
}

export function schedulesPage({ overview: { queues }, schedules, now }) {
  const isUnmanned = (name) => queues.some((queue) => queue.name === name && !queue.workers.length);
  const list = () =>
    table(schedules, (schedule) => `${schedule.queue} ${schedule.id}`, {
      Schedule: (schedule) => h("span.name", schedule.id),
      Queue: ({ queue }) => [queue, isUnmanned(queue) && h("div", badge("warning", "No worker"))],
      When: (schedule) => [h("code", schedule.expression), h("div.reason", schedule.zone)],
      Next: (schedule) => next(schedule, now),
      "Last occasion": (schedule) => lastOccasion(schedule, now),
      "Last run": (schedule) => lastRun(schedule, now),
      "#Skipped": (schedule) => [count(schedule.skipped), schedule.skipped_capped && "+"],
    });
  const none = empty("No schedules", "A schedule appears once a worker has loaded the module that declares it.");
  return [
    h("div.heading", h("h1", "Schedules")),
    h("section.card", !schedules ? loading() : schedules.length ? list() : none),
  ];
}
