// Steps through a session's failed calls. The list comes from the server, so it is whole however
// little of the timeline is loaded.
import { fill } from "./folds.js";

let current = location.hash;

async function jump(fold, direction) {
  if (!(await fill(fold))) return (fold.open = true); // It says why.
  const links = [...fold.querySelectorAll("a")];
  const at = links.findIndex((link) => link.hash === current);
  const next = at < 0 ? Math.min(direction, 0) : (at + direction) % links.length;
  links.at(next)?.click();
}

document.addEventListener("click", ({ target }) => {
  const fold = document.getElementById("failure-list");
  const button = target.closest("[data-jumps]");
  const link = target.closest("#failure-list a");
  if (button) jump(fold, Number(button.dataset.jumps));
  if (link) current = link.hash;
  if (fold && (link || !fold.contains(target))) fold.open = false;
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.getElementById("failure-list")?.removeAttribute("open");
});
