// What a tab remembers from one load of a page to the next. It is gone when the tab closes.
export const arrival = performance.getEntriesByType("navigation")[0]?.type;

export function recall(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key));
  } catch {
    return null; // The browser allows no storage.
  }
}

export function remember(key, value) {
  try {
    if (value === null) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    // The storage is full or not allowed, and the page works without it.
  }
}

// A phone may drop a hidden page without `pagehide`.
export function whenLeaving(save) {
  addEventListener("pagehide", save);
  document.addEventListener("visibilitychange", () => document.hidden && save());
}
