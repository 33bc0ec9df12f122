// Forms, the dialog and the toast.
import "./guard.js";
import { follow } from "./scroll.js";

const TOAST_MS = 8000;
const TOAST_WITH_UNDO_MS = 15000;
const toast = document.getElementById("toast");
const dialog = document.getElementById("dialog");
// Per form or button. Sending it again is the same request, until the form has been cleared.
const keys = new WeakMap();
let toastTimer;

function fadeToast() {
  clearTimeout(toastTimer);
  const wait = toast.querySelector("form") ? TOAST_WITH_UNDO_MS : TOAST_MS;
  toastTimer = setTimeout(() => toast.replaceChildren(), wait);
}

// An open dialog stays open, with all that was typed in it.
function warn(sentence) {
  const notice = Object.assign(document.createElement("p"), { className: "notice" });
  notice.dataset.tone = "amber";
  notice.textContent = sentence;
  if (dialog.open) {
    dialog.querySelector("#dialog-warning")?.remove();
    dialog.querySelector("h2").after(Object.assign(notice, { id: "dialog-warning", role: "alert" }));
  } else {
    toast.replaceChildren(notice);
    fadeToast();
  }
}

document.addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
  if (ctx.request.method !== "POST") return;
  const source = ctx.sourceElement;
  if (!keys.has(source)) keys.set(source, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  ctx.request.headers["Idempotency-Key"] = keys.get(source);
});
document.addEventListener("reset", ({ target }) => keys.delete(target));

document.addEventListener("patched", ({ detail: placed }) => {
  if (placed.includes(dialog) && !dialog.open) dialog.showModal();
  if (placed.includes(toast)) {
    dialog.close();
    fadeToast();
    toast.querySelector("[data-follows]")?.click();
  }
});
dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());

document.addEventListener("htmx:after:request", (event) => {
  const { response, sourceElement, text, request } = event.detail.ctx;
  if (response.raw.redirected) {
    event.preventDefault();
    location.reload(); // The login has ended.
  } else if (response.status >= 400 && !/^\s*<(div id="toast"|dialog)/.test(text)) {
    event.preventDefault();
    warn(`The server answered with error ${response.status}. The timeline shows what was done.`);
  } else if (response.status >= 400) {
    Object.assign(event.detail.ctx, { swap: "patch", target: toast });
  } else if (sourceElement.matches(".composer")) {
    const { prompt } = sourceElement.elements;
    // Whatever was typed while the request was on its way stays.
    const sent = request.body.get("prompt").replaceAll("\r\n", "\n");
    const rest = prompt.value.startsWith(sent) ? prompt.value.slice(sent.length) : prompt.value;
    sourceElement.reset();
    prompt.value = rest;
    sourceElement.dispatchEvent(new Event("sent"));
    follow();
  }
});

document.addEventListener("htmx:error", () => {
  warn("The server could not be reached. Once the page is live again, it shows what was done.");
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-closes]")) dialog.close();
  if (target.dataset.fills) document.getElementById(target.dataset.fills).value = target.textContent;
  if (!target.closest(".menu")) document.querySelector(".menu").open = false;
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits-on-change] :is(select, [type=checkbox])")) target.form.submit();
});

document.addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isSend && event.target.matches("textarea")) event.target.form.requestSubmit();
  if (event.key === "Escape") document.querySelector(".menu").open = false;
});
