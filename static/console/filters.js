// A page that Back restores would keep the choice that led away from it, beside its old rows.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.querySelectorAll("form.filters")) form.reset();
});
