// Which runs a list shows, in which order, and which page of them. All of it is in the address.

import { h } from "./dom.js";
import { given, href, plural } from "./parts.js";

const TEXTS = { payload_id: "Payload id", name: "Name", key: "Key", lane: "Lane", group: "Group" };
const TIMES = { since: "Enqueued since", until: "Enqueued before" };
const CHIPS = { ...TEXTS, cause: "Cause", ...TIMES };
const FIELDS = { state: "State", queue: "Queue", ...CHIPS };

const words = (name, value) => `${FIELDS[name]}: ${name in TIMES ? new Date(value * 1000).toLocaleString() : value}`;

export const filterIn = (query) => given(Object.fromEntries(Object.keys(FIELDS).map((name) => [name, query[name]])));
export const filterWords = (query) => Object.entries(filterIn(query)).map(([name, value]) => words(name, value));

/** Return the query with what was typed into the form, and empty that. */
export function addFilters(query, form) {
  const typed = Object.entries(given(Object.fromEntries(new FormData(form))));
  const added = typed.map(([name, value]) => [name, name in TIMES ? new Date(value) / 1000 : value.trim()]);
  form.reset();
  form.closest("details").open = false;
  return { ...query, ...Object.fromEntries(added), after: null };
}

export function queuePicker(queues, chosen = "") {
  const names = [...new Set(["", ...queues.map((queue) => queue.name), chosen])];
  const options = names.map((name) =>
    h("option", { "data-key": name, value: name, selected: name === chosen && "" }, name || "All queues"),
  );
  return h("select", { "aria-label": "Queue" }, options);
}

/** A form to add filters, and a link that removes each of those in force. */
export function filters(page, query) {
  const inputs = Object.entries({ ...TEXTS, ...TIMES }).map(([name, label]) =>
    h("label", label, h("input", { name, type: name in TIMES ? "datetime-local" : "text" })),
  );
  const chips = Object.keys(CHIPS)
    .filter((name) => query[name])
    .map((name) =>
      h(
        "a.chip",
        { href: href(page, { ...query, [name]: null, after: null }), title: "Remove this filter" },
        h("span", words(name, query[name])),
        "×",
      ),
    );
  const form = h("form.card", { "data-form": "filter" }, inputs, h("button.primary", "Apply"));
  return h("div.filters", chips, h("details", h("summary", "Add a filter"), form));
}

/** The head of a list: how many match, their order, and what can be done to them all. */
export function listHead(page, query, count, noun, buttons) {
  const [order, other] = query.order === "oldest" ? ["Oldest", "newest"] : ["Newest", "oldest"];
  const reversed = href(page, { ...query, order: other, after: null });
  return h(
    "div.card-head",
    h("h2", count === undefined ? "Counting…" : plural(count, noun)),
    h("span.order.quiet", `${order} first. `, h("a", { href: reversed }, `Show ${other} first`)),
    count > 0 && buttons,
  );
}

export const pager = (page, query, next) =>
  h(
    "nav.pager",
    { "aria-label": "More runs" },
    query.after && h("a", { href: href(page, { ...query, after: null }) }, "First page"),
    next && h("a", { href: href(page, { ...query, after: next }) }, "Next page"),
  );
