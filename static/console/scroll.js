// A session's page follows new output, unless the reader has scrolled up.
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
  const top = following ? null : first?.getBoundingClientRect().top;
  const result = change();
  if (!following && first?.isConnected && first !== firstAttempt()) {
    scrollBy(0, first.getBoundingClientRect().top - top);
  }
  if (thread) frame ||= requestAnimationFrame(catchUp);
  return result;
}

function show(card) {
  following = false;
  for (let fold = card.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  card.scrollIntoView({ block: "center" });
  card.animate({ outline: ["2px solid #4285f4", "2px solid transparent"] }, 2500);
}

if (thread) {
  addEventListener("scroll", () => {
    if (scrollY < lastTop && belowView() > 1) following = false;
    else if (scrollY > lastTop && belowView() < NEAR_PIXELS) following = true;
    lastTop = scrollY;
    toLatest.hidden = following || belowView() < innerHeight / 2;
  });
  toLatest.addEventListener("click", follow);

  thread.addEventListener("click", (event) => {
    // Whoever opens a fold means to read it.
    if (event.target.closest("#turns summary")) {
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

  const linked = document.getElementById(location.hash.slice(1));
  const isNarrow = getComputedStyle(document.querySelector(".summary")).position !== "sticky";
  const { status } = document.getElementById("verdict").dataset;
  const isOpen = ["queued", "running", "waiting"].includes(status);
  history.scrollRestoration = "manual";
  if (linked) show(linked);
  // Where the verdict scrolls away, a finished session opens on it.
  else if (isOpen || !isNarrow || belowView() < NEAR_PIXELS) follow();
  else catchUp();
}
