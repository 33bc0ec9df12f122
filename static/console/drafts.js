// What was typed into a page's forms, and not yet sent, is there again after a reload.
import { arrival, recall, remember, whenLeaving } from "./memory.js";

const FORMS = 'main form:is([method="post"], [hx-post])';
const TYPED = ["textarea", "text", "select-one"];
// A form that was filled in from another session has a draft of its own.
const here = location.pathname + (location.search.match(/\b(again|after)=[\w-]+/)?.[0] ?? "");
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

// For a name that several fields share. The page makes those fields again by itself.
export const draftsOf = (name) =>
  (drafts.get(here)?.values ?? []).filter(([key]) => key === ` ${name}`).map(([, value]) => value);

const typed = new Map(drafts.get(here)?.values);
for (const [key, field] of fields().filter(([, field]) => !field.matches("[data-repeats]"))) {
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
