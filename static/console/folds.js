// A fold with `data-loads` fetches its last child's content when it is opened, and goes on trying
// for as long as it is open and the server is away.
const RETRY_MS = 2000;
// Per content element: the address that it was filled from, and the promise of that.
const loads = new WeakMap();

async function load(fold, content, address) {
  const answer = await fetch(address, { redirect: "manual" }).catch(() => null);
  const html = answer?.ok ? await answer.text().catch(() => null) : null;
  if (loads.get(content)?.address !== address) return false; // A newer one was asked for.
  if (html !== null) {
    content.dispatchEvent(new Event("filling", { bubbles: true }));
    content.innerHTML = html;
    htmx.process(content);
    content.dispatchEvent(new Event("filled", { bubbles: true }));
    return true;
  }
  if (answer?.status === 404) content.textContent = "This is no longer stored.";
  else {
    content.textContent = "This could not be loaded. Trying again…";
    setTimeout(() => {
      loads.delete(content);
      if (fold.isConnected) fold.dispatchEvent(new Event("toggle"));
    }, RETRY_MS);
  }
  return false;
}

// Resolves to whether the content is there.
export function fill(fold, address = fold.dataset.loads) {
  const content = fold.lastElementChild;
  if (loads.get(content)?.address !== address) {
    if (!content.firstChild) content.textContent = "Loading…";
    loads.set(content, { address, done: load(fold, content, address) });
  }
  return loads.get(content).done;
}

export const fillOpenFolds = () =>
  Promise.all([...document.querySelectorAll("details[data-loads][open]")].map((fold) => fill(fold)));

// `toggle` does not bubble.
document.addEventListener("toggle", fillOpenFolds, true);
document.addEventListener("patched", fillOpenFolds);
