"""The options that Turnwatch adds to a request unasked, and which of them a rejection is about.

Nothing is asked again here. A rejection only gets the option's name: the gate decides on another
attempt, whose request lists that name as refused.
"""

import re
from collections.abc import Callable
from enum import Enum
from typing import Any

from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind
from workers.providers.options import body_options
from workers.providers.request import Request

SMALLEST_OUTPUT_LIMIT = 1000
OUTPUT_LIMIT_STEP = 8000
# The size of a prompt is partly an estimate.
SHARE_OF_TOKENS_LEFT = 0.9
BYTES_PER_TOKEN = 4
# Some servers go on to quote the whole request, which names every option.
READ_CHARACTERS = 1000

_OUTPUT_OVER = "output_over_"
_ABOUT_OUTPUT = re.compile(r"max[_ ]?(?:\w+_)?tokens|maximum (?:number of )?(?:output )?tokens")


class Default(Enum):
    """Its key in a request, and a server's words for it. The first that matches is dropped."""

    THINKING_DISPLAY = "display", r"\bdisplay\b"
    # An error at a place in `messages` is about a block that went back, not about the option.
    THINKING = "thinking", r"^(?!.*(messages\.\d|signature)).*(thinking|adaptive|budget_tokens)"
    THOUGHT_SUMMARIES = "includeThoughts", r"thinking|include_?thoughts"
    REASONING_SUMMARY = (
        "summary",
        r"^(?!.*item ').*(reasoning[ ._]summar|['\"`: ](summary|reasoning)['\"`:])",
    )
    ENCRYPTED_REASONING = "include", r"encrypted.content.{0,20}not supported|['\"`: ]include['\"`:]"
    REASONING_CONTENT = "reasoning_content", r"^(?!.*(passed back|missing)).*reasoning_content"
    EAGER_TOOL_INPUT = "anthropic_beta", r"eager_input|fine-grained|anthropic.beta|beta flag"
    PROMPT_CACHING = "cache_control", r"cache_control|cache.?point|prompt.cach"
    STREAM_USAGE = "include_usage", r"stream_options|include_usage"
    SYSTEM_MESSAGES = (
        "system_messages",
        r"role.{0,40}(system|developer)|(system|developer).{0,9}(role|message)",
    )

    def __init__(self, key: str, wording: str) -> None:
        self.key = key
        self.wording = re.compile(wording, re.DOTALL)

    @property
    def label(self) -> str:
        return self.name.lower()


_SUSPECTS = {
    ErrorKind.INVALID_REQUEST: tuple(Default),
    # Bedrock answers 403 to a cache point that the model does not take.
    ErrorKind.AUTH: (Default.PROMPT_CACHING,),
}


class Defaults:
    """What was added to one request."""

    def __init__(self, request: Request, fall_back: Callable[[str], None]) -> None:
        self._request = request
        self._options = body_options(request.target)
        self._fall_back = fall_back
        self._added: set[Default] = set()
        self._output_limit = 0

    def allow(self, default: Default, chosen: bool | None = None) -> bool:
        """Whether to add it. What the settings choose, or set in `body`, is never dropped."""
        if chosen is not None:
            return chosen
        if self.is_set(default.key):
            return False
        if default.label in self._request.refused:
            self._fall_back(f"no_{default.label}")
            return False
        self._added.add(default)
        return True

    def is_set(self, *keys: str) -> bool:
        """Whether the settings' `body` has one of these keys, at any depth."""
        return _has_key(self._options, keys)

    def output_limit(self, own: int) -> int:
        """The model's own limit, lowered to what the server and the window leave room for."""
        refused = [name for name in self._request.refused if name.startswith(_OUTPUT_OVER)]
        limit = min([own, *(int(name.removeprefix(_OUTPUT_OVER)) for name in refused)])
        if limit < own:
            self._fall_back(f"no_{_OUTPUT_OVER}{limit}")
        if (left := self._request.tokens_left) is not None:
            room = int(left * SHARE_OF_TOKENS_LEFT)
            # In coarse steps: captures share storage only while requests start with the same bytes.
            step = OUTPUT_LIMIT_STEP if room >= OUTPUT_LIMIT_STEP else SMALLEST_OUTPUT_LIMIT
            limit = min(limit, max(room // step, 1) * step)
        self._output_limit = limit
        return limit

    def refused_by(self, failure: Failure, request_bytes: int) -> str:
        """The name of the default that this failure is about, if it is about one."""
        words = failure.cause[:READ_CHARACTERS].lower()
        for default in _SUSPECTS.get(failure.kind, ()):
            if default in self._added and default.wording.search(words):
                return default.label
        # A limit on input per minute also advises fewer tokens, and no output limit cures it.
        if not _ABOUT_OUTPUT.search(words) or "input tokens per min" in words:
            return ""
        lower = self._lower_limit(failure.kind, words, request_bytes // BYTES_PER_TOKEN)
        name = f"{_OUTPUT_OVER}{lower}"
        return name if lower >= SMALLEST_OUTPUT_LIMIT and name not in self._request.refused else ""

    def _lower_limit(self, kind: ErrorKind, words: str, prompt_tokens: int) -> int:
        asked = self._output_limit
        if kind is ErrorKind.INVALID_REQUEST:
            stated = map(int, re.findall(r"(?<![\w.-])\d{4,7}(?![\w-])", words))
            return max((each for each in stated if each < asked), default=asked // 2)
        # Once the prompt is four fifths of the sum, it is the prompt that must shrink.
        return asked // 2 if kind is ErrorKind.CONTEXT_OVERFLOW and asked > prompt_tokens / 4 else 0


def _has_key(value: Any, keys: tuple[str, ...]) -> bool:
    return isinstance(value, dict) and any(
        key in keys or _has_key(inner, keys) for key, inner in value.items()
    )
