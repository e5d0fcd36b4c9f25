// The overview. A page is a function of what the server last sent.

import { pauseButton } from "./actions.js";
import { chart } from "./chart.js";
import { concerns } from "./concerns.js";
import { h } from "./dom.js";
import { badge, card, count, duration, empty, href, number, ofAll, plural, sum, table, total, when } from "./parts.js";
import { backlogs } from "./queue-page.js";

const tile = (label, value, note, link, kind = "") =>
  h(`a.tile${kind}`, { href: link }, h("span", label), h("strong", number(value)), h("small", note));

// A job that is ready or waiting may belong to a run that is running.
const unfinished = (queue) => href("runs", { state: "unfinished", queue, order: "oldest" });

function tiles(queues, now) {
  const workers = ofAll(queues, "workers");
  const slots = sum(workers.map((worker) => worker.slots ?? Infinity));
  const crew = plural(workers.length, "worker") + (slots < Infinity ? `, ${plural(slots, "slot")}` : "");
  const [dead, abandoned] = [total(queues, "dead_letters"), total(queues, "abandoned")];
  const oldest = Math.min(...queues.map((queue) => queue.oldest_ready ?? Infinity));
  const backlog = oldest < Infinity ? `oldest: ${duration(now - oldest)}` : abandoned ? "none" : "no backlog";
  const waits = abandoned ? `${number(abandoned)} left by a dead worker` : "for a dependency, lane or delay";
  return h(
    "div.tiles",
    tile("Jobs running", total(queues, "running"), crew, href("runs", { state: "running" })),
    tile("Jobs ready", total(queues, "ready"), backlog, unfinished()),
    tile("Jobs waiting", total(queues, "waiting"), waits, unfinished()),
    tile("Dead letters", dead, dead ? "to retry or drop" : "nothing to do", href("dead"), dead ? ".alarm" : ""),
  );
}

function queueTable(queues, now) {
  const link = (value, to) => (value ? h("a", { href: to }, number(value)) : count(0));
  const inState = (state) => (queue) => link(queue[state], href("runs", { state, queue: queue.name }));
  return table(queues, (queue) => queue.name, {
    Queue: (queue) => [
      h("a.name", { href: href("queue", { name: queue.name }) }, queue.name),
      queue.queue_paused && [" ", badge("paused")],
    ],
    "#Workers": (queue) => (queue.runs && !queue.workers.length ? badge("warning", "0") : count(queue.workers.length)),
    "#Running": inState("running"),
    "#Ready": (queue) => link(queue.ready, unfinished(queue.name)),
    "#Waiting": (queue) => link(queue.waiting, unfinished(queue.name)),
    "#Oldest ready": (queue) => (queue.oldest_ready ? duration(now - queue.oldest_ready) : when(null)),
    "#Succeeded": inState("succeeded"),
    "#Failed": (queue) => count(queue.failed),
    "#Skipped": (queue) => count(queue.skipped),
    "#Cancelled": (queue) => count(queue.cancelled),
    "#Dead letters": (queue) => link(queue.dead_letters, href("dead", { queue: queue.name })),
    _Actions: (queue) => pauseButton(queue.queue_paused, queue.name),
  });
}

export function overviewPage(shown) {
  const { overview, lanes, now } = shown;
  const title = h("h1.unseen", "Overview");
  if (!overview.queues.length) {
    const advice = [
      "A queue appears once it has a run or a worker. Start one with ",
      h("code", "tplqueue worker MODULE"),
    ];
    return [title, h("section.card", empty("This cache is empty", advice, "."))];
  }
  const note = h("span.quiet", "Counts of jobs, not runs. Those that have ended count for as long as they are kept");
  return [
    title,
    concerns(shown),
    tiles(overview.queues, now),
    card("Queues", note, queueTable(overview.queues, now)),
    backlogs(overview.queues, lanes, now),
    chart(shown.chart),
  ];
}
