// On a phone a finished session opens on its answer, which is otherwise many screens down.
const header = document.getElementById("verdict");
const place = document.getElementById("answer");
const isCompleted = () => header?.dataset.status === "completed";

if (place && isCompleted() && matchMedia("(max-width: 860px)").matches) {
  const texts = [...document.querySelectorAll(".turn:last-child .attempt > .prose")];
  const last = texts.at(-1)?.parentElement;
  const after = last?.nextElementSibling;
  const isAnswer = last && !last.querySelector(".tool") && (!after || after.querySelector(".own-step"));
  if (isAnswer && last.getBoundingClientRect().top + scrollY > innerHeight * 0.75) {
    for (const text of last.querySelectorAll(":scope > .prose")) {
      place.appendChild(text.cloneNode(true)).removeAttribute("id");
    }
    place.hidden = false;
    document.addEventListener("patched", () => isCompleted() || (place.hidden = true));
  }
}
