// A search box that narrows a list of checkboxes. What is ticked stays on show.
document.addEventListener("input", ({ target }) => {
  if (!target.dataset.narrows) return;
  const words = target.value.toLowerCase().split(/\s+/);
  for (const label of document.getElementById(target.dataset.narrows).children) {
    const name = label.textContent.toLowerCase();
    label.hidden = !label.control.checked && !words.every((word) => name.includes(word));
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.dataset.narrows) event.preventDefault();
});
