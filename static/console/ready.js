// Working through "Ready for review" by keyboard, on the Overview or from one Changes tab to the next.
import { recall, remember } from "./memory.js";

const DECISION = /\/(keep|discard)\/$/;
const round = document.getElementById("round");
const dialog = document.getElementById("dialog");
let deciding;

const currentRow = () => document.activeElement.closest(".row.ready");

function focusRow(row) {
  row?.querySelector(".actions a").focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

// On a Changes tab, j and k go from file to file, so sessions have keys of their own there.
const turnTo = (side) => round?.querySelector(`[rel=${side}]:not([hidden])`)?.click();

function move(step) {
  const rows = [...document.querySelectorAll(".row.ready")];
  focusRow(currentRow() ? rows[rows.indexOf(currentRow()) + step] : rows[0]);
}

// It only opens the preview. Nothing is kept or discarded until that is confirmed.
function preview(action) {
  const button = (round ? document.getElementById("verdict") : currentRow())
    ?.querySelector(`[hx-get$="/${action}/"]`);
  button?.focus({ preventScroll: true });
  button?.click();
}

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  n: () => turnTo("next"),
  p: () => turnTo("prev"),
  r: () => currentRow()?.querySelector(".actions a").click(),
  a: () => preview("keep"),
  d: () => preview("discard"),
};

document.addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (!isPlain || dialog.open || event.target.matches("input, textarea, select")) return;
  if (Object.hasOwn(KEYS, event.key)) KEYS[event.key]();
});

document.addEventListener("click", ({ target }) => {
  const row = target.closest(".row.ready button")?.closest(".row");
  if (row) deciding = { id: row.id, next: (row.nextElementSibling ?? row.previousElementSibling)?.id };
});

document.addEventListener("patched", ({ detail: placed }) => {
  if (placed.includes(dialog) && DECISION.test(dialog.querySelector("form")?.getAttribute("hx-post"))) {
    dialog.querySelector(".primary")?.focus();
  }
  if (!deciding || document.getElementById(deciding.id) || dialog.open) return;
  const isAdrift = document.activeElement === document.body || document.activeElement.closest("dialog");
  if (isAdrift) focusRow(document.getElementById(deciding.next));
  deciding = null;
});

document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  const isDecided = ctx.response.status === 200 && DECISION.test(ctx.sourceElement.getAttribute("hx-post"));
  if (!round || !isDecided || ctx.response.raw.redirected) return;
  const news = new DOMParser().parseFromString(ctx.text, "text/html").body.textContent.trim();
  remember("decided", news);
  round.querySelector("[rel=next]").click();
});

// The page that was decided on has been left, so the next one says what was done.
const decided = recall("decided");
if (decided) {
  remember("decided", null);
  const notice = Object.assign(document.createElement("p"), { className: "notice", textContent: decided });
  notice.dataset.tone = "green";
  const toast = document.getElementById("toast");
  toast.replaceChildren(notice);
  document.dispatchEvent(new CustomEvent("patched", { detail: [toast] }));
}

// Nobody watches the clones, so a hand edit is looked for whenever the reader comes to the list.
let isLooking = false;
async function lookForEdits() {
  const list = document.querySelector("#ready:has(.row)");
  if (!list || isLooking) return;
  isLooking = true;
  await fetch(list.dataset.looks, { redirect: "manual" }).catch(() => null);
  isLooking = false;
}
lookForEdits();
window.addEventListener("focus", lookForEdits);
