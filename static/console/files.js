// A changed file fetches its diff once it is open and near the screen, and again when it changes.
import { fill } from "./folds.js";
import { arrival, recall, remember, whenLeaving } from "./memory.js";

const LINE_PIXELS = 20;
const MOST_RESERVED_LINES = 400;
const page = document.querySelector(".review");
const filter = document.getElementById("file-filter");
const near = new Set();
const known = new WeakSet();

export const allFiles = () => [...document.querySelectorAll("details.file")];
const linkTo = (file) => document.querySelector(`#file-list a[href="#${file.id}"]`);

function load(file) {
  if (!file.open) return;
  const whole = file.lastElementChild.dataset.isWhole ? "&whole=1" : "";
  return fill(file, file.dataset.diff + whole);
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) near.delete(target);
      else if (near.add(target)) load(target);
    }
  },
  { rootMargin: "600px 0px" },
);

// Room is kept for each diff, so that the page does not grow under the reader as they arrive.
function survey() {
  for (const file of allFiles().filter((each) => !known.has(each))) {
    known.add(file);
    const lines = Math.min(Number(file.dataset.lines) + 7, MOST_RESERVED_LINES);
    file.lastElementChild.style.setProperty("--reserved", `${lines * LINE_PIXELS}px`);
    watcher.observe(file);
  }
  for (const file of near) file.isConnected ? load(file) : near.delete(file);
}

function narrow() {
  const wanted = filter.value.trim().toLowerCase();
  const all = document.querySelectorAll("[data-path]");
  for (const each of all) each.hidden = !each.dataset.path.toLowerCase().includes(wanted);
  document.getElementById("no-match").hidden = !wanted || [...all].some((each) => !each.hidden);
}

export async function reveal(file) {
  if (file.hidden) {
    filter.value = "";
    narrow();
  }
  file.open = true;
  file.scrollIntoView();
  file.firstElementChild.focus({ preventScroll: true });
  await load(file);
  file.scrollIntoView();
}

// The first file that reaches below the pinned header.
function fileAtTop() {
  const edge = Math.max(document.querySelector(".pinned").getBoundingClientRect().bottom, 0) + 24;
  return allFiles().find((file) => !file.hidden && file.getBoundingClientRect().bottom > edge);
}

function markCurrent() {
  const file = fileAtTop();
  const link = file && linkTo(file);
  if (link?.ariaCurrent) return;
  document.querySelector("#file-list [aria-current]")?.removeAttribute("aria-current");
  if (!link) return;
  link.ariaCurrent = "true";
  const list = link.closest("#file-list");
  const [outer, inner] = [list, link].map((each) => each.getBoundingClientRect());
  list.scrollTop += Math.min(inner.top - outer.top, 0) + Math.max(inner.bottom - outer.bottom, 0);
}

function step(direction) {
  const shown = allFiles().filter((file) => !file.hidden);
  const from = document.activeElement.closest(".file") ?? fileAtTop();
  const next = shown[shown.indexOf(from) + direction];
  if (next) reveal(next);
}

async function arrive() {
  const last = recall("changes");
  const place = arrival !== "navigate" && last?.path === location.pathname && last;
  whenLeaving(() => {
    const file = scrollY > 0 && fileAtTop();
    remember("changes", {
      path: location.pathname,
      filter: filter.value,
      open: allFiles().map((each) => [each.id, each.open]),
      id: file?.id,
      top: file ? file.getBoundingClientRect().top : 0,
    });
  });
  const file = document.getElementById(place ? place.id : location.hash.slice(1));
  if (!place) return file?.matches(".file") && reveal(file);
  filter.value = place.filter;
  narrow();
  for (const [id, isOpen] of place.open) document.getElementById(id)?.toggleAttribute("open", isOpen);
  if (!file) return;
  await load(file);
  scrollBy(0, file.getBoundingClientRect().top - place.top);
}

document.addEventListener("toggle", survey, true);
document.addEventListener("filled", survey);
document.addEventListener("patched", survey);
document.addEventListener("click", ({ target }) => {
  const file = target.closest("[data-whole]")?.closest(".file");
  if (!file) return;
  file.lastElementChild.dataset.isWhole = "true";
  file.firstElementChild.focus({ preventScroll: true });
  load(file);
});
survey();

if (page) {
  history.scrollRestoration = "manual";
  filter.addEventListener("input", narrow);
  addEventListener("scroll", () => requestAnimationFrame(markCurrent));
  document.addEventListener("patched", ({ detail: placed }) => {
    if (!placed.some((each) => page.contains(each))) return;
    narrow();
    markCurrent();
  });
  page.addEventListener("click", (event) => {
    const link = event.target.closest("#file-list a");
    if (link) {
      event.preventDefault();
      history.replaceState(null, "", link.hash);
      reveal(document.getElementById(link.hash.slice(1)));
    }
    if (event.target.closest("#fold-all")) {
      const isAnyOpen = allFiles().some((file) => file.open);
      for (const file of allFiles()) file.open = !isAnyOpen;
    }
  });
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("input, textarea, select, dialog");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  });
  // On a phone the list would push the first diff off the screen.
  if (matchMedia("(max-width: 860px)").matches) document.getElementById("file-index").open = false;
  arrive().then(markCurrent);
}
