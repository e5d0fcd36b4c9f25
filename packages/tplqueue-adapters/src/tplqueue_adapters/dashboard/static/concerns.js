// What needs an operator's attention, each with a link to where it can be seen.

import { h } from "./dom.js";
import { badge, duration, href, plural } from "./parts.js";
import { waitsFor } from "./states.js";

const LATELY = 3600;
const PASSING = ["slot", "limit", "dependency"];

function* ofQueue(queue, schedules, now) {
  const name = `“${queue.name}”`;
  const unfinished = href("runs", { state: "unfinished", queue: queue.name, order: "oldest" });
  const page = href("queue", { name: queue.name });
  const [gone, ...others] = queue.gone_workers.filter((worker) => queue.abandoned || now - worker.last_seen < LATELY);
  const unserved = !queue.workers.length && queue.runs > 0 && plural(queue.runs, "unfinished run");
  if (queue.queue_paused) yield [page, `The queue ${name} is paused, with ${plural(queue.ready, "job")} ready`];
  for (const id of queue.paused_payloads) yield [page, `${id} is paused in the queue ${name}`];
  if (queue.workers.length) {
    for (const [id, jobs] of Object.entries(queue.unhandled)) {
      yield [unfinished, `No worker of ${name} has a handler for ${id}: ${plural(jobs, "job")} held up`];
    }
  } else if (unserved) {
    if (!gone) yield [unfinished, `The queue ${name} has ${unserved} and no worker`];
  } else if (schedules.length) {
    yield [href("schedules"), `The queue ${name} has ${plural(schedules.length, "schedule")} and no worker`];
  }
  if (gone) {
    const who = `The worker ${gone.host}:${gone.pid} of ${name} fell silent ${duration(now - gone.last_seen)} ago`;
    const more = others.length ? `, as did ${plural(others.length, "other")} before it` : "";
    const held = queue.abandoned ? `: ${plural(queue.abandoned, "job")} held up` : "";
    yield [href("workers"), `${who}${more}${held}${unserved ? `. No worker is left for ${unserved}` : ""}`];
  } else if (queue.abandoned) {
    yield [unfinished, `${plural(queue.abandoned, "job")} of ${name}: left by a dead worker, and not yet taken over`];
  }
  for (const { host, pid, stuck, broken } of queue.workers) {
    const who = `The worker ${host}:${pid} of ${name}`;
    if (stuck.length) yield [href("workers"), `${who} has ${plural(stuck.length, "job")} that will not stop`];
    for (const id of Object.keys(broken)) yield [href("workers"), `${who} has stopped taking ${id}`];
  }
  if (queue.dead_letters) {
    yield [href("dead", { queue: queue.name }), `The queue ${name} has ${plural(queue.dead_letters, "dead letter")}`];
  }
}

function* ofLane({ head, behind }, now) {
  if (head.wait && !PASSING.includes(head.wait.obstacle)) {
    const text = `The lane “${head.lane}” has ${plural(behind, "run")} behind one that ${waitsFor(head.wait, now)}`;
    yield [href("run", { id: head.id }), text];
  }
}

function* ofSchedule({ id, error, overdue, last_run: run }) {
  if (error || overdue) yield [href("schedules"), `The schedule “${id}” is ${error ? "failing" : "overdue"}`];
  if (run?.state === "failed") yield [href("run", { id: run.id }), `The last run of the schedule “${id}” failed`];
}

export function concerns({ overview: { queues }, schedules = [], lanes = [], now }) {
  const own = (queue) => schedules.filter((schedule) => schedule.queue === queue.name);
  const found = [
    ...queues.flatMap((queue) => [...ofQueue(queue, own(queue), now)]),
    ...schedules.flatMap((schedule) => [...ofSchedule(schedule)]),
    ...lanes.flatMap((lane) => [...ofLane(lane, now)]),
  ];
  const items = found.map(([link, text]) => h("li", h("a", { href: link }, badge("warning", text))));
  return items.length > 0 && h("ul.concerns", { "aria-label": "Needs attention" }, items);
}
