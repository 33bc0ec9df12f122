// Applies streaming text. The steps are described in dashboard/live/session_room.py.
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

function append(tail, text) {
  const source = sources.has(tail) ? sources.get(tail) + text : null;
  if (source === null || source.length > MAX_STYLED_CHARACTERS) sources.delete(tail);
  else sources.set(tail, source);

  if (sources.has(tail) && /[`*]/.test(text)) {
    tail.replaceChildren(...source.split(INLINE).map(styled));
  } else if (tail.lastChild instanceof Text) tail.lastChild.appendData(text);
  else if (text) tail.append(text);
}

const steps = {
  clear(stream) {
    for (const child of stream.children) child.replaceChildren();
  },
  add(stream, text) {
    const tail = stream.lastElementChild;
    append(tail, text);
    const surplus = (tail.firstChild?.length ?? 0) - MAX_OUTPUT_CHARACTERS;
    if (stream.matches(".output") && surplus > 0) tail.firstChild.deleteData(0, surplus);
  },
  lay(stream, finishedHTML, draftHTML, text, isCode) {
    const [finished, draft, tail] = stream.children;
    finished.insertAdjacentHTML("beforeend", finishedHTML);
    draft.innerHTML = draftHTML;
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
