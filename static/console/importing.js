// Sends the import form, and shows how far it is. Of a folder, only the files that the server
// would read leave the browser: a tool's home also holds its credentials.
const form = document.getElementById("import-form");
const outcome = document.getElementById("import-outcome");
const progress = document.getElementById("import-progress");
const button = form.querySelector("button");
const token = form.elements.csrfmiddlewaretoken.value;

function show(words, done, total) {
  const bar = progress.querySelector("progress");
  progress.hidden = false;
  progress.querySelector("span").textContent = words;
  if (total) bar.value = done / total;
  else bar.removeAttribute("value");
}

async function post(url, body, headers) {
  const options = { method: "POST", body, headers: { "X-CSRFToken": token, ...headers } };
  const response = await fetch(url, options);
  if (response.redirected) throw new Error("You have been signed out. Reload the page.");
  if (response.status === 413) throw new Error("That is too large. The limits are below.");
  if (!response.ok) throw new Error(`The server refused it, with status ${response.status}.`);
  return response;
}

async function chosenInFolder() {
  const suffixes = form.dataset.suffixes.split(" ");
  const files = [...form.elements.folder.files].filter(({ name }) =>
    suffixes.some((suffix) => name.toLowerCase().endsWith(suffix)),
  );
  if (!files.length) return [];
  const paths = JSON.stringify(files.map((file) => file.webkitRelativePath));
  const answer = await post(form.dataset.choose, paths, { "Content-Type": "application/json" });
  const chosen = new Set((await answer.json()).paths);
  return files.filter((file) => chosen.has(file.webkitRelativePath));
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

async function send() {
  show("Sending…");
  const [files, folder] = [[...form.elements.files.files], await chosenInFolder()];
  if (files.length + folder.length > Number(form.dataset.maxFiles)) {
    throw new Error("That is too many files at once. Import a zip of them.");
  }
  const body = new FormData();
  for (const file of files) body.append("files", file);
  for (const file of folder) body.append("folder", file);
  body.append("places", JSON.stringify(folder.map((f) => [f.webkitRelativePath, f.lastModified])));
  const response = await post(form.action, body, { Accept: "application/x-ndjson" });
  show("Reading…");
  for await (const { done, total, url, html } of linesOf(response)) {
    if (url) return location.assign(url);
    if (html !== undefined) return (outcome.innerHTML = html);
    show(`Read ${done.toLocaleString()} of ${total.toLocaleString()} files.`, done, total);
  }
  throw new TypeError();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  button.disabled = true;
  outcome.replaceChildren();
  try {
    await send();
    form.reset();
  } catch (error) {
    const cut = "The import was cut off. What was read is kept: import again to complete it.";
    const notice = Object.assign(document.createElement("p"), { className: "notice", role: "alert" });
    notice.dataset.tone = "red";
    notice.textContent = error instanceof TypeError ? cut : error.message;
    outcome.replaceChildren(notice);
  }
  button.disabled = false;
  progress.hidden = true;
});
