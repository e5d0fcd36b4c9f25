// Keeps the reader's place while pages and their data change.

const HOLD = 2000;
const scrolls = new Map(); // by history entry
const held = { rows: undefined, until: 0 };
const revealed = new WeakSet();
let entry, wanted;

history.scrollRestoration = "manual"; // the browser would try before the page has its data

/** Note where the last page was left, and where this one was. */
export function arrive() {
  if (wanted === undefined) scrolls.set(entry, scrollY);
  if (!history.state) history.replaceState(Math.random(), "");
  entry = history.state;
  wanted = scrolls.get(entry);
  if (wanted === undefined) scrollTo(0, 0);
  Object.assign(held, { rows: undefined, until: 0 });
}

/** Scroll back to that place, now that the page is whole. */
export function settle() {
  if (wanted !== undefined) scrollTo(0, wanted);
  wanted = undefined;
}

export const holdRows = () => (held.until = performance.now() + HOLD);

/** While the pointer aims at a list, its rows keep their places. One that has left it is marked as `gone`. */
export function steadied(page) {
  if (!page) return page;
  if (!held.rows?.length || performance.now() > held.until) held.rows = page.runs;
  const latest = new Map(page.runs.map((run) => [run.id, run]));
  return { ...page, runs: held.rows.map((run) => latest.get(run.id) ?? { ...run, gone: true }) };
}

/** Scroll a new graph to its selected box. */
export function revealBox(graph) {
  if (!graph || revealed.has(graph)) return;
  revealed.add(graph);
  const box = graph.querySelector("[aria-pressed=true]");
  const centred = (start, size, room) => start + (size - room) / 2;
  graph.scrollTo(
    centred(box.offsetLeft, box.offsetWidth, graph.clientWidth),
    centred(box.offsetTop, box.offsetHeight, graph.clientHeight),
  );
}
