// What was typed into a page's forms, and not yet sent, is there again after a reload.
import { arrival, recall, remember, whenLeaving } from "./memory.js";

const FORMS = 'main form:is([method="post"], [hx-post])';
const TYPED = ["textarea", "text", "select-one"];
const here = location.pathname;
let isSent = false;
let isSignedOut = false;

function fields() {
  return [...document.querySelectorAll(FORMS)].flatMap((form) =>
    [...form.elements]
      .filter((field) => field.name && TYPED.includes(field.type) && !field.readOnly)
      .map((field) => [`${form.getAttribute("hx-post") ?? ""} ${field.name}`, field]),
  );
}

function isChanged(field) {
  if (!field.options) return field.value !== field.defaultValue;
  const first = [...field.options].findIndex((option) => option.defaultSelected);
  return field.selectedIndex > -1 && field.selectedIndex !== Math.max(first, 0);
}

// A page that loads after a form was sent is the server's answer. If none came, Back finds the text.
const isAnswered = ([path, draft]) => draft.isSent && !(path === here && arrival === "back_forward");
const drafts = new Map((recall("drafts") ?? []).filter((entry) => !isAnswered(entry)));

const typed = new Map(drafts.get(here)?.values);
for (const [key, field] of fields()) {
  const value = typed.get(key);
  const isOffered = !field.options || [...field.options].some((option) => option.value === value);
  if (value !== undefined && isOffered && !isChanged(field)) field.value = value;
}

addEventListener("submit", ({ target, defaultPrevented }) => {
  if (defaultPrevented) return;
  isSent = target.matches(FORMS);
  isSignedOut = target.matches(".menu form");
});

whenLeaving(() => {
  const changed = fields().filter(([, field]) => isChanged(field));
  drafts.delete(here);
  if (changed.length) drafts.set(here, { isSent, values: changed.map(([k, f]) => [k, f.value]) });
  remember("drafts", isSignedOut ? null : [...drafts]);
});
