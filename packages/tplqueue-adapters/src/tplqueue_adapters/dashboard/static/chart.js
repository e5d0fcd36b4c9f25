// Runs that ended lately. Failures have a scale of their own, or a few would vanish beside many successes.

import { h } from "./dom.js";
import { badge, card, number, plural, sum } from "./parts.js";

// Made once: `toLocaleTimeString` would build a formatter for every bar, which takes far longer than drawing it.
const [toMinute, toSecond] = [undefined, "2-digit"].map((second) => {
  const clock = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", second, hourCycle: "h23" });
  return (at) => clock.format(at * 1000);
});

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 1.5, 2, 3, 4, 5, 6, 8, 10].map((factor) => Math.ceil(factor * unit)).find((top) => top >= value);
}

function plot(data, state) {
  const values = data[state];
  const top = roundUp(Math.max(...values));
  const columns = values.map((value, place) => {
    const doubtful = data.doubtful[place];
    const title = `${toSecond(data.start + place * data.step)}: ${doubtful ? "at least " : ""}${number(value)} ${state}`;
    return h(
      doubtful ? "div.doubtful" : "div",
      { title },
      value > 0 && h("div", { style: `height: ${(100 * value) / top}%` }),
    );
  });
  const label = `${plural(sum(values), "run")} ${state}, at most ${number(Math.max(...values))} in ${data.step} seconds`;
  return h(
    `div.plot.${state}`,
    h("div.plot-title", badge(state), h("strong", number(sum(values)))),
    h("div.scale", { "aria-hidden": "true" }, h("span", number(top)), h("span", "0")),
    h("div.columns", { role: "img", "aria-label": label }, columns),
  );
}

export function chart(data) {
  if (!data) return card("Runs ended", null, h("div.chart.pending.quiet", "Counting…"));
  const span = data.step * data.doubtful.length;
  const ticks = [];
  for (let at = Math.ceil(data.start / 180) * 180; at < data.start + span - 20; at += 180) {
    ticks.push(h("span", { style: `left: ${(100 * (at - data.start)) / span}%` }, toMinute(at)));
  }
  return card(
    "Runs ended",
    h("span.quiet", `Last ${span / 60} minutes, ${data.step} seconds a bar`),
    h(
      "div.chart",
      plot(data, "succeeded"),
      plot(data, "failed"),
      h("div.ticks", { "aria-hidden": "true" }, ticks),
      data.doubtful.includes(true) &&
        h("p.key.quiet", h("span.doubtful"), "May be too low: the dashboard was not watching, or could not keep up."),
    ),
  );
}
