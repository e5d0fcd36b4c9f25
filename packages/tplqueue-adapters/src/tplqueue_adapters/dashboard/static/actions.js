// Buttons that change something: what they ask first, and what they say afterwards.

import { h, update } from "./dom.js";
import { filterWords } from "./filters.js";
import { badge, capital, given, href, number, plural } from "./parts.js";
import { post } from "./server.js";

const VERBS = {
  retry: {
    done: "Retried",
    hint: "Run again, but for the jobs that succeeded",
    ofAll: "Jobs that succeeded do not run again. The runs go in the order of their enqueues, so lanes keep theirs.",
  },
  drop: {
    done: "Dropped",
    ofOne: "Its jobs and errors are deleted for good.",
    ofAll: "Their jobs and errors are deleted for good.",
  },
  cancel: {
    done: "Asked to cancel",
    ofOne: "Its running jobs are told to stop, and the rest never start. It cannot be retried.",
    ofAll: "Their running jobs are told to stop, and the rest never start. They cannot be retried.",
  },
  wake: {
    done: "Woke",
    hint: "End a delay, a snooze or a wait for a retry now",
    ofAll: "Their delays, snoozes and waits for a retry end now.",
  },
  pause: { done: "Paused", ofOne: "No worker starts its jobs until you resume it. Those that are running go on." },
  resume: { done: "Resumed" },
};

const $ = (id) => document.getElementById(id);
const pending = new Set();
let noticeTimer;

export const isPending = (order) => pending.has(order);
export const closeDialog = () => $("confirm").close();

/** A button carries its whole order, so that it means what it showed however the page changes. */
function button(label, subject, order, kind = "") {
  const text = JSON.stringify({ ...order, subject });
  const attributes = { "data-key": text, "data-order": text, disabled: isPending(text) && "" };
  return h(`button${kind}`, { ...attributes, "aria-label": `${label}: ${subject}`, title: VERBS[order.verb].hint }, label);
}

/** The buttons that a run's state allows. */
export function runButtons(run, kind) {
  const { id, name, queue, key, lane } = run;
  const one = (verb, style) => button(capital(verb), name, { verb, run: { id, queue, key, lane } }, style);
  if (run.gone) return h("span.quiet", "No longer listed");
  return h(
    "div.actions",
    run.state === "failed" && [one("retry", kind), one("drop")],
    ["delay", "snooze"].includes(run.wait?.obstacle) && one("wake"),
    ["waiting", "running"].includes(run.state) && one("cancel"),
  );
}

export const bulkButtons = (verbs, filter) =>
  h(
    "div.actions",
    verbs.map((verb) => button(`${capital(verb)} all`, filterWords(filter).join(", "), { verb, filter })),
  );

export function pauseButton(paused, queue, payload_id) {
  const verb = paused ? "resume" : "pause";
  const subject = `${payload_id ? `${payload_id} in ` : ""}the queue “${queue}”`;
  return button(capital(verb), subject, { verb, target: given({ queue, payload_id }) }, paused ? ".primary" : "");
}

function confirmed(question, details, warning, label) {
  const dialog = $("confirm");
  const no = h("button", { value: "no", autofocus: "" }, "Leave as it is");
  update(dialog, [
    h("h2", { id: "question" }, question),
    h(
      "ul.quiet",
      details.map((detail) => h("li", detail)),
    ),
    h("p", { id: "consequence" }, warning),
    h("form.actions", { method: "dialog" }, no, h("button.danger", { value: "yes" }, label)),
  ]);
  notify();
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }),
  );
}

function notify(notice, seconds) {
  clearTimeout(noticeTimer);
  update($("notice"), notice ? h("p", notice) : []);
  if (seconds) noticeTimer = setTimeout(notify, seconds * 1000);
}

function send(path, query) {
  notify(badge("waiting", "Waiting for the server…"));
  return post(path, query);
}

/** Ask for a count. Give `null` if the reader has gone to another page by then. */
async function counted(path, query) {
  const page = location.hash;
  const answer = await send(path, query);
  return location.hash === page ? answer : null;
}

async function onRun({ verb, subject, run: { id, queue, key, lane } }) {
  let warning = VERBS[verb].ofOne;
  if (verb === "retry" && lane) {
    const earlier = await counted("count/earlier", { id });
    if (!earlier) return;
    if (earlier.count) warning = `It would overtake ${plural(earlier.count, "earlier dead letter")} of its lane.`;
  }
  const details = [`Id: ${id}`, ...filterWords({ queue, key, lane })];
  if (warning && !(await confirmed(`${capital(verb)} ${subject}?`, details, warning, `${capital(verb)} the run`)))
    return;
  await send(`runs/${id}/${verb}`);
  const link = verb !== "drop" && h("a", { href: href("run", { id }) }, "View");
  return [badge("succeeded", `${VERBS[verb].done} ${subject}`), link];
}

async function onAll({ verb, filter }) {
  const matches = await counted("count", filter);
  if (!matches) return;
  if (!matches.count) return badge("waiting", "No run matches any more");
  const noun = filter.state === "failed" ? "dead letter" : "run";
  const label = `${capital(verb)} ${plural(matches.count, noun)}`;
  const details = [...(filter.queue ? [] : ["All queues"]), ...filterWords(filter)];
  if (!(await confirmed(`${label}?`, details, VERBS[verb].ofAll, label))) return;
  const { count } = await send(`all/${verb}`, { ...filter, ...matches });
  const short = count < matches.count && ` of the ${number(matches.count)} that were counted`;
  return badge(short ? "warning" : "succeeded", `${VERBS[verb].done} ${plural(count, noun)}${short || ""}`);
}

async function onQueue({ verb, subject, target }) {
  const warning = VERBS[verb].ofOne;
  if (warning && !(await confirmed(`${capital(verb)} ${subject}?`, [], warning, capital(verb)))) return;
  await send(`queue/${verb}`, target);
  return badge("succeeded", `${VERBS[verb].done} ${subject}`);
}

/** Carry out a button's order. The button is disabled until that is over. */
export async function perform(text, render) {
  const order = JSON.parse(text);
  const pressed = document.activeElement;
  pending.add(text);
  render();
  try {
    notify(await (order.run ? onRun : order.filter ? onAll : onQueue)(order), 8);
  } catch (error) {
    const doubt = error.unsure ? ". It may have been done, or part of it: look before you try again." : "";
    const what = `${order.verb} ${order.filter ? "them all" : order.subject}`;
    notify(badge("failed", `Could not ${what}: ${error.message}${doubt}`), 30);
  }
  pending.delete(text);
  render();
  if (document.activeElement === document.body) pressed.focus({ preventScroll: true }); // disabling it took the focus
}
