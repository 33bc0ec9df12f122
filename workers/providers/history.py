"""Turns any list of messages into a conversation that every protocol accepts.

Prompts and answers alternate, beginning and ending with a prompt. No text is blank, every call has
a legal name, an id of its own and a result in the next prompt, and nothing signed goes anywhere but
to its origin. Each turn depends only on what came before it, so a history that grows keeps the
prefix that providers cache and sign.
"""

import hashlib
import re

from msgspec import Struct
from msgspec.structs import replace

from sessions_app.vocabulary import PartType
from workers.providers import traits, wire_json
from workers.providers.defaults import Default, Defaults
from workers.providers.options import body_options
from workers.providers.request import (
    AssistantMessage,
    Called,
    Message,
    Request,
    Said,
    SystemNote,
    UserMessage,
)

GO_ON = "Continue."
BRIDGE = "I have the results."
NO_OUTPUT = "(no output)"
# The key in a part's `replay` for the digest of the request that it answered.
PREFIX = "prefix"

_LEGAL_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


class Prompt(Struct):
    """All that lies between two answers, in the order in which it is sent."""

    results: list[Called] = []
    texts: list[str] = []
    notes: list[str] = []


class Answer(Struct):
    parts: list[Said | Called]

    @property
    def said(self) -> list[Said]:
        return [part for part in self.parts if isinstance(part, Said)]

    @property
    def calls(self) -> list[Called]:
        return [part for part in self.parts if isinstance(part, Called)]


class History:
    def __init__(self, request: Request) -> None:
        self.target = target = request.target
        self.conversation = request.conversation
        self.system = request.system if request.system.strip() else ""
        self.tools = [
            replace(tool, description=tool.description.strip() or tool.name)
            for tool in request.tools
        ]
        self.turns: list[Prompt | Answer] = []
        self.fallbacks: list[str] = []
        self.defaults = Defaults(request, self.fall_back)
        self.eager_tool_input = bool(
            self.tools
            and target.provider.protocol in ("anthropic", "bedrock")
            and traits.is_claude_since(target, (4, 0))
            and self.defaults.allow(Default.EAGER_TOOL_INPUT)
        )
        messages, self.continuation_token = _before_continuation(request)
        self._prompt = Prompt()
        self._ids: set[str] = set()
        self._bound = traits.binds_signatures(target)
        self._digest = hashlib.sha256(wire_json.encode([self.system, self.tools]))
        # A signature covers the tools as they are sent, with all that is added to them.
        if self.eager_tool_input and target.provider.protocol == "anthropic":
            self._digest.update(b"eager")
        if hosted := body_options(target).get("tools"):
            self._digest.update(wire_json.encode(hosted))
        for message in messages:
            if isinstance(message, AssistantMessage):
                self._add_answer(message)
            elif message.text.strip():
                self._add_words(message)
        self._close_prompt()

    @property
    def prefix(self) -> str:
        """A digest of the turns so far, where signatures depend on them; else empty."""
        return self._digest.hexdigest()[:32] if self._bound else ""

    def fall_back(self, what: str) -> None:
        if what not in self.fallbacks:
            self.fallbacks.append(what)

    def asks_for_caching(self, *, by_default: bool) -> bool:
        wanted = traits.asks_for_caching(self.target, by_default=by_default)
        chosen = self.target.provider.prompt_caching
        return wanted and self.defaults.allow(Default.PROMPT_CACHING, chosen)

    def _append(self, turn: Prompt | Answer) -> None:
        self.turns.append(turn)
        if self._bound:
            self._digest.update(wire_json.encode(turn))

    def _add_words(self, message: UserMessage | SystemNote) -> None:
        if isinstance(message, UserMessage):
            self._prompt.texts.append(message.text)
        elif traits.takes_system_messages(self.target) and self.defaults.allow(
            Default.SYSTEM_MESSAGES, self.target.provider.system_messages
        ):
            self._prompt.notes.append(message.text)
        else:
            self.fall_back("system_note_as_user_text")
            self._prompt.texts.append(f"<system-update>\n{message.text}\n</system-update>")

    def _close_prompt(self) -> None:
        prompt, self._prompt = self._prompt, Prompt()
        if not prompt.results and not prompt.texts:
            prompt.texts.append(GO_ON)
        if prompt.results and prompt.texts and traits.wants_results_alone(self.target):
            self._append(Prompt(results=prompt.results))
            self._append(Answer([Said(PartType.TEXT, BRIDGE)]))
            prompt = replace(prompt, results=[])
        self._append(prompt)

    def _add_answer(self, message: AssistantMessage) -> None:
        own = message.origin == self.target.origin
        parts = [part if own else replace(part, replay={}) for part in message.parts]
        parts = [part for part in parts if _is_substance(part) or _is_returnable(part)]
        if not any(map(_is_substance, parts)):
            return
        if not own:
            # Some servers reject text after a call. A model's own reply keeps its order.
            parts.sort(key=lambda part: isinstance(part, Called))
        self._close_prompt()
        prefix = self.prefix
        if any(part.replay.get(PREFIX, prefix) != prefix for part in parts if _is_returnable(part)):
            self.fall_back("reasoning_dropped_after_prefix_change")
            parts = [part for part in parts if _is_substance(part)]
        self._append(
            Answer([self._call(p, own=own) if isinstance(p, Called) else p for p in parts])
        )

    def _call(self, call: Called, *, own: bool) -> Called | Said:
        call = replace(
            call,
            name=_legal_name(call.name),
            input=call.input or {},
            result=call.result if call.result.strip() else NO_OUTPUT,
            is_error=call.is_error or call.input is None,
        )
        if not self.tools:
            # Bedrock rejects calls when no tool is offered, and other models answer with more.
            self.fall_back("calls_as_text")
            self._prompt.texts.append(f"[Result of {call.name}]\n{labelled_result(call)}")
            return Said(PartType.TEXT, f"[Called {call.name} with {arguments_text(call)}]")
        call = replace(call, call_id=self._legal_id(call.call_id, own=own))
        self._prompt.results.append(call)
        return call

    def _legal_id(self, given: str, *, own: bool) -> str:
        legal = _MISTRAL_ID if traits.is_mistral(self.target) else _LEGAL_ID
        chosen = given if own and legal.fullmatch(given) else ""
        salt = len(self._ids)
        while not chosen or chosen in self._ids:
            # Nine letters and digits suit every provider.
            chosen = hashlib.sha256(wire_json.encode([given, salt])).hexdigest()[:9]
            salt += 1
        self._ids.add(chosen)
        return chosen


def arguments_text(call: Called) -> str:
    return wire_json.encode(call.input).decode()


def labelled_result(call: Called) -> str:
    """For protocols whose results have no error flag."""
    return f"Error: {call.result}" if call.is_error else call.result


def _before_continuation(request: Request) -> tuple[list[Message], str]:
    """A token takes a reply up where it paused, so the request is the one that began that reply."""
    messages, latest = list(request.messages), ""
    while messages and isinstance(last := messages[-1], AssistantMessage):
        token = last.carry.get("continuation_token") if last.origin == request.target.origin else ""
        if not token or any(isinstance(part, Called) for part in last.parts):
            break
        latest = latest or token
        messages.pop()
    return messages, latest


def _is_substance(part: Said | Called) -> bool:
    return isinstance(part, Called) or (
        part.type is not PartType.REASONING and bool(part.text.strip())
    )


def _is_returnable(part: Said | Called) -> bool:
    return isinstance(part, Said) and part.type is PartType.REASONING and bool(part.replay)


def _legal_name(name: str) -> str:
    name = _NOT_IN_A_NAME.sub("_", name) or "unnamed"
    return (name if name[0].isalpha() or name[0] == "_" else f"_{name}")[:64]
