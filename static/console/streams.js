// Applies streaming text. The steps are described in dashboard/live/streams.py.
const MAX_OUTPUT_CHARACTERS = 16000;
const MAX_STYLED_CHARACTERS = 1500;
const INLINE = /(`[^`\n]+`|\*\*[^*\n]+\*\*)/;
// The source of each tail that is short enough to be styled.
const sources = new WeakMap();

// Until the server lays the line out, code and bold are all that it needs to read well.
function styled(piece, index) {
  if (index % 2 === 0) return piece;
  const isCode = piece.startsWith("`");
  const element = document.createElement(isCode ? "code" : "strong");
  element.textContent = isCode ? piece.slice(1, -1) : piece.slice(2, -2);
  return element;
}

// A table's row that the server has not laid out yet. The rule under a heading shows nothing.
function asRow(line) {
  const row = document.createElement("div");
  for (const cell of /^[|:\s-]*$/.test(line) ? [] : line.split("|").filter((c) => c.trim())) {
    row.appendChild(document.createElement("span")).append(...cell.trim().split(INLINE).map(styled));
  }
  return row;
}

function append(tail, text) {
  const source = sources.has(tail) ? sources.get(tail) + text : null;
  if (source === null || source.length > MAX_STYLED_CHARACTERS) sources.delete(tail);
  else sources.set(tail, source);

  const isRow = sources.has(tail) && source.startsWith("|");
  tail.classList.toggle("rows", isRow);
  if (isRow) tail.replaceChildren(...source.split("\n").map(asRow));
  else if (sources.has(tail) && /[`*]/.test(text)) {
    tail.replaceChildren(...source.split(INLINE).map(styled));
  } else if (tail.lastChild instanceof Text) tail.lastChild.appendData(text);
  else if (text) tail.append(text);
}

// A long table comes in pieces, each with the heading again. Its rows join the first piece.
function joinTables(finished, draft) {
  for (const body of finished.querySelectorAll("[data-draft]")) body.remove();
  for (const holder of [finished, draft]) {
    for (const piece of holder.querySelectorAll(":scope > table[data-continues]")) {
      const table = holder === draft ? finished.lastElementChild : piece.previousElementSibling;
      if (table?.tagName !== "TABLE") continue;
      piece.tBodies[0]?.toggleAttribute("data-draft", holder === draft);
      table.append(...piece.tBodies);
      piece.remove();
    }
  }
}

// As `as_on_a_terminal` does in dashboard/pages/markup.py. A last \r waits for what follows it.
function print(tail, text) {
  const lines = (tail.textContent + text).replace(/(^|\n)[^\n]*\r(?=[^\r\n])/g, "$1");
  tail.textContent = lines.replace(/\r(?!$)/g, "").slice(-MAX_OUTPUT_CHARACTERS);
}

const steps = {
  clear(stream) {
    for (const child of stream.children) child.replaceChildren();
  },
  add(stream, text) {
    const tail = stream.lastElementChild;
    if (!stream.matches(".output")) return append(tail, text);
    if (text.includes("\r") || tail.textContent.endsWith("\r")) return print(tail, text);
    append(tail, text);
    const surplus = (tail.firstChild?.length ?? 0) - MAX_OUTPUT_CHARACTERS;
    if (surplus > 0) tail.firstChild.deleteData(0, surplus);
  },
  lay(stream, finishedHTML, draftHTML, text, isCode) {
    const [finished, draft, tail] = stream.children;
    finished.insertAdjacentHTML("beforeend", finishedHTML);
    draft.innerHTML = draftHTML;
    joinTables(finished, draft);
    tail.replaceChildren();
    tail.classList.toggle("code", isCode);
    if (isCode) sources.delete(tail);
    else sources.set(tail, "");
    append(tail, text);
  },
};

export function applyText([step, part, ...values]) {
  const stream = document.getElementById(`stream-${part}`);
  if (stream?.hasAttribute("hx-morph-skip-children")) steps[step](stream, ...values);
}
