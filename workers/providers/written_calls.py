"""Recognizes a tool call that a model wrote as text. Such a call is never run.

A call is told from talk about a call by where it stands and by the words that lead up to it.
"""

import re
from collections.abc import Collection

from sessions_app.tools import REGISTRY

# How much of the text before a call is read as its introduction.
LEAD_IN_LENGTH = 300
# A call must start this early, which bounds the work on a long reply.
SEARCH_LENGTH = 32 * 1024

_PAYLOAD = r"\s{0,40}(?:[{\[<]|[\w.:-]{1,80}\s{0,40}[{(<\[])"
# Chat templates' own markup. Each must be followed by a payload, since a bare tag is only a word.
_MARKUP = "|".join(
    [
        rf"<(?:\w+:)?(?:tool_?calls?|tool_use|tool_code|(?:start_)?function_?calls?)>{_PAYLOAD}",
        rf"<[|\uff5c][\w\uff5c\u2581]{{0,8}}(?:tool|function)[_\u2581]call[^>\n]{{0,20}}>{_PAYLOAD}",
        rf"<\|(?:python_tag|action_start|START_ACTION)\|>{_PAYLOAD}",
        rf"\[TOOL_(?:CALLS?|REQUEST)\]{_PAYLOAD}",
        r"<function(?:=| name=\")[\w.-]{1,80}\"?>\s{0,40}[{<]",
        r"<(?:\w+:)?invoke name=\"[\w.-]{1,80}\">",
        r"(?:<\|start\|>assistant ?)?(?:<\|channel\|>\w{1,20} )?"
        r"\bto=functions\.[\w-]{1,80}[^\n{]{0,80}\s?\{",
        r"\bfunctools\[\s{0,40}\{",
    ]
)
_FENCE = r"^ {0,3}(?P<bar>```|~~~)[^\n]*\n(?P<code>(?s:.*?))(?:^ {0,3}(?P=bar)[`~]* *$|\Z)"
_QUOTED = r"`[^`\n]*`|^>[^\n]*"
_ARGUMENTS_KEY = re.compile(r"""["'](arguments|parameters|args|input|\w+_input|params)["']\s*:""")
_ANNOUNCES = re.compile(
    r"\b(I(['\u2019]ll| will| need to|( am|['\u2019]m) going to)|let(['\u2019]s| me| us))\b", re.I
)
_PRESENTS = re.compile(
    r"\b(example|e\.g|like|such as|format|syntax|would|could|show|wrote|written|sent|emits?)\b",
    re.I,
)
_ENDS_AS_A_CALL = re.compile(r"""([>}\]]|["'\d]\))\Z""")
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?]\s")
_ENDS_IN_PROSE = re.compile(r"[a-z] \[[^\[\]{}\"']*\]\Z")
_SENTENCE_GOES_ON = re.compile(r"(</[\w:]+>|[}\]]) [a-z]+ [^\n<>{}]*(\n|\Z)")


def is_written_call(text: str, tool_names: Collection[str]) -> bool:
    """Whether a reply's text tries to call a tool, as opposed to discussing or quoting a call."""
    if not tool_names:
        return False
    text = text.strip()
    name = f"(?:functions\\.)?(?:{'|'.join(map(re.escape, sorted(tool_names)))})"
    markup = f"{_MARKUP}|{_named_markup(name)}"
    plain = _plain_call(name)
    pieces = f"{_FENCE}|{_QUOTED}|(?P<markup>{markup})|^(?P<plain>{plain})"
    searched = text[:SEARCH_LENGTH]
    for found in re.finditer(pieces, searched, re.M | re.I):
        if not (found["markup"] or found["plain"] or found.end("code") > 0):
            continue
        lead_in = text[max(found.start() - LEAD_IN_LENGTH, 0) : found.start()]
        if _PRESENTS.search(_SENTENCE_END.split(lead_in.strip())[-1]):
            continue
        if found["markup"]:
            return _is_meant(lead_in, text[found.start() :])
        if lead_in and not _ANNOUNCES.search(lead_in):
            continue
        if found["plain"]:
            return _is_whole_call(text[found.start() :])
        if found.end() == len(searched):
            code = text[found.start("code") :].rstrip("`~").strip()
            is_plain = re.match(plain, code, re.I) and _is_whole_call(code)
            return bool(is_plain or re.match(markup, code, re.I))
    return False


def _named_markup(name: str) -> str:
    """Forms that only an offered tool's name sets apart from ordinary text."""
    known = {key for tool in REGISTRY.values() for key in tool.parameters["properties"]}
    argument = "|".join(map(re.escape, sorted(known)))
    element = rf"<{name}>\s{{0,40}}(?:<(?:{argument})>|\{{)"
    # The last is how Turnwatch itself shows earlier calls to a model that is offered no tools.
    return rf"{element}|^Action: {name}\s{{1,40}}Action Input:|\[Called {name} with \{{"


def _plain_call(name: str) -> str:
    """The start of a call in JSON or in Python, with no markup around it."""
    key = r"name|tool|tool_name|function|action|recipient_name"
    in_json = rf"""(?:\[\s{{0,40}})?\{{(?s:.{{0,300}}?)["'](?:{key})["']\s?:\s?["']{name}["']"""
    return rf"{in_json}|\[?{name}\((?:\w+ ?=|\{{)"


def _is_meant(lead_in: str, call: str) -> bool:
    if _ENDS_AS_A_CALL.search(call[-2:]) and not _ENDS_IN_PROSE.search(call[-LEAD_IN_LENGTH:]):
        return True
    # A model may go on to invent the call's result, but not in the same sentence.
    stands_alone = not lead_in or (lead_in.endswith("\n") and _ANNOUNCES.search(lead_in))
    return bool(stands_alone) and not _SENTENCE_GOES_ON.search(call[:LEAD_IN_LENGTH])


def _is_whole_call(call: str) -> bool:
    """JSON that names a tool but gives it no arguments, or describes it, is only data."""
    if not _ENDS_AS_A_CALL.search(call[-2:]):
        return False
    if not call.lstrip("[ \n").startswith("{"):
        return True
    return bool(_ARGUMENTS_KEY.search(call)) and '"properties":' not in call
