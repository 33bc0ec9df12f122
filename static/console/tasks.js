// More prompts in the New session form, each for a session of its own.
import { draftsOf } from "./drafts.js";

const form = document.getElementById("new-session");
const list = document.getElementById("tasks");
const order = document.getElementById("order");
const split = document.getElementById("split-task");
const first = form.elements.prompt;
const BULLET = /^\s*(?:[-*•]|\d+[.)])\s+(?:\[ \]\s+)?/;

const linesOf = (box) =>
  box.value.split("\n").map((line) => line.replace(BULLET, "").trim()).filter(Boolean);

function restate() {
  const boxes = [...list.querySelectorAll("textarea")];
  boxes.forEach((box, index) => (box.ariaLabel = `Task ${index + 2}`));
  const count = 1 + boxes.filter((box) => box.value.trim()).length;
  const words = count > 1 ? `Start ${count} sessions` : "Start session";
  const start = form.querySelector(".primary");
  if (start.textContent !== words) start.textContent = words;
  split.hidden = boxes.length > 0 || linesOf(first).length < 2;
  if (order.hidden === boxes.length > 0) {
    order.hidden = order.disabled = !boxes.length;
    order.dispatchEvent(new Event("change"));
  }
}

function add(text = "") {
  list.append(document.getElementById("task-box").content.cloneNode(true));
  const box = list.lastElementChild.querySelector("textarea");
  box.value = text;
  box.focus();
  restate();
}

document.getElementById("add-task").addEventListener("click", () => add());
split.addEventListener("click", () => {
  const [head, ...rest] = linesOf(first);
  first.value = head;
  first.dispatchEvent(new Event("input", { bubbles: true }));
  for (const line of rest) add(line);
});
list.addEventListener("click", ({ target }) => {
  const task = target.closest("button")?.closest(".task");
  if (!task) return;
  (task.previousElementSibling?.querySelector("textarea") ?? first).focus();
  task.remove();
  restate();
});
form.addEventListener("input", restate);
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.altKey || !event.target.matches("textarea")) return;
  event.preventDefault();
  add();
});
if (!list.children.length) draftsOf("task").forEach((text) => add(text));
restate();
