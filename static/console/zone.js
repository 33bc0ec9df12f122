// Tells the server where the reader's day begins. The socket connects later, and so already knows.
const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC");
const secure = location.protocol === "https:" ? "; secure" : "";
document.cookie = `turnwatch_zone=${zone}; path=/; max-age=31536000; samesite=lax${secure}`;
