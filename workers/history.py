"""Reads the conversation that a model is shown. Cut attempts are on record but never in it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, takewhile
from uuid import UUID

from sessions_app import sql, told
from sessions_app.models import Attempt, Note, Part, Session, Turn
from sessions_app.text import clip_middle
from sessions_app.vocabulary import (
    AttemptState,
    Ending,
    ErrorKind,
    PartType,
    Purpose,
    ToolState,
    Trigger,
)
from workers.providers.request import (
    AssistantMessage,
    Called,
    Message,
    Said,
    SystemNote,
    UserMessage,
)
from workers.recall import Recall

MAX_RESTATED_PROMPT_CHARACTERS = 2000
_BARE_RESUME = UserMessage("")
_GO_ON = UserMessage("Go on from where you stopped, and end with your answer.")
_TRY_AGAIN = UserMessage("Your last reply was malformed, and nothing in it was run. Try again.")
_CALL_PROPERLY = UserMessage(
    "Your last reply spelled a tool call out as text, so nothing was run. "
    "Make the call through the tool-calling interface, or answer without it."
)


@dataclass(frozen=True)
class Entry:
    position: float
    message: Message

    @cached_property
    def size(self) -> int:
        return size_of(self.message)


@dataclass(frozen=True)
class History:
    # What stands in for the older entries, if they were compacted.
    summary: UserMessage | None
    entries: list[Entry]
    # The completed replies among the entries, oldest first.
    replies: list[Attempt]
    compacted_at: int
    # Notes that no request has carried. They follow the entries.
    waiting_notes: list[Note]
    # Every request since the summarized part, whatever became of it, oldest first.
    attempts: list[Attempt] = field(default_factory=list)
    # The whole session's failures that named a limit or refused an option, oldest first.
    lessons: list[Attempt] = field(default_factory=list)

    def messages(self) -> list[Message]:
        messages: list[Message] = [self.summary] if self.summary else []
        messages += [entry.message for entry in self.entries]
        return messages + [SystemNote(note.text) for note in self.waiting_notes]

    @property
    def size(self) -> int:
        """Of its messages. A reply's entry lasts from step to step, and is measured once."""
        others: list[Message] = [self.summary] if self.summary else []
        others += [SystemNote(note.text) for note in self.waiting_notes]
        return sum(entry.size for entry in self.entries) + sum(map(size_of, others))

    def has_long_unanswered_before(self, turn: Turn) -> bool:
        earlier = [entry for entry in self.entries if entry.position < (turn.position or 0)]
        return any(
            entry != _cut_down(entry) for entry in takewhile(_is_unanswered, reversed(earlier))
        )


def as_lines(message: Message) -> Iterator[str]:
    if not isinstance(message, AssistantMessage):
        yield f"{'Note' if isinstance(message, SystemNote) else 'User'}: {message.text}"
        return
    for part in message.parts:
        if isinstance(part, Called):
            yield f"Call: {part.name} {json.dumps(part.input)}"
            yield f"Result: {part.result}"
        elif part.type != PartType.REASONING:
            yield f"Agent: {part.text}"


def size_of(message: Message) -> int:
    """In bytes."""
    return sum(len(line.encode()) for line in as_lines(message))


class Historian:
    """Tells one session's history again and again, while a worker holds its turn."""

    def __init__(self, session_id: UUID) -> None:
        self.rows = Recall(session_id)
        self._told: dict[tuple[UUID, bool], list[Entry]] = {}
        self._summaries: dict[UUID, UserMessage] = {}

    def entries_of(self, replies: list[Attempt], signed_after: int) -> list[Entry]:
        earlier, self._told = self._told, {}
        for reply in replies:
            key = reply.id, reply.position > signed_after
            self._told[key] = earlier.get(key) or _reply_entries(
                reply, self.rows.parts[reply.id], signed=key[1]
            )
        return list(chain.from_iterable(self._told.values()))

    def summary(self, session: Session, compaction: Attempt) -> UserMessage:
        if compaction.pk not in self._summaries:
            self._summaries = {compaction.pk: _summary(session, compaction, self.rows.since)}
        return self._summaries[compaction.pk]


def load(session: Session, model: str, historian: Historian | None = None) -> History:
    historian = historian or Historian(session.pk)
    rows = historian.rows
    rows.catch_up()
    compaction, since, recent, turns = rows.compaction, rows.since, rows.attempts, rows.turns
    compacted_at = compaction.position if compaction else 0

    attempts = [attempt for attempt in recent if not attempt.is_own]
    checks = [attempt for attempt in recent if attempt.purpose == Purpose.CHECK]
    replies = [
        a for a in attempts if (a.state, a.purpose) == (AttemptState.COMPLETED, Purpose.REPLY)
    ]
    notes = sql.fetch(Note, "WHERE session_id = %s ORDER BY created_at", session.pk)

    # A signature covers all that came before it, so compaction voids the earlier ones. So does a
    # rejected request: the key may now be another account's, and they would fail every request.
    signed_after = max([compacted_at, *(a.position for a in attempts if a.was_rejected)])
    entries = historian.entries_of(replies, signed_after)
    for check in checks:
        failed = (call for call in rows.parts[check.pk] if call.state == ToolState.FAILED)
        entries += (Entry(check.position, _check_failure(call)) for call in failed)
    positions = {a.id: a.position for a in attempts if a.position > since} if notes else {}
    for note in notes:
        if note.attempt_id in positions:
            entries.append(Entry(positions[note.attempt_id] - 0.25, SystemNote(note.text)))
    # These only took up a check that was cut off, so the model needs no cue to go on.
    rechecks = {check.turn_id for check in checks if _opens_its_turn(check, attempts)}
    for turn in turns.values():
        if not turn.was_withdrawn and turn.pk not in rechecks:
            entries.append(Entry(turn.position or 0, UserMessage(turn.prompt)))
    entries = _with_resumes_worded(sorted(entries, key=lambda entry: entry.position))

    return History(
        summary=historian.summary(session, compaction) if compaction else None,
        entries=_without_what_overflowed(entries, _fatal_overflows(attempts, turns, model)),
        replies=replies,
        compacted_at=compacted_at,
        waiting_notes=[note for note in notes if note.attempt_id is None],
        attempts=attempts,
        lessons=rows.lessons,
    )


def _opens_its_turn(check: Attempt, requests: list[Attempt]) -> bool:
    return not any(a.turn_id == check.turn_id and a.position < check.position for a in requests)


def _check_failure(call: Part) -> UserMessage:
    """Our words and not a call's result, since the model made no call."""
    return UserMessage(
        f"When you stopped, Turnwatch ran this project's check, and it failed ({call.summary}). "
        "Mend the cause, or say why you cannot. It runs again when you stop."
        f"\n\n$ {call.subject}\n{call.output}"
    )


def _fatal_overflows(attempts: list[Attempt], turns: dict[UUID, Turn], model: str) -> list[float]:
    """The positions at which what stood before was too long for this model."""
    if not (failed := [a for a in attempts if a.error_kind and a.model == model]):
        return []
    last_step = {a.turn_id: a.position for a in attempts if a.state == AttemptState.COMPLETED}
    positions: list[float] = []
    for attempt in failed:
        turn = turns.get(attempt.turn_id) or attempt.turn
        if attempt.overflowed and turn.error_kind == ErrorKind.CONTEXT_OVERFLOW:
            positions.append(attempt.position)
        # A mere suspicion holds while it is being tried, and afterwards only if it proved right.
        holds = turn.is_open or last_step.get(turn.pk, 0) > attempt.position
        if attempt.suspected_overflow and attempt.was_rejected and holds:
            positions.append((turn.position or 0) - 0.1)
    return positions


def _reply_entries(reply: Attempt, parts: list[Part], signed: bool) -> list[Entry]:
    message = AssistantMessage(
        [_part(part) for part in parts], reply.origin if signed else "", reply.carry
    )
    entries = [Entry(reply.position, message)]
    if reply.ending == Ending.BAD_GENERATION:
        entries.append(Entry(reply.position + 0.5, _TRY_AGAIN))
    elif reply.ending == Ending.WRITTEN_CALL:
        entries.append(Entry(reply.position + 0.5, _CALL_PROPERLY))
    elif reply.ending == Ending.CONTEXT_FULL and not _has_calls(message):
        entries.append(Entry(reply.position + 0.5, _GO_ON))
    return entries


def _part(part: Part) -> Said | Called:
    if part.type != PartType.TOOL:
        return Said(PartType(part.type), part.text, part.replay)
    failed = part.state != ToolState.COMPLETED
    return Called(
        part.call_id or str(part.pk),
        part.name,
        part.input,
        told.call_result(part),
        failed,
        part.replay,
    )


def _with_resumes_worded(entries: list[Entry]) -> list[Entry]:
    """A bare resume says nothing, unless the model had the last word and needs a cue."""
    worded: list[Entry] = []
    for entry in entries:
        last = worded[-1].message if worded else None
        if entry.message != _BARE_RESUME:
            worded.append(entry)
        elif isinstance(last, AssistantMessage) and not _has_calls(last):
            worded.append(Entry(entry.position, _GO_ON))
    return worded


def _without_what_overflowed(entries: list[Entry], overflows: list[float]) -> list[Entry]:
    """Cut down messages that alone were too long for the model, once a new prompt has followed.

    No summary takes in a message that no reply has answered, so it would fail every later turn.
    """
    fitted: list[Entry] = []
    for entry in entries:
        previous = fitted[-1].position if fitted else 0
        if isinstance(entry.message, UserMessage) and any(
            previous < at < entry.position for at in overflows
        ):
            unanswered = list(takewhile(_is_unanswered, reversed(fitted)))
            fitted[len(fitted) - len(unanswered) :] = map(_cut_down, reversed(unanswered))
        fitted.append(entry)
    return fitted


def _is_unanswered(entry: Entry) -> bool:
    return not isinstance(entry.message, AssistantMessage)


def _cut_down(entry: Entry) -> Entry:
    assert not isinstance(entry.message, AssistantMessage)
    text = clip_middle(entry.message.text, MAX_RESTATED_PROMPT_CHARACTERS)
    return Entry(entry.position, type(entry.message)(text))


def _has_calls(message: AssistantMessage) -> bool:
    return any(isinstance(part, Called) for part in message.parts)


def _summary(session: Session, compaction: Attempt, since: int) -> UserMessage:
    texts = (
        compaction.parts.filter(type=PartType.TEXT).order_by("index").values_list("text", flat=True)
    )
    text = "The earlier part of this conversation was replaced by this summary:\n\n" + "".join(
        texts
    )
    prompts = Turn.objects.filter(session=session, started_at__isnull=False)
    prompts = prompts.exclude(prompt="").exclude(trigger=Trigger.SUBAGENT_RESULT)
    if last := prompts.filter(position__lt=since).order_by("position").last():
        prompt = clip_middle(last.prompt, MAX_RESTATED_PROMPT_CHARACTERS)
        text += f"\n\nThe last request in it was:\n\n{prompt}"
    return UserMessage(text)
