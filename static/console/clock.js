// Writes each <time> in the reader's zone, and keeps ages and countdowns moving.
const timeOfDay = new Intl.DateTimeFormat([], { timeStyle: "short", hourCycle: "h23" });
const dayOfYear = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });
const inFull = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "long" });
let skew = 0;

export function setServerTime(now) {
  skew = now - Date.now();
}

function span(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 100) return `${seconds} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} d`;
}

const styles = {
  since: (moment, now) => span(now - moment),
  ago: (moment, now) => `${span(now - moment)} ago`,
  until: (moment, now) => (moment > now ? `in ${span(moment - now + 999)}` : "is due"),
  at(moment, now) {
    const isToday = moment.toDateString() === now.toDateString();
    return (isToday ? "" : `${dayOfYear.format(moment)} `) + timeOfDay.format(moment);
  },
};

function write(times) {
  const now = new Date(Date.now() + skew);
  for (const time of times) {
    const moment = new Date(time.dateTime);
    const text = styles[time.dataset.style](moment, now);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= inFull.format(moment);
  }
}

export function tick(root) {
  write(root.querySelectorAll("time[data-style]"));
}

tick(document);
setInterval(() => {
  // Offline, a count that ran on would claim that the work does too.
  if (document.body.classList.contains("offline")) return;
  write(document.querySelectorAll('time[data-style]:not([data-style="at"])'));
}, 500);
