// Once a row of "Ready for review" is kept or discarded, the keyboard goes on to the next.
let deciding;

document.addEventListener("click", ({ target }) => {
  const row = target.closest(".row.ready button")?.closest(".row");
  if (row) deciding = { id: row.id, next: (row.nextElementSibling ?? row.previousElementSibling)?.id };
});

document.addEventListener("patched", () => {
  if (!deciding || document.getElementById(deciding.id) || document.querySelector("dialog[open]")) return;
  const isAdrift = document.activeElement === document.body || document.activeElement.closest("dialog");
  if (isAdrift) document.getElementById(deciding.next)?.querySelector(".actions a").focus();
  deciding = null;
});
