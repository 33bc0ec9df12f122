"""Turns a model's Markdown, and a tool's diff, into HTML. Their own markup always stays text."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

MAX_HIGHLIGHTED_CHARACTERS = 20_000
# A reply's headings rank below those of the page.
HEADING_SHIFT = 2

_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Characters that are unseen, or that reorder the text around them.
_DECEPTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u200b-\u200f\u202a-\u202e\u2066-\u2069]")
_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}
_formatter = HtmlFormatter(nowrap=True, classprefix="hl-")


def markdown(text: str) -> SafeString:
    return SafeString(_parser.render(text))


def diff(text: str) -> SafeString:
    lines = text.splitlines()
    if len(lines) > 2 and lines[0].startswith("--- ") and lines[1].startswith("+++ "):
        lines = lines[2:]
    classed = ((_DIFF_LINES.get(line[:1], "kept"), line) for line in lines)
    return format_html_join("", '<span class="{}">{}\n</span>', classed)


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


def revealed(text: str) -> str:
    """Spell out what could make a command look like another one to the person who approves it."""
    return _DECEPTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


@lru_cache(maxsize=128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


class _Renderer(RendererHTML):
    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        code, language = tokens[idx].content, tokens[idx].info.strip().partition(" ")[0]
        lexer = _lexer(language) if language and len(code) <= MAX_HIGHLIGHTED_CHARACTERS else None
        html = highlight(code, lexer, _formatter) if lexer else escape(code)
        return f"<pre><code>{html}</code></pre>"

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A link, since to load it would tell its host what the model chose to put in the URL."""
        token = tokens[idx]
        link = '<a href="{}" rel="noreferrer nofollow">Image: {}</a>'
        return format_html(link, token.attrs["src"], token.content or token.attrs["src"])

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


_parser = _Parser("js-default", {"breaks": True}, renderer_cls=_Renderer)
