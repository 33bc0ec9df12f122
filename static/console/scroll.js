// A session's page follows new output, unless the reader has scrolled up. A reload keeps the place.
import "./answer.js";
import { fillOpenFolds } from "./folds.js";
import { arrival, recall, remember, whenLeaving } from "./memory.js";
import { unfoldReads } from "./reads.js";

const NEAR_PIXELS = 60;
const thread = document.querySelector(".thread");
const toLatest = document.getElementById("to-latest");
let following = false;
let lastTop = scrollY;
let frame = 0;

const firstAttempt = () => thread?.querySelector('[data-kind="attempt"]');
const belowView = () => thread.getBoundingClientRect().bottom - innerHeight;

function catchUp() {
  frame = 0;
  if (following && belowView() > 0) scrollBy(0, Math.ceil(belowView()));
  lastTop = scrollY;
  toLatest.hidden = following || belowView() < innerHeight / 2;
}

export function follow() {
  following = true;
  if (thread) catchUp();
}

// Runs `change`, and then goes on to the end if the reader was there. If it added earlier steps,
// what was on show stays where it was.
export function keepingPlace(change) {
  const first = firstAttempt();
  // A run of reads may take in earlier ones, and then fold this one away.
  const anchor = thread?.querySelector('[data-kind="attempt"]:not(:has(.folded))') ?? first;
  const top = following ? null : anchor?.getBoundingClientRect().top;
  const result = change();
  if (!following && anchor?.isConnected && first !== firstAttempt()) {
    scrollBy(0, anchor.getBoundingClientRect().top - top);
  }
  if (thread) frame ||= requestAnimationFrame(catchUp);
  return result;
}

function show(card) {
  following = false;
  unfoldReads(card);
  for (let fold = card.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  card.scrollIntoView({ block: "center" });
  card.animate({ outline: ["2px solid #4285f4", "2px solid transparent"] }, 2500);
}

function placeNow() {
  const attempts = [...thread.querySelectorAll('[data-kind="attempt"]')];
  const anchor = attempts.find((attempt) => attempt.getBoundingClientRect().bottom > 0);
  return {
    path: location.pathname,
    folds: [...thread.querySelectorAll("#turns details[open]")].map((fold) => fold.id),
    reads: [...thread.querySelectorAll('.reads[aria-expanded="true"] + *')].map((card) => card.id),
    anchor: anchor && !following && { id: anchor.id, position: anchor.dataset.order },
    top: anchor?.getBoundingClientRect().top,
  };
}

// False if there is no such place any more, or the reader was following the end.
function returnTo({ folds, reads = [], anchor, top }) {
  for (const card of reads.map((id) => document.getElementById(id))) if (card) unfoldReads(card);
  for (const id of folds) document.getElementById(id)?.setAttribute("open", "");
  const attempt = anchor && document.getElementById(anchor.id);
  if (!attempt) return false;
  const scroll = () => {
    scrollBy(0, attempt.getBoundingClientRect().top - top);
    catchUp();
  };
  scroll();
  fillOpenFolds().then(scroll);
  return true;
}

function arrive() {
  const last = recall("place");
  const place = last?.path === location.pathname && arrival === "reload" && last;
  if (place.anchor && !place.isSought && !document.getElementById(place.anchor.id)) {
    remember("place", { ...place, isSought: true });
    history.replaceState(null, "", `?from=${place.anchor.position}`);
    return location.reload();
  }
  whenLeaving(() => remember("place", placeNow()));
  if (place && returnTo(place)) return;

  const linked = !place && document.getElementById(location.hash.slice(1));
  const isNarrow = getComputedStyle(document.querySelector(".pinned")).position !== "sticky";
  const { status } = document.getElementById("verdict").dataset;
  const isOpen = ["queued", "running", "waiting"].includes(status);
  if (linked) show(linked);
  // Where the banner scrolls away, a finished session opens on it.
  else if (isOpen || !isNarrow || belowView() < NEAR_PIXELS) follow();
  else catchUp();
}

if (thread) {
  addEventListener("scroll", () => {
    if (scrollY < lastTop && belowView() > 1) following = false;
    else if (scrollY > lastTop && belowView() < NEAR_PIXELS) following = true;
    lastTop = scrollY;
    toLatest.hidden = following || belowView() < innerHeight / 2;
  });
  toLatest.addEventListener("click", follow);

  document.querySelector("main").addEventListener("click", (event) => {
    // Whoever opens a fold means to read it.
    if (event.target.closest("#turns :is(summary, .reads)")) {
      following = false;
      requestAnimationFrame(() => (following = belowView() < 1));
    }
    const link = event.target.closest("a[href*='#']");
    const card = link && document.getElementById(link.getAttribute("href").split("#")[1]);
    if (card) {
      event.preventDefault();
      show(card);
    }
  });

  history.scrollRestoration = "manual";
  arrive();
}
