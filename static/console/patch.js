// The one way in which HTML reaches the page, by socket or in answer to a request: each element
// is morphed over the one with its id, or inserted into its slot. See dashboard/pages/fragments.py.
import { tick } from "./clock.js";
import { keepingPlace } from "./scroll.js";

const orderOf = (element) => Number(element.dataset.order ?? 0);
let api;

function insert(element) {
  const slot = document.getElementById(element.dataset.into ?? "");
  if (!slot) return; // Its part of the timeline is not loaded.
  let next = null;
  let other = slot.lastElementChild;
  for (; other && orderOf(other) > orderOf(element); other = other.previousElementSibling) {
    next = other;
  }
  slot.insertBefore(element, next);
}

function place(element) {
  const old = document.getElementById(element.id);
  if (!old) insert(element);
  else {
    const wrapper = document.createDocumentFragment();
    wrapper.append(element);
    api.morph(old, wrapper, false);
  }
  return document.getElementById(element.id);
}

htmx.config.defaultSwap = "patch";
htmx.config.history = false;
htmx.config.morphIgnore.push("open", "style", "data-is-whole");

htmx.registerExtension("patch", {
  init(internalAPI) {
    api = internalAPI;
  },
  handle_swap(style, target, fragment) {
    if (style !== "patch") return false;
    return keepingPlace(() => {
      const placed = [...fragment.children].map(place).filter(Boolean);
      placed.forEach(tick);
      document.dispatchEvent(new CustomEvent("patched", { detail: placed }));
      return placed;
    });
  },
  htmx_before_morph_node(element, { oldNode, newNode }) {
    // A morph may build a new fold from an empty element, and it ignores `open`.
    if (newNode.open && !oldNode.firstChild && oldNode.tagName === "DETAILS") oldNode.open = true;
    // A time that did not change keeps its text node, and so any selection across it.
    const isSameTime = oldNode.tagName === "TIME" && oldNode.dateTime === newNode.dateTime;
    return !(isSameTime && oldNode.dataset.style === newNode.dataset.style);
  },
});
