// A run of calls that only read folds to one line. It may span steps, which arrive one by one, so
// the server only marks such cards.
const SHORTEST_RUN = 3;
// Whatever may stand between two reads without ending their run.
const PASSED_OVER = ".step, .fork, .reasoning, .reads";
// The ids of cards in the runs that the reader has opened.
const opened = new Set();

const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;

function runsIn(attempts) {
  const runs = [[]];
  for (const attempt of attempts.children) {
    for (const each of attempt.matches(".attempt") ? attempt.children : [attempt]) {
      if (each.dataset.reads) runs.at(-1).push(each);
      else if (!each.matches(PASSED_OVER)) runs.push([]);
    }
  }
  return runs.filter((run) => run.length >= SHORTEST_RUN);
}

const allRuns = () => [...document.querySelectorAll(".turn > .attempts")].flatMap(runsIn);

function wordsFor(run) {
  const files = run.filter((card) => card.dataset.reads === "file");
  const names = new Set(files.map((card) => card.querySelector(".subject").textContent));
  const others = run.length - files.length;
  const read = names.size && `Read ${counted(names.size, "file", "files")}`;
  const looked = others && `${read ? "made" : "Made"} ${counted(others, "search", "searches")}`;
  return [read, looked].filter(Boolean).join(" and ");
}

function foldReads() {
  const unused = new Set(document.querySelectorAll(".reads"));
  for (const run of allRuns()) {
    let toggle = run[0].previousElementSibling;
    if (!unused.delete(toggle)) run[0].before((toggle = document.createElement("button")));
    const isOpen = run.some((card) => opened.has(card.id));
    Object.assign(toggle, { className: "reads", ariaExpanded: isOpen, textContent: wordsFor(run) });
    for (const card of run) card.classList.toggle("folded", !isOpen);
  }
  for (const toggle of unused) toggle.remove();
}

export function unfoldReads(card) {
  for (const each of [card, ...card.querySelectorAll(".folded")]) opened.add(each.id);
  foldReads();
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".reads")) return;
  const run = allRuns().find(([first]) => first === target.nextElementSibling);
  for (const { id } of run) target.ariaExpanded === "true" ? opened.delete(id) : opened.add(id);
  foldReads();
});
document.addEventListener("patched", foldReads);
foldReads();
