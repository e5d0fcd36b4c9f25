// The workers: those that are alive, and those that have fallen silent.

import { h } from "./dom.js";
import { badge, card, empty, href, number, ofAll, plural, table, when } from "./parts.js";

const handles = ({ payload_ids: ids, stuck, broken, paused }) => [
  ids.length
    ? h(
        "span.chips",
        ids.map((id) => h("code", id)),
      )
    : badge("warning", "Nothing"),
  paused && h("div", badge("warning", "Takes no new jobs")),
  Object.entries(broken).map(([id, why]) => h("div", badge("warning", `Has stopped taking ${id}: ${why}`))),
  stuck.length > 0 && h("div", badge("warning", `${plural(stuck.length, "job")} will not stop: ${stuck.join(", ")}`)),
];

const workerTable = (workers, now) =>
  table(workers, (worker) => `${worker.queue} ${worker.id}`, {
    Host: (worker) => h("span.name", { title: worker.id }, worker.host),
    Queue: (worker) => h("a", { href: href("queue", { name: worker.queue }) }, worker.queue),
    "#Process": (worker) => worker.pid,
    "#Slots": (worker) => (worker.slots == null ? "no limit" : number(worker.slots)),
    Handles: handles,
    "#Last seen": (worker) => when(worker.last_seen, now),
  });

export function workersPage({ overview: { queues }, now }) {
  const [live, gone] = [ofAll(queues, "workers"), ofAll(queues, "gone_workers")];
  const none = empty("No worker is alive", "Start one with ", h("code", "tplqueue worker MODULE"), ".");
  return [
    h("div.heading", h("h1", "Workers")),
    card("Live", h("span.quiet", "One that dies stays here for a lease"), live.length ? workerTable(live, now) : none),
    gone.length > 0 &&
      card(
        "Gone",
        badge("warning", "Died or fell silent in the last day, without signing off"),
        workerTable(gone, now),
      ),
  ];
}
