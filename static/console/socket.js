// The page's one socket. While it is down or silent the page says so, and nothing spins.
import { setServerTime } from "./clock.js";
import { keepingPlace } from "./scroll.js";
import { applyText } from "./streams.js";

const SILENT_MS = 6000;
const GIVE_UP_MS = 20000;
const RELOAD = 4000;
const indicator = document.getElementById("connection");
let socket;
let heardAt = Date.now();

htmx.config.ws = {
  pauseOnBackground: false, // A tab in the background still counts in its title.
  reconnectDelay: 250,
  reconnectMaxDelay: 2000,
  reconnectCodes: [1000, 1001, 1005, 1006, 1011, 1012, 1013, 1014, 4011, 4013],
};

function rename(from, to) {
  for (const element of document.querySelectorAll(`[${from}]`)) {
    element.setAttribute(to, "true");
    element.removeAttribute(from);
  }
}

function setLive(isLive) {
  const tone = isLive ? "green" : "amber";
  if (!isLive) rename("aria-busy", "data-was-busy");
  if (indicator.dataset.tone === tone) return;
  if (isLive) rename("data-was-busy", "aria-busy");
  indicator.dataset.tone = tone;
  indicator.textContent = isLive ? "live" : "Not live. Reconnecting…";
  document.body.classList.toggle("offline", !isLive);
}

function lastPosition() {
  const attempts = document.querySelectorAll('[data-kind="attempt"]');
  return Number(attempts[attempts.length - 1]?.dataset.order ?? 0);
}

// A refused handshake looks like any other failure, so ask whether the login still holds.
async function reloadIfSignedOut() {
  const answer = await fetch("/signed-in/", { redirect: "manual" }).catch(() => null);
  if (answer?.type === "opaqueredirect") location.reload();
}

document.addEventListener("htmx:ws:after:connection", ({ detail }) => {
  socket = detail.connection.socket;
  heardAt = Date.now();
  socket.send(JSON.stringify({ cursor: lastPosition() }));
});

document.addEventListener("htmx:ws:before:message:incoming", (event) => {
  const { data } = event.detail.message;
  if (!data.startsWith("{")) return;
  event.preventDefault();
  const message = JSON.parse(data);
  if (message.text) return keepingPlace(() => message.text.forEach(applyText));
  heardAt = Date.now();
  setServerTime(message.now);
  setLive(true);
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ read: message.ping }));
});

document.addEventListener("htmx:ws:close", ({ detail }) => {
  if (detail.code === RELOAD) {
    // A draft outlives a reload, but what is typed in a dialog would not.
    const dialog = document.querySelector("dialog[open]");
    if (!dialog) return location.reload();
    dialog.addEventListener("close", () => location.reload());
  }
  setLive(false);
  // Only the next connection can say what is still at work.
  for (const element of document.querySelectorAll("[data-was-busy]")) {
    element.removeAttribute("data-was-busy");
  }
  if (detail.connection.attempt % 4 === 2) reloadIfSignedOut();
});

document.addEventListener("patched", () => {
  const { needs } = document.getElementById("trust").dataset;
  const name = document.querySelector("#verdict h1")?.textContent;
  const title = name ? `${name} · Turnwatch` : document.title.replace(/^\([\d+]+\) /, "");
  document.title = needs ? `(${needs}) ${title}` : title;
});

// The browser may bring a page back from its cache with the socket closed for good.
addEventListener("pageshow", (event) => event.persisted && location.reload());

setInterval(() => {
  const silence = Date.now() - heardAt;
  if (silence > SILENT_MS) setLive(false);
  if (silence > GIVE_UP_MS && socket?.readyState === WebSocket.OPEN) socket.close();
}, 1000);
