"""Turns a model's Markdown, and a tool's diff, into HTML. Their own markup always stays text."""

import hashlib
import json
import logging
import re
from collections.abc import Sequence

from django.core.cache import cache
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.pages.formatting import helpers
from sessions_app.text import clip, storable
from sessions_app.tools.output import overwritten

logger = logging.getLogger(__name__)

# Past any of these, a text loses the colours of its code, and then is shown as plain text.
MAX_INDENTED_CHARACTERS = 50_000
MAX_MARKDOWN_CHARACTERS = 1_000_000
SECONDS_WITH_COLOURS = 1.0
SECONDS_WITHOUT_COLOURS = 2.0
# HTML may be this many times as long as its Markdown, and this much more.
MAX_SWELLING, SWELLING_MARGIN = 20, 20_000
# For all the texts of one page together.
PAGE_SECONDS = 5.0
PAGE_CHARACTERS = 8_000_000

REMEMBER_SECONDS = 3600
MAX_COLOURED_DIFF_LINES = 20_000
LINES_PER_BLOCK = 500

_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# Characters that are unseen, or that reorder the text around them.
_DECEPTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u200b-\u200f\u202a-\u202e\u2066-\u2069]")
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}


class Allowance:
    """The time and size that one page's Markdown may take. It must not be used on an event loop."""

    def __init__(self) -> None:
        self._seconds, self._characters = PAGE_SECONDS, PAGE_CHARACTERS

    def markdown(self, text: str) -> SafeString:
        if not text:
            return SafeString()
        if len(text) <= MAX_MARKDOWN_CHARACTERS:
            has_code = "```" in text or "~~~" in text
            for colours in (True, False) if has_code else (False,):
                if (html := self._try(text, colours)) is not None:
                    return SafeString(html)
        return plain(text)

    def _try(self, text: str, colours: bool) -> str | None:
        if self._seconds <= 0 or self._characters <= 0:
            return None
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        if cache.get(key := f"too-costly-{colours}-{digest}"):
            return None
        seconds = SECONDS_WITH_COLOURS if colours else SECONDS_WITHOUT_COLOURS
        most_characters = min(len(text) * MAX_SWELLING + SWELLING_MARGIN, PAGE_CHARACTERS)
        try:
            html, spent = helpers.render(text, colours, seconds, most_characters)
        except OSError as error:
            logger.warning("Markdown is shown as plain text, for want of a helper: %s", error)
            return None
        self._seconds -= spent
        self._characters -= len(html or "")
        if html is None:
            cache.set(key, True, REMEMBER_SECONDS)
        return html


class Plain(SafeString):
    """HTML that shows Markdown as it was written."""


def markdown(text: str) -> SafeString:
    return Allowance().markdown(text)


def markdown_of_each(texts: Sequence[str]) -> dict[str, SafeString]:
    """For one page. The last come first, so that it is old texts that an allowance runs out on."""
    allowance = Allowance()
    return {text: allowance.markdown(text) for text in dict.fromkeys(reversed(texts))}


def plain(text: str) -> Plain:
    remark = "Shown as plain text: this is too large or too intricate to format."
    return Plain(format_html('<p class="muted">{}</p><p class="plain">{}</p>', remark, text))


def without_file_names(patch: str) -> str:
    """A card's head names the file already."""
    lines = patch.split("\n", 2)
    has_names = len(lines) == 3 and lines[0].startswith("--- ") and lines[1].startswith("+++ ")
    return lines[2] if has_names and lines[2] else patch


def diff(text: str) -> SafeString:
    text = without_file_names(text)
    if text.count("\n") > MAX_COLOURED_DIFF_LINES:
        return in_blocks(text)
    lines = text.removesuffix("\n").split("\n") if text else []
    classed = ((_DIFF_LINES.get(line[:1], "kept"), line.removesuffix("\r")) for line in lines)
    return format_html_join("", '<span class="{}">{}\n</span>', classed)


def in_blocks(text: str) -> SafeString:
    """Many lines in blocks, of which the browser lays out only those that are in view."""
    blocks = re.findall(rf"(?:[^\n]*+\n){{1,{LINES_PER_BLOCK}}}|[^\n]+", text)
    if len(blocks) <= 1:
        return escape(text)
    return format_html_join("", '<span class="lines">{}</span>', zip(blocks))


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


def as_on_a_terminal(output: str) -> str:
    """No colour codes, and text after a carriage return takes its line's place.

    static/console/streams.js does the same to output that is still arriving.
    """
    return overwritten(without_terminal_codes(output)).replace("\r", "")


def last_lines(output: str, count: int) -> str:
    """As a terminal would show them, less blank lines and rules."""
    said = [line for line in as_on_a_terminal(output).split("\n") if any(map(str.isalnum, line))]
    return "\n".join(clip(line, 200) for line in said[-count:])


def revealed(text: str) -> str:
    """Spell out what could make a command look like another one to the person who approves it."""
    return _DECEPTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def as_json(value: object) -> str:
    """Indented only while it is small, since deep nesting multiplies the indentation."""
    flat = json.dumps(value, ensure_ascii=False)
    is_small = len(flat) <= MAX_INDENTED_CHARACTERS
    return storable(json.dumps(value, indent=2, ensure_ascii=False) if is_small else flat)


def with_code(sentence: str) -> SafeString:
    """One of our sentences, with its names in backticks set as code."""
    return SafeString(re.sub("`([^`]+)`", r"<code>\1</code>", escape(sentence)))
