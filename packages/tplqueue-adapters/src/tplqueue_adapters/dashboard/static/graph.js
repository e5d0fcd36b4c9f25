// A run as boxes and arrows. Work flows towards the root: rightwards, or downwards where that fits better.
// On a phone the boxes stand in one column, with the arrows beside it.

import { h } from "./dom.js";
import { badge, bar, capital, duration, number, stateName, stateOf, sum, took } from "./parts.js";
import { waitsFor } from "./states.js";

const HEIGHT = 78;
const GAP = 14;
const STRIDE = 44;
const NARROWEST = 176;
const WIDEST = 230;
const PHONE = 480;
const LOUDEST_FIRST = ["failed", "running", "requeued", "snoozed", "stored", "cancelled", "skipped", "succeeded"];

export const sizeOf = (box) => sum(Object.values(box.counts));
const statusOf = (box) => LOUDEST_FIRST.find((status) => box.counts[status]);

/** One line on what a job is doing, or what it waits for. */
export function doing(job, now) {
  if (job.wait?.obstacle === "dependency" && job.status === "running") return "Waits for the jobs it returned";
  if (job.wait) return capital(waitsFor(job.wait, now));
  if (job.status === "running") {
    const { done, total } = job.progress ?? {};
    const progress = done == null ? "" : `${number(done)}${total ? ` of ${number(total)}` : " done"}, `;
    return `${progress}${progress ? "for" : "For"} ${duration(now - job.started_at)}`;
  }
  if (job.status === "skipped") return "A dependency did not succeed";
  return job.started_at && job.finished_at ? `Took ${took(job.finished_at - job.started_at)}` : "";
}

function content(box, now) {
  const [job] = box.jobs;
  const status = statusOf(box);
  if (job && sizeOf(box) === 1) {
    const line = doing(job, now);
    const { done, total } = (job.status === "running" && job.progress) || {};
    return [
      h("strong", { title: job.name }, job.name),
      badge(job.status),
      h("small", { title: line }, line),
      total > 0 && bar({ running: done / total, stored: Math.max(0, 1 - done / total) }),
    ];
  }
  const done = `${number(box.counts.succeeded ?? 0)} of ${number(sizeOf(box))} succeeded`;
  const line = status === "stored" && box.wait ? capital(waitsFor(box.wait, now)) : done;
  return [
    h("strong", { title: box.payload_id }, h("span.times", `${number(sizeOf(box))} × `), box.payload_id),
    badge(status, `${number(box.counts[status])} ${stateName(status).toLowerCase()}`),
    h("small", { title: line }, line),
    bar(box.counts),
  ];
}

/** Sort boxes into layers, the root's last. Each box goes near those that need it, so that few arrows cross. */
function layersOf(boxes) {
  const layers = [];
  for (const box of boxes) (layers[box.rank] ??= []).push(box);
  const pulls = new Map(boxes.map((box) => [box.key, []]));
  const pull = (box) => sum(pulls.get(box.key)) / (pulls.get(box.key).length || 1);
  return layers
    .filter(Boolean)
    .map((layer) => {
      layer.sort((a, b) => pull(a) - pull(b));
      layer.forEach((box, place) => box.inputs.forEach((key) => pulls.get(key).push(place - layer.length / 2)));
      return layer;
    })
    .reverse();
}

// A layout gives the canvas's size, the boxes' width, each box's corner, and the path of each arrow.

function inColumn(layers, room) {
  const rows = new Map(layers.flat().map((box, row) => [box.key, row]));
  const corner = (key) => [STRIDE, rows.get(key) * (HEIGHT + GAP)];
  function arrow(from, to) {
    const [a, b] = [corner(from)[1] + HEIGHT * 0.7, corner(to)[1] + HEIGHT * 0.3];
    const x = Math.max(2, STRIDE - 8 - 8 * (rows.get(to) - rows.get(from)));
    const end = STRIDE - 1;
    return `M${STRIDE},${a}H${x + 8}q-8,0 -8,8V${b - 8}q0,8 8,8H${end}m-5,-4l5,4l-5,4`;
  }
  return { size: [room, rows.size * (HEIGHT + GAP) - GAP], width: room - STRIDE, corner, arrow };
}

function inLayers(layers, room) {
  const broadest = Math.max(...layers.map((layer) => layer.length));
  const across = (room + STRIDE) / layers.length - STRIDE;
  const upright = (room + GAP) / broadest - GAP;
  const down = across < NARROWEST && upright > across;
  const width = Math.floor(Math.min(WIDEST, Math.max(NARROWEST, down ? upright : across)));
  const [long, broad] = down ? [HEIGHT, width] : [width, HEIGHT];
  const stride = down ? STRIDE * 0.7 : STRIDE;
  const point = (along, aside) => (down ? [aside, along] : [along, aside]);

  const places = new Map();
  layers.forEach((layer, depth) =>
    layer.forEach((box, place) => {
      places.set(box.key, [depth * (long + stride), (place + (broadest - layer.length) / 2) * (broad + GAP), depth]);
    }),
  );

  function arrow(from, to) {
    const [[a, aSide, aDepth], [b, bSide, bDepth]] = [places.get(from), places.get(to)];
    let [along, aside] = [a + long, aSide + broad / 2];
    let path = `M${point(along, aside)}`;
    const bend = (next) => {
      path += `C${point(along + stride / 2, aside)} ${point(along + stride / 2, next)} ${point(along + stride - 5, next)}`;
      [along, aside] = [along + stride, next];
    };
    for (const layer of layers.slice(aDepth + 1, bDepth)) {
      // Through the nearest gap, or it would seem to join the box that it passes behind.
      const gaps = layer.flatMap((box) => [-GAP / 2, broad + GAP / 2].map((edge) => places.get(box.key)[1] + edge));
      bend(gaps.sort((x, y) => Math.abs(x - aside) - Math.abs(y - aside))[0]);
      path += `L${point((along += long), aside)}`;
    }
    bend(bSide + broad / 2);
    return `${path}L${point(b - 1, aside)}M${point(b - 6, aside - 4)}L${point(b - 1, aside)}L${point(b - 6, aside + 4)}`;
  }

  const size = point(layers.length * (long + stride) - stride, broadest * (broad + GAP) - GAP);
  return { size, width, corner: (key) => point(...places.get(key)), arrow };
}

export function graph(boxes, selected, now, room) {
  const layers = layersOf(boxes);
  const { size, width, corner, arrow } = (room < PHONE ? inColumn : inLayers)(layers, room);
  const buttons = layers.flat().map((box) => {
    const [left, top] = corner(box.key);
    const style = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${HEIGHT}px`;
    const names = { "data-key": box.key, "data-box": box.key, "data-job": box.jobs[0]?.number };
    const attributes = { ...names, "aria-pressed": String(box === selected), style };
    return h(`button.box.${stateOf(statusOf(box))}${sizeOf(box) > 1 ? ".group" : ""}`, attributes, content(box, now));
  });
  const ends = boxes.flatMap((box) => box.inputs.map((key) => [key, box.key]));
  const near = ends.filter((pair) => pair.includes(selected.key));
  const path = (selector, pairs) => h(selector, { d: pairs.map((pair) => arrow(...pair)).join("") });
  const arrows = h("svg.arrows", { "aria-hidden": "true" }, path("path", ends), path("path.near", near));
  return h("div.graph", h("div.canvas", { style: `width: ${size[0]}px; height: ${size[1]}px` }, arrows, buttons));
}
