// A control that changes something takes no press just after it has appeared, moved, come to mean
// something else or been pressed, since that press was meant for what was there before.
//
// Within an element marked `data-moves-whole`, a control has moved only if it moved inside it.
const HOLD_MS = 600;
// A plain form's page stays on show until the answer has come.
const HOLD_AFTER_SENDING_MS = 3000;
const NUDGE_PIXELS = 2;
const FORMS = ":is(main, dialog, #toast) form:is([hx-post], [method=post])";
const CONTROLS = `button[hx-post], ${FORMS} :is(button:not([type=button]), [type=submit])`;

// Per control: { meaning, x, y, timer, isTypedFor }. It is held while it has a timer.
const states = new WeakMap();
let hasPageChanged = true;
let frame = 0;
let scrolledTo = scrollY;
let scrolledByReader = 0;
let isKeyRepeating = false;
let underPointer;

const look = new CSSStyleSheet();
look.replaceSync(`:is(button, input)[aria-disabled] { opacity: .6; pointer-events: none; }`);
document.adoptedStyleSheets.push(look);
window.htmx?.config.morphIgnore.push("aria-disabled");

function hold(control, milliseconds = HOLD_MS) {
  const state = states.get(control);
  clearTimeout(state.timer);
  control.ariaDisabled = "true";
  state.timer = setTimeout(() => {
    state.timer = control.ariaDisabled = null;
  }, milliseconds);
}

function meaningOf(control) {
  const fields = control.form?.querySelectorAll("input[type=hidden]") ?? [];
  const targets = [control, control.form].map((each) => each?.getAttribute("hx-post"));
  const values = [...fields].map((field) => field.value);
  return JSON.stringify([control.textContent, control.getAttribute("hx-vals"), targets, values]);
}

function placeOf(control) {
  const { x, y } = control.getBoundingClientRect();
  const origin = control.closest("[data-moves-whole]")?.getBoundingClientRect() ?? { x: 0, y: 0 };
  return { x: x - origin.x, y: y - origin.y };
}

function hasMoved(before, { x, y }) {
  const isNear = (a, b) => Math.abs(a - b) <= NUDGE_PIXELS;
  return !isNear(before.x, x) || !(isNear(before.y, y) || isNear(before.y - scrolledByReader, y));
}

function survey() {
  cancelAnimationFrame(frame);
  const unsettled = [];
  for (const control of document.querySelectorAll(CONTROLS)) {
    const state = states.get(control) ?? {};
    const now = { meaning: meaningOf(control), ...placeOf(control) };
    const isNew = state.meaning !== now.meaning;
    if (isNew) state.isTypedFor = false;
    if (isNew || (hasPageChanged && control !== underPointer && hasMoved(state, now))) {
      unsettled.push(control);
    }
    states.set(control, Object.assign(state, now));
  }
  for (const control of unsettled) hold(control);
  [frame, hasPageChanged, scrolledTo, scrolledByReader] = [0, false, scrollY, 0];
}

function surveySoon(isChange) {
  hasPageChanged ||= isChange;
  frame ||= requestAnimationFrame(survey);
}

// Returns whether the press goes through.
function admit(event, control) {
  if (frame) survey();
  const state = states.get(control);
  if (!state) return true;
  // Enter in a field that the person has just typed in is meant for that field's form.
  const focused = document.activeElement;
  const isFromField = focused !== control && focused.form === control.form && state.isTypedFor;
  if (!isKeyRepeating && (!state.timer || isFromField)) return true;
  event.preventDefault();
  event.stopImmediatePropagation();
  return false;
}

const listen = (type, listener) => addEventListener(type, listener, { capture: true });
const controlsOf = (form) => [...(form?.elements ?? [])].filter((each) => states.has(each));

listen("click", (event) => {
  const control = event.target.closest?.(CONTROLS);
  if (control && admit(event, control) && control.matches("[hx-post]")) hold(control);
});

listen("submit", (event) => {
  const form = event.target;
  const senders = controlsOf(form).filter((each) => !each.matches("[hx-post]"));
  const pressed = event.submitter ?? senders[0];
  if (!pressed || !admit(event, pressed)) return;
  for (const control of senders) {
    states.get(control).isTypedFor = false;
    hold(control, form.matches("[hx-post]") ? HOLD_MS : HOLD_AFTER_SENDING_MS);
  }
});

listen("input", ({ target }) => {
  if (frame) survey();
  for (const control of controlsOf(target.form)) states.get(control).isTypedFor = true;
});
listen("keydown", ({ repeat, key }) => (isKeyRepeating = repeat && key === "Enter"));
listen("keyup", () => (isKeyRepeating = false));
listen("pointerdown", ({ target }) => {
  if (frame) survey();
  isKeyRepeating = false;
  underPointer = target.closest?.(CONTROLS);
});
for (const type of ["pointerup", "pointercancel"]) listen(type, () => (underPointer = null));
listen("resize", () => surveySoon(false));
listen("scroll", () => {
  // A script that scrolls in answer to a change has been surveyed before this event comes.
  scrolledByReader = scrollY - scrolledTo;
  surveySoon(false);
});

new MutationObserver((changes) => {
  if (changes.some((change) => change.attributeName !== "aria-disabled")) surveySoon(true);
}).observe(document.body, { subtree: true, childList: true, characterData: true, attributes: true });
survey();
