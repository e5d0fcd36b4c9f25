// The words for a run's state and for what it waits for. The verdicts themselves are the server's.

import { h } from "./dom.js";
import { badge, capital, duration, href } from "./parts.js";

const OBSTACLES = {
  dependency: () => "its dependencies",
  lane: () => "its turn in the lane",
  delay: ({ is_retry: isRetry }) => (isRetry ? "a retry" : "its delay to end"),
  snooze: () => "its snooze to end",
  "unknown field": () => "a worker that knows all its payload's fields",
  worker: () => "a worker: no live one has taken it",
  handler: (wait) => `a worker with a handler for ${wait.payload_id}`,
  pause: () => "a pause to end",
  limit: (wait) => `the limit “${wait.limit}”`,
  slot: () => "a free slot",
};
const NEEDS_SOMEONE = ["unknown field", "worker", "handler", "pause"];
const CANCEL_REASONS = {
  expired: "It expired before it could start",
  replaced: "A newer run replaced it",
  duplicate: "Another run held its key",
};

export const waitsFor = (wait, now) =>
  `waits for ${OBSTACLES[wait.obstacle](wait)}${wait.until > now ? `, in ${duration(wait.until - now)}` : ""}`;

export const laneLink = ({ queue, lane }, text = lane) =>
  h("a", { href: href("runs", { state: "unfinished", queue, lane, order: "oldest" }) }, text);

/** Why a run waits, failed or was cancelled, if there is more to say than its state. */
export function reason({ state, wait, cause, cancel_reason: why, successor }, now) {
  const link = (id, text) => id && [". ", h("a", { href: href("run", { id }) }, text)];
  if (wait) {
    const text = capital(waitsFor(wait, now));
    return [
      NEEDS_SOMEONE.includes(wait.obstacle) ? badge("warning", text) : text,
      link(wait.behind, "See the run ahead"),
    ];
  }
  if (state === "cancelling") return "Its running jobs have been told to stop, and have not yet returned";
  return cause ? h("code", cause) : why && [CANCEL_REASONS[why] ?? why, link(successor, "See that run")];
}

export const verdict = (run, now) => [badge(run.state), h("div.reason", reason(run, now))];
