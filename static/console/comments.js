// Comments on a diff's lines. They are drafts in this tab until they are sent, as one follow-up.
import { allFiles, reveal } from "./files.js";
import { recall, remember } from "./memory.js";

const form = document.getElementById("comments");
const here = location.pathname;
// Each is { path, side, line, quote, text }, and has a box once its file's diff has loaded.
let drafts = recall("comments")?.[here] ?? [];
const boxes = new Map();
let sending = [];

const written = () => drafts.filter((draft) => draft.text.trim());
const fileOf = ({ path }) => allFiles().find((file) => file.dataset.path === path);
const quoteOf = (row) => row.querySelector("code").textContent;
const clone = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

// The agent may have moved the line since. A comment follows its text, to the nearest such line.
function rowOf(draft, file) {
  const distance = (row) => Math.abs(row.dataset.line - draft.line);
  return [...file.querySelectorAll(`.line[data-side="${draft.side}"]`)]
    .filter((row) => quoteOf(row) === draft.quote)
    .sort((a, b) => distance(a) - distance(b))[0];
}

function boxFor(draft) {
  if (boxes.has(draft)) return boxes.get(draft);
  const box = clone("comment-box");
  const field = box.querySelector("textarea");
  field.value = draft.text;
  field.addEventListener("input", () => {
    draft.text = field.value;
    tell();
  });
  field.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    box.previousElementSibling?.querySelector(".gutter")?.focus();
    if (!draft.text.trim()) drop([draft]);
  });
  box.querySelector("[data-removes]").addEventListener("click", () => {
    box.previousElementSibling?.querySelector(".gutter")?.focus();
    drop([draft]);
  });
  box.querySelector("q").textContent = draft.quote;
  boxes.set(draft, box);
  return box;
}

function place(draft) {
  const file = fileOf(draft);
  const body = file?.lastElementChild;
  if (body && !body.querySelector(".line, .aside")) return; // Its diff has not loaded.
  const [box, row] = [boxFor(draft), file && rowOf(draft, file)];
  if (row) draft.line = Number(row.dataset.line);
  draft.outdated = !row;
  const where = `${draft.side === "old" ? "removed " : ""}line ${draft.line}`;
  box.querySelector("textarea").ariaLabel = `Comment on ${where} of ${draft.path}`;
  box.querySelector(".outdated").hidden = Boolean(row);
  box.querySelector(".outdated code").textContent = `${draft.path}, ${where}`;
  const holder = body ?? document.getElementById("strays");
  if (row && box.previousElementSibling !== row) row.after(box);
  else if (!row && box.parentElement !== holder) holder.prepend(box);
}

function drop(some) {
  for (const draft of some) {
    boxes.get(draft)?.remove();
    boxes.delete(draft);
  }
  drafts = drafts.filter((draft) => !some.includes(draft));
  tell();
}

function tell() {
  const count = written().length;
  const tally = document.getElementById("comment-count");
  tally.hidden = !count;
  tally.lastElementChild.textContent = `${count} comment${count === 1 ? "" : "s"}`;
  remember("comments", { ...recall("comments"), [here]: count ? written() : undefined });
}

function begin(row) {
  const { path } = row.closest(".file").dataset;
  const [side, line] = [row.dataset.side, Number(row.dataset.line)];
  const isHere = (d) => d.path === path && d.side === side && d.line === line && !d.outdated;
  drop(drafts.filter((draft) => !draft.text.trim()));
  if (!drafts.some(isHere)) drafts.push({ path, side, line, quote: quoteOf(row), text: "" });
  const draft = drafts.find(isHere);
  place(draft);
  boxFor(draft).querySelector("textarea").focus({ preventScroll: true });
  boxFor(draft).scrollIntoView({ block: "nearest" });
}

// A diff is one stop for Tab, and the arrows move within it.
function rove(event) {
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!direction || !event.target.matches("button.gutter")) return;
  event.preventDefault();
  const gutters = [...event.target.closest(".file").querySelectorAll(".gutter")];
  gutters[gutters.indexOf(event.target) + direction]?.focus();
}

// Whoever signs in next must not find them.
addEventListener("submit", ({ target }) => target.matches(".menu form") && remember("comments", null));

if (form) {
  let typingIn;
  document.addEventListener("filling", () => (typingIn = document.activeElement));
  document.addEventListener("filled", ({ target }) => {
    target.querySelector(":is(.added, .removed) > button.gutter")?.setAttribute("tabindex", "0");
    drafts.forEach(place);
    if (typingIn?.closest(".comment") && typingIn.isConnected) typingIn.focus({ preventScroll: true });
  });
  document.addEventListener("patched", () => drafts.forEach(place));
  document.addEventListener("keydown", rove);
  document.addEventListener("click", ({ target }) => {
    if (target.closest("button.gutter")) begin(target.closest(".line"));
  });

  let visited = -1;
  document.getElementById("comment-count").addEventListener("click", async () => {
    const draft = written()[++visited % written().length];
    if (fileOf(draft)) await reveal(fileOf(draft));
    boxFor(draft).scrollIntoView({ block: "center" });
    boxFor(draft).querySelector("textarea").focus();
  });

  form.addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
    sending = written().map((draft) => [draft, draft.text]);
    ctx.request.body.set("comments", JSON.stringify(written()));
  });
  // A comment that was edited while the request was on its way stays.
  form.addEventListener("sent", () => {
    drop(sending.filter(([draft, text]) => draft.text === text).map(([draft]) => draft));
  });

  drafts.forEach(place);
  tell();
}
