// Forms, the dialog and the toast.
import { follow } from "./scroll.js";

const TOAST_MS = 8000;
const toast = document.getElementById("toast");
const dialog = document.getElementById("dialog");
let toastTimer;

function fadeToast() {
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

function warn(sentence) {
  const notice = Object.assign(document.createElement("p"), { className: "notice" });
  notice.dataset.tone = "amber";
  notice.textContent = sentence;
  toast.replaceChildren(notice);
  fadeToast();
}

document.addEventListener("patched", ({ detail: placed }) => {
  if (placed.includes(dialog) && !dialog.open) dialog.showModal();
  if (placed.includes(toast)) {
    dialog.close();
    fadeToast();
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
    dialog.close();
    warn(`The server answered with error ${response.status}. The timeline shows what was done.`);
  } else if (response.status >= 400) {
    Object.assign(event.detail.ctx, { swap: "patch", target: toast });
  } else if (sourceElement.id === "composer") {
    const { prompt } = sourceElement.elements;
    // Whatever was typed while the request was on its way stays.
    const sent = request.body.get("prompt").replaceAll("\r\n", "\n");
    const rest = prompt.value.startsWith(sent) ? prompt.value.slice(sent.length) : prompt.value;
    sourceElement.reset();
    prompt.value = rest;
    follow();
  }
});

document.addEventListener("htmx:error", () => {
  dialog.close();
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
