// The frame around each page, and what keeps it up to date.

import { closeDialog, isPending, perform } from "./actions.js";
import { h, update, visible } from "./dom.js";
import { addFilters } from "./filters.js";
import { badge, href, loading, number, total } from "./parts.js";
import { arrive, holdRows, revealBox, settle, steadied } from "./place.js";
import { PAGES } from "./routes.js";
import { follow, hasToken, setToken } from "./server.js";

const $ = (id) => document.getElementById(id);
const view = { name: "", query: {}, data: {}, troubles: {}, locked: false };
let following = new AbortController();
let clockOffset = 0;
let nextFrame = 0;

function frame(trouble) {
  const { overview } = view.data;
  const dead = total(overview?.queues ?? [], "dead_letters");
  const current = PAGES.get(view.name).under ?? view.name;
  const links = [...PAGES]
    .filter(([, page]) => page.under === undefined)
    .map(([name, { title }]) =>
      h(
        "a",
        { href: href(name), "aria-current": name === current && "page" },
        title,
        name === "dead" && dead > 0 && h("span.pill", number(dead)),
      ),
    );
  const hint = "Find a run by id, key or lane";
  const box = h("input", { type: "search", name: "text", required: "", placeholder: hint, "aria-label": hint });
  return [
    h("a.brand", { href: href("") }, h("img", { src: "icon.svg", alt: "" }), "tplqueue"),
    !view.locked && h("nav", { "aria-label": "Pages" }, links),
    overview && h("form.search", { role: "search", "data-form": "search" }, box),
    overview && h("span.cache.quiet", { title: overview.cache }, overview.cache),
    overview && (trouble ? badge("warning", "Not live") : h("span.live", "Live")),
  ];
}

const tokenForm = () =>
  h(
    "form.card.unlock",
    { "data-form": "token" },
    h("h1", "This dashboard needs its token"),
    h(
      "label",
      "Token",
      h("input", { type: "password", name: "token", required: "", autocomplete: "current-password" }),
    ),
    hasToken() && h("p", { role: "alert" }, badge("failed", "That token was refused")),
    h("button.primary", "Open"),
  );

function render() {
  const page = PAGES.get(view.name);
  const { data, query, selected } = view;
  const [trouble] = Object.values(view.troubles).filter(Boolean);
  const main = $("page");
  // With no news the clock stands still, or old data would seem to tell of ever longer waits.
  const now = trouble ? data.overview?.now : performance.now() / 1000 + clockOffset;
  const shown = { ...data, runs: steadied(data.runs), query, selected, now, room: main.clientWidth - 42 };
  document.title = `${visible(data.run?.name ?? page.title)} · tplqueue`;
  update($("top"), frame(trouble));
  const advice = `Trying again.${data.overview ? " What you see may be out of date." : ""}`;
  update($("trouble"), trouble && h("p", h("strong", trouble), h("span", advice)));
  main.classList.toggle("stale", Boolean(trouble));
  const body = view.locked ? tokenForm() : data.overview ? page.draw(shown) : !trouble && loading();
  update(main, h("div.page", { "data-key": href(view.name, { id: query.id }) }, body));
  for (const picker of main.querySelectorAll("select")) {
    if (picker !== document.activeElement) picker.value = query.queue ?? "";
  }
  for (const button of main.querySelectorAll("[data-order]")) button.disabled = isPending(button.dataset.order);
  revealBox(main.querySelector(".graph"));
  if (data.overview && page.show.every((topic) => topic in data)) settle();
}

/** Draw once for all the news of a frame. A slow browser that drew each message would fall ever further behind. */
function renderSoon() {
  nextFrame ||= requestAnimationFrame(() => {
    nextFrame = 0;
    render();
  });
}

function connect() {
  following.abort();
  following = new AbortController();
  if (document.hidden) return; // a browser allows only six connections to a server, over all its tabs
  const page = PAGES.get(view.name);
  follow({ ...page.ask?.(view.query), show: page.show.join(" ") }, following.signal, {
    onEvent(name, message) {
      if (name === "overview" && message.data && message.data.now !== view.data.overview?.now) {
        const offset = message.data.now - performance.now() / 1000;
        if (offset > clockOffset || offset < clockOffset - 15) clockOffset = offset; // a message is always a little old
      }
      if ("data" in message) view.data[name] = message.data;
      Object.assign(view.troubles, { server: null, [name]: message.trouble });
      view.locked = false;
      renderSoon();
    },
    onLost(trouble) {
      view.troubles = { server: trouble };
      render();
    },
    onLocked() {
      Object.assign(view, { locked: true, data: {}, troubles: {} });
      render();
      document.querySelector("input").select();
    },
  });
}

function navigate() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const moved = name !== view.name;
  const shared = ({ overview, chart, server }) => ({ overview, chart, server });
  arrive();
  closeDialog();
  Object.assign(view, { data: shared(view.data), troubles: shared(view.troubles), selected: undefined });
  view.name = PAGES.has(name) ? name : "";
  view.query = Object.fromEntries(new URLSearchParams(query));
  render();
  connect();
  if (moved) $("page").focus({ preventScroll: true });
}

/** Choose a box or a job of the run that is shown. That is no new page, so it adds nothing for Back to undo. */
function select({ box, job }) {
  view.selected = box;
  if (job) {
    view.query.job = job;
    history.replaceState(history.state, "", href(view.name, view.query));
    connect();
  }
  render();
  if (!box) $("job").scrollIntoView({ block: "nearest" });
}

const FORMS = {
  token(form) {
    setToken(form.elements.token.value);
    connect();
  },
  search: (form) => (location.hash = href("search", { text: form.elements.text.value })),
  filter: (form) => (location.hash = href(view.name, addFilters(view.query, form))),
};

$("page").addEventListener("click", ({ target, detail }) => {
  const { order, box, job } = target.closest("button")?.dataset ?? {};
  // The second half of a double click could land on the row that has moved up.
  if (order && detail < 2) perform(order, render);
  if (box || job) select({ box, job });
});
$("page").addEventListener("pointermove", ({ target }) => target.closest(".card") && holdRows());
$("page").addEventListener("change", ({ target }) => {
  if (target.matches("select")) location.hash = href(view.name, { ...view.query, queue: target.value, after: null });
});
addEventListener("submit", (event) => {
  const submit = FORMS[event.target.dataset.form];
  if (submit) event.preventDefault();
  submit?.(event.target);
});
addEventListener("hashchange", navigate);
addEventListener("resize", render);
document.addEventListener("visibilitychange", connect);
navigate();
