"""Builds a reply's parts for every protocol, and settles each exactly once.

A decoder names a part with any key it likes. The part is announced when it first has something to
show. One that holds only a signature waits for the next output, so that a failure before anything
was shown can still be retried.
"""

import secrets
import time
from collections.abc import Hashable

from msgspec.structs import replace

from sessions_app.text import clip, storable, storable_json
from sessions_app.values import PartDraft
from sessions_app.vocabulary import Ending, NotRun, PartType
from workers.providers import arguments, limits, slips
from workers.providers.repetition import Repetition
from workers.providers.reply import Listener
from workers.providers.think_tags import Piece, ThinkTags
from workers.providers.wire_json import Json

LABEL_LENGTH = 128
RAW_INPUT_LENGTH = 64 * 1024
RAN_OUT = (Ending.LENGTH, Ending.CONTEXT_FULL)
TAGGED_REASONING = "Text that the model wrote in thinking tags was taken as its reasoning."


class OpenPart:
    __slots__ = ("altered", "closed", "cut", "draft", "half_pair", "pieces", "repetition")

    def __init__(self, kind: PartType) -> None:
        self.draft = PartDraft(index=-1, type=kind)
        self.pieces: list[str] = []
        is_call = kind is PartType.TOOL
        self.repetition = Repetition(
            limits.REPEATED_ARGUMENTS_LENGTH if is_call else limits.REPEATED_TEXT_LENGTH
        )
        self.half_pair = ""
        self.altered = False
        # What the provider itself said of a call: that it has ended, or that it is incomplete.
        self.closed = False
        self.cut = False

    @property
    def content(self) -> str:
        return "".join(self.pieces)


class Assembler:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._parts: dict[Hashable, OpenPart] = {}
        self._announced: list[OpenPart] = []
        self._held: list[OpenPart] = []
        # Only a text that comes before any answer can open with a thinking tag.
        self._tagged: tuple[Hashable, ThinkTags] | None = None
        self._as_sent: dict[Hashable, list[str]] = {}
        self._has_answer = False
        self.findings: list[str] = []
        # The key of the reasoning that the model is in the middle of, if any.
        self.thinking: Hashable | None = None
        self.pings_while_thinking = 0
        # Rises with every sign of progress; the idle deadline watches it.
        self.progress = 0
        self.first_output_at: float | None = None

    def get(self, key: Hashable) -> OpenPart | None:
        return self._parts.get(key)

    def progressed(self) -> None:
        self.progress += 1
        self._listener.progressed()

    def pinged(self) -> None:
        """An event brought nothing. In the middle of reasoning, that is how work looks."""
        if self.thinking is None:
            return
        self.pings_while_thinking += 1
        # After other output, only a part of its own shows that the model is thinking again.
        if self._announced and self._announced[-1].draft.type is not PartType.REASONING:
            self._announce(self.get(self.thinking) or self._open(self.thinking, PartType.REASONING))
        self._listener.progressed()

    def as_sent(self, key: Hashable) -> str:
        """A part's text so far, with any thinking tags still in it."""
        if key in self._as_sent:
            return storable(arguments.mend_surrogates("".join(self._as_sent[key])))
        part = self._parts.get(key)
        return part.content + storable(part.half_pair) if part else ""

    def add_text(self, key: Hashable, kind: PartType, text: str | None) -> None:
        if not text:
            return
        self.progress += 1
        if self._tagged is None or self._tagged[0] != key:
            self._stop_waiting_for_tag()
            if kind is not PartType.TEXT or self._has_answer:
                self._show(key, kind, text)
                return
            self._tagged = key, ThinkTags()
            self._as_sent.setdefault(key, [])
        self._as_sent[key].append(text)
        if self._tagged[1].in_answer:
            self._show(key, kind, text)
        else:
            for piece in self._tagged[1].feed(text):
                self._show_untagged(key, piece)

    def sign(self, key: Hashable, replay: Json) -> None:
        """Keep what must go back with this part. If it is new, it is reasoning with no text."""
        self._stop_waiting_for_tag()
        part = self._parts.get(key)
        if part is None:
            part = self._open(key, PartType.REASONING)
            self._held.append(part)
        part.draft.replay.update(replay)
        self.progressed()

    def call(self, key: Hashable, call_id: str | None = "", name: str | None = "") -> OpenPart:
        """Open a call, or fill in what it still lacks."""
        self._stop_waiting_for_tag()
        self.thinking = None
        part = self._parts.get(key) or self._open(key, PartType.TOOL)
        draft = part.draft
        draft.call_id = draft.call_id or storable(call_id or "")[:LABEL_LENGTH]
        draft.name = draft.name or storable(name or "")[:LABEL_LENGTH]
        if draft.index < 0:
            self.progress += 1
            self._announce(part)
        return part

    def add_arguments(self, call: OpenPart, text: str | None) -> None:
        if text:
            call.pieces.append(text)
            self.progressed()
            call.repetition.add(text)

    def finish(self) -> None:
        """The reply has ended validly, so nothing needs holding back any more."""
        self._stop_waiting_for_tag()
        self.release_held()

    def release_held(self) -> None:
        held, self._held = self._held, []
        for part in held:
            self._start(part)

    def settle(self, ending: Ending | None) -> list[PartDraft]:
        """Close every announced part. No `ending` means that the stream failed."""
        refused = any(part.draft.type is PartType.REFUSAL for part in self._announced)
        for part in self._announced:
            draft = part.draft
            draft.replay = storable_json(draft.replay)
            if draft.type is PartType.TOOL:
                _read_input(part, ending, last=part is self._announced[-1])
                draft.not_run = _barred(ending, refused=refused) or draft.not_run
                draft.call_id = draft.call_id or secrets.token_hex(5)[:9]
            else:
                draft.text = part.content + storable(part.half_pair)
                if part.altered or part.half_pair:
                    # It no longer fits the text, and would fail every later request.
                    draft.replay.pop("signature", None)
        return [part.draft for part in self._announced]

    def _stop_waiting_for_tag(self) -> None:
        if self._tagged:
            key, tags = self._tagged
            self._show_untagged(key, tags.flush())

    def _show_untagged(self, key: Hashable, piece: Piece) -> None:
        kind, text = piece
        if not text:
            return
        if kind is PartType.REASONING:
            # A part of its own, with no signature, so that it never goes back to a provider.
            key, self.findings = (key, "tagged"), [TAGGED_REASONING]
        elif not text.isspace():
            self._has_answer = True
        self._show(key, kind, text)

    def _show(self, key: Hashable, kind: PartType, text: str) -> None:
        self.thinking = key if kind is PartType.REASONING else None
        part = self._parts.get(key) or self._open(key, kind)
        if part.draft.index < 0:
            self._announce(part)
        if part.half_pair or not text.isascii() or "\0" in text:
            text = _mend(part, text)
        if text:
            part.pieces.append(text)
            self._listener.text_added(part.draft.index, text)
            part.repetition.add(text)

    def _open(self, key: Hashable, kind: PartType) -> OpenPart:
        if len(self._parts) >= limits.PARTS:
            raise limits.too_many_parts()
        part = self._parts[key] = OpenPart(kind)
        return part

    def _announce(self, part: OpenPart) -> None:
        self.release_held()
        if part.draft.index < 0:
            self._start(part)

    def _start(self, part: OpenPart) -> None:
        self.first_output_at = self.first_output_at or time.monotonic()
        part.draft.index = len(self._announced)
        self._announced.append(part)
        # A copy, since the listener may hand it to another thread while this one grows.
        self._listener.part_started(replace(part.draft, replay={}))


def _mend(part: OpenPart, text: str) -> str:
    text, part.half_pair = part.half_pair + text, ""
    if "\ud800" <= text[-1] <= "\udbff":
        text, part.half_pair = text[:-1], text[-1]
    mended = storable(arguments.mend_surrogates(text))
    part.altered = part.altered or mended.count("\ufffd") != text.count("\ufffd")
    return mended


def _barred(ending: Ending | None, *, refused: bool) -> NotRun | None:
    """Why no call of this reply may run, however whole it is."""
    if ending is None:
        return NotRun.STREAM_DROPPED
    if ending is Ending.SAFETY or refused:
        return NotRun.BLOCKED
    return NotRun.MALFORMED if ending is Ending.BAD_GENERATION else None


def _read_input(call: OpenPart, ending: Ending | None, *, last: bool) -> None:
    draft, text = call.draft, arguments.mend_surrogates(call.content)
    draft.input_bytes = len(text.encode())
    ran_out = ending in RAN_OUT
    # Silence means "no arguments" only where the model had the chance to write some.
    cut_at_once = (ran_out and last) or (ending is not Ending.STOP and not call.closed)
    if call.cut or (cut_at_once and not text.strip()):
        draft.not_run = NotRun.TRUNCATED
    else:
        try:
            draft.input = arguments.parse(text.strip() or "{}")
        except arguments.ArgumentsError as error:
            if ending is None or (ran_out and (last or error.cut)):
                draft.not_run = NotRun.TRUNCATED
            elif mended := slips.put_right(text.strip()):
                draft.input, found = mended
                draft.findings = [
                    f"The arguments of {draft.name or 'a call'} {slip}, which was put right."
                    for slip in found
                ]
            else:
                draft.not_run, draft.explanation = NotRun.MALFORMED, str(error)
    if draft.input is None:
        draft.raw_input = storable(clip(text, RAW_INPUT_LENGTH))
    elif not draft.name:
        draft.not_run, draft.explanation = NotRun.MALFORMED, "The call names no tool."
