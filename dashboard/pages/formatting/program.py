"""A helper process: one line of JSON in with Markdown or code, and one line out with its looks.

It is run as a script and imports nothing of Turnwatch, so that it starts quickly and stays small.
The kernel ends it when a text takes too long.
"""

import json
import re
import resource
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
from pygments.token import STANDARD_TYPES
from pygments.util import ClassNotFound

MAX_MEMORY_BYTES = 256 * 1024 * 1024
MAX_HIGHLIGHTED_CHARACTERS = 20_000
# A reply's headings rank below those of the page.
HEADING_SHIFT = 2

_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
# Models write names from code without backticks, and Markdown would take these for emphasis.
_PART_OF_A_NAME = re.compile(
    r"""
      __[a-z]\w{0,60}?__(?![a-z0-9])    # __init__
    | (?<=[/.\\])_+(?=[a-z0-9])         # pkg/_private, self._cache
    | (?<=/)\*+(?=/|\.\w)               # src/**/*.py
    | \*(?=\.\w)                        # *.py
    | (?<=[a-z0-9])\*(?=[a-z0-9])       # 2*3
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# Spaces, plain names, punctuation and operators.
_UNCOLOURED = {"w", "n", "p", "o"}
_formatter = HtmlFormatter(nowrap=True, classprefix="hl-")


@lru_cache(maxsize=128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


class _Renderer(RendererHTML):
    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        code, language = tokens[idx].content, tokens[idx].info.strip().partition(" ")[0]
        is_coloured = env["colours"] and language and len(code) <= MAX_HIGHLIGHTED_CHARACTERS
        lexer = _lexer(language) if is_coloured else None
        html = highlight(code, lexer, _formatter) if lexer else escape(code)
        return f"<pre><code>{html}</code></pre>"

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A link, since to load it would tell its host what the model chose to put in the URL."""
        source = str(tokens[idx].attrs["src"])
        label = escape(tokens[idx].content or source)
        return f'<a href="{escape(source)}" rel="noreferrer nofollow">Image: {label}</a>'

    def list_item_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A task's box has a label, for screen readers."""
        html, meta = self.renderToken(tokens, idx, options, env), tokens[idx].meta
        if "checked" not in meta:
            return html
        state = 'checked aria-label="Done"' if meta["checked"] else 'aria-label="To do"'
        return f'{html}<input type="checkbox" disabled {state}> '

    def renderToken(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        token = tokens[idx]
        if token.type.startswith("heading_"):
            token.tag = f"h{min(int(token.tag[1]) + HEADING_SHIFT, 6)}"
        elif token.type == "link_open":
            token.attrSet("rel", "noreferrer nofollow")
        elif token.type == "table_open":
            token.attrSet("tabindex", "0")  # It may scroll.
        elif style := token.attrs.pop("style", None):  # The page's policy allows no inline style.
            token.attrSet("class", str(style).replace("text-align:", "align-"))
        return super().renderToken(tokens, idx, options, env)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


def _keep_name(state: StateInline, silent: bool) -> bool:
    name = _PART_OF_A_NAME.match(state.src, state.pos, state.posMax)
    if name is None:
        return False
    if not silent:
        state.pending += name[0]
    state.pos = name.end()
    return True


def _markdown(parser: _Parser, text: str, colours: bool, most_characters: int) -> str | None:
    html: str = parser.render(text, {"colours": colours})
    return html if len(html) <= most_characters else None


def _code(path: str, lines: list[str]) -> list[list[tuple[int, str]]] | None:
    """Only places and classes go back, so no lexer can alter what a reviewer reads."""
    kind = find_lexer_class_for_filename(path)
    if kind is None:
        return None
    found: list[list[tuple[int, str]]] = [[]]
    column = 0
    for _, token, text in kind().get_tokens_unprocessed("\n".join(lines) + "\n"):
        name = next(STANDARD_TYPES[t] for t in reversed(token.split()) if t in STANDARD_TYPES)
        name = "" if name in _UNCOLOURED else name
        for index, piece in enumerate(text.split("\n")):
            if index:
                found.append([])
                column = 0
            if piece and (not found[-1] or found[-1][-1][1] != name):
                found[-1].append((column, name))
            column += len(piece)
    return found[:-1] if len(found) == len(lines) + 1 else None


def serve() -> None:
    parser = _Parser("js-default", {"breaks": True, "tasklists": True}, renderer_cls=_Renderer)
    parser.inline.ruler.before("emphasis", "name", _keep_name)
    jobs: dict[str, Callable[..., object]] = {"markdown": partial(_markdown, parser), "code": _code}
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)

    for line in sys.stdin:
        job, seconds, *arguments = json.loads(line)
        began, result = time.process_time(), None
        # It counts processor time, so a busy machine does not turn a reply into plain text.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        with suppress(MemoryError, RecursionError):
            result = jobs[job](*arguments)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps([result, time.process_time() - began]), flush=True)


if __name__ == "__main__":
    serve()
