// The words, numbers and small parts that pages share.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString("en-US");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const total = (queues, field) => sum(queues.map((queue) => queue[field]));
export const ofAll = (queues, field) =>
  queues.flatMap((queue) => queue[field].map((item) => ({ ...item, queue: queue.name })));
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

export function duration(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  const pair = (large, unit, small, part) =>
    `${number(Math.floor(large))} ${unit}` + (small >= 1 ? ` ${Math.floor(small)} ${part}` : "");
  if (s < 60) return `${s} s`;
  if (s < 3600) return pair(s / 60, "min", s < 600 ? s % 60 : 0, "s");
  if (s < 86400) return pair(s / 3600, "h", (s % 3600) / 60, "min");
  return pair(s / 86400, "d", (s % 86400) / 3600, "h");
}

export function took(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  return seconds < 10 ? `${seconds.toFixed(1)} s` : duration(seconds);
}

/** A time as its distance from `now`, which is the cache's, since the browser's clock may be wrong. */
export function when(at, now) {
  if (at == null) return h("span.quiet", "–");
  const date = new Date(at * 1000);
  const text = Math.abs(at - now) < 1 ? "now" : at > now ? `in ${duration(at - now)}` : `${duration(now - at)} ago`;
  return h("time", { datetime: date.toISOString(), title: date.toString() }, text);
}

// Each state has a shape and a word as well as a colour.
const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
const STATES = {
  succeeded: ["Succeeded", "M3 8.5l3.5 3.5L13 4.5"],
  failed: ["Failed", "M4 4l8 8M12 4l-8 8"],
  skipped: ["Skipped", "M3 4l4 4-4 4M9 4l4 4-4 4"],
  cancelled: ["Cancelled", `${RING}M4 12l8-8`],
  cancelling: ["Cancelling", `${RING}M4 12l8-8`],
  paused: ["Paused", "M5.5 3.5v9M10.5 3.5v9"],
  running: ["Running", "M5 3.5v9L12.5 8z"],
  requeued: ["Will retry", "M13 8a5 5 0 1 1-1.7-3.8M12 1.5v3.2H8.8"],
  snoozed: ["Snoozed", "M4 4h8l-8 8h8"],
  waiting: ["Waiting", `${RING}M8 5v3.3l2 1.2`],
  warning: ["", "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1"],
};

export const stateOf = (status) => (status === "stored" ? "waiting" : status);
export const stateName = (status) => STATES[stateOf(status)][0];

export function badge(status, text = stateName(status)) {
  const state = stateOf(status);
  const icon = h("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: STATES[state][1] }));
  return h(`span.badge.${state}`, icon, h("span", text));
}

const inOrder = (counts) =>
  Object.keys(STATES).flatMap((state) =>
    Object.entries(counts).filter(([status, n]) => n && stateOf(status) === state),
  );

export const tally = (counts) =>
  h(
    "span.tally",
    inOrder(counts).map(([status, n]) => badge(status, `${number(n)} ${stateName(status).toLowerCase()}`)),
  );

export const bar = (counts) =>
  h(
    "span.bar",
    inOrder(counts).map(([status, n]) => h(`span.${stateOf(status)}`, { style: `flex-grow: ${n}` })),
  );

export const count = (value) => (value ? number(value) : h("span.quiet", "0"));

export function href(page, query = {}) {
  const text = String(new URLSearchParams(given(query)));
  return `#/${page}${text && "?"}${text}`;
}

export const runLink = (run) => h("a.name", { href: href("run", { id: run.id }) }, run.name);

export const loading = () => h("div.empty.quiet", "Loading…");
export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

/** `columns` maps a heading to its cell. A heading that starts with "#" is for numbers, and one with "_" is hidden. */
export function table(rows, key, columns) {
  const entries = Object.entries(columns).map(([heading, cell]) => ({
    kind: { "#": ".number", _: ".end" }[heading[0]] ?? "",
    label: heading.replace(/^[#_]/, ""),
    cell,
  }));
  const cells = (row) =>
    entries.map(({ kind, label, cell }) => h(`td${kind}`, { "data-label": label }, h("div", cell(row))));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        entries.map(({ kind, label }) => h(`th${kind}`, { scope: "col" }, h("span", label))),
      ),
    ),
    h(
      "tbody",
      rows.map((row) => h(row.gone ? "tr.gone" : "tr", { "data-key": key(row) }, cells(row))),
    ),
  );
}

export function traceback(error) {
  const text = h("pre", { tabindex: 0 }, error.traceback || "No traceback was stored.");
  return h("details.traceback", h("summary", h("code", error.summary)), text);
}

export const card = (title, aside, ...body) =>
  h("section.card", { "data-key": title }, h("div.card-head", h("h2", title), aside), body);
