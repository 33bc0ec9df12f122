// A fold with `data-loads` fetches its last child's content when it is opened, and goes on trying
// for as long as it is open and the server is away.
const RETRY_MS = 2000;
// Per content element: the address that it was filled from, and the promise of that.
const loads = new WeakMap();

async function load(fold, content) {
  const answer = await fetch(fold.dataset.loads, { redirect: "manual" }).catch(() => null);
  const html = answer?.ok ? await answer.text().catch(() => null) : null;
  if (html !== null) {
    content.innerHTML = html;
    return true;
  }
  if (answer?.status === 404) content.textContent = "This is no longer stored.";
  else {
    content.textContent = "This could not be loaded. Trying again…";
    setTimeout(() => {
      loads.delete(content);
      fillOpenFolds();
    }, RETRY_MS);
  }
  return false;
}

// Resolves to whether the content is there.
export function fill(fold) {
  const content = fold.lastElementChild;
  if (loads.get(content)?.address !== fold.dataset.loads) {
    if (!content.firstChild) content.textContent = "Loading…";
    loads.set(content, { address: fold.dataset.loads, done: load(fold, content) });
  }
  return loads.get(content).done;
}

export const fillOpenFolds = () =>
  Promise.all([...document.querySelectorAll("details[data-loads][open]")].map(fill));

// `toggle` does not bubble.
document.addEventListener("toggle", fillOpenFolds, true);
document.addEventListener("patched", fillOpenFolds);
