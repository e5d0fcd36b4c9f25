// One queue, and the backlogs of its payload ids, lanes, limits and groups.

import { pauseButton } from "./actions.js";
import { concerns } from "./concerns.js";
import { h } from "./dom.js";
import { badge, card, count, empty, href, number, ofAll, runLink, table, when } from "./parts.js";
import { laneLink, verdict } from "./states.js";

const laneCard = (lanes, now) =>
  card(
    "Lanes",
    h("span.quiet", "Where runs have waited longest for their turn"),
    table(lanes, (lane) => lane.head.id, {
      Lane: ({ queue, head }) => h("span.name", laneLink({ queue, lane: head.lane })),
      Queue: (lane) => lane.queue,
      "Run ahead": (lane) => runLink(lane.head),
      "Its state": (lane) => verdict(lane.head, now),
      "#Runs behind": (lane) => number(lane.behind),
      "#Oldest": (lane) => when(lane.since, now),
    }),
  );

const allows = ({ n, per, per_group: perGroup }) =>
  `${number(n)} ${per ? `in ${per} s` : "at once"}${perGroup ? ", for each group" : ""}`;

const limitCard = (limits) =>
  card(
    "Limits",
    null,
    table(limits, ({ limit }) => limit.name, {
      Limit: ({ limit }) => h("span.name", limit.name),
      Allows: ({ limit }) => allows(limit),
      "#Running": ({ limit, running }) => (limit.per ? when(null) : count(running)),
      "#Jobs held back": ({ waiting }) => count(waiting),
    }),
  );

const groupCard = (groups, most) =>
  card(
    "Groups",
    groups.length > most && h("span.quiet", `The ${most} largest. A queue's own page has more`),
    table(groups.slice(0, most), ({ queue, group }) => `${queue} ${group}`, {
      Group: ({ queue, group }) => h("a.name", { href: href("runs", { state: "unfinished", queue, group }) }, group),
      Queue: ({ queue }) => queue,
      "#Jobs ready": ({ ready }) => number(ready),
    }),
  );

/** A card each for the lanes, limits and groups of these queues, if they have any. */
export function backlogs(queues, lanes = [], now, mostGroups = 10) {
  const limits = new Map(); // each is the whole cache's, but what it holds back is counted by queue
  for (const each of ofAll(queues, "limits")) {
    limits.set(each.limit.name, { ...each, waiting: each.waiting + (limits.get(each.limit.name)?.waiting ?? 0) });
  }
  const groups = queues
    .flatMap(({ name, ready_by_group: counts }) =>
      Object.entries(counts).map(([group, ready]) => ({ queue: name, group, ready })),
    )
    .sort((a, b) => b.ready - a.ready);
  return [
    lanes.length > 0 && laneCard(lanes, now),
    limits.size > 0 && limitCard([...limits.values()]),
    groups.length > 0 && groupCard(groups, mostGroups),
  ];
}

function payloadCard(queue) {
  const ready = new Map(Object.entries(queue.ready_by_payload));
  const handled = queue.workers.flatMap((worker) => worker.payload_ids);
  const ids = [...new Set([...ready.keys(), ...handled, ...queue.paused_payloads])].sort();
  const isPaused = (id) => queue.paused_payloads.includes(id);
  const list = table(ids, (id) => id, {
    "Payload id": (id) => [
      h("a.name", { href: href("runs", { queue: queue.name, payload_id: id }) }, id),
      isPaused(id) && [" ", badge("paused")],
    ],
    "#Workers": (id) => handled.filter((each) => each === id).length || badge("warning", "0"),
    "#Jobs ready": (id) => count(ready.get(id)),
    _Actions: (id) => pauseButton(isPaused(id), queue.name, id),
  });
  return card(
    "Payload ids",
    h("a", { href: href("runs", { queue: queue.name }) }, "See all its runs"),
    ids.length > 0 && list,
  );
}

export function queuePage({ overview, lanes: all = [], query, now }) {
  const queue = overview.queues.find(({ name }) => name === query.name);
  if (!queue) return h("section.card", empty("There is no such queue", "It has no run and no worker."));
  const lanes = all.filter((lane) => lane.queue === queue.name);
  return [
    h(
      "div.heading",
      h("h1", "Queue ", h("bdi", queue.name)),
      queue.queue_paused && h("span.status", badge("paused")),
      h("div.actions", pauseButton(queue.queue_paused, queue.name)),
    ),
    concerns({ overview: { queues: [queue] }, lanes, now }),
    payloadCard(queue),
    backlogs([queue], lanes, now, Infinity),
  ];
}
