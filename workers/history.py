"""Reads the conversation that a model is shown. Cut attempts are on record but never in it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from uuid import UUID

from django.db.models import QuerySet

from sessions_app import told
from sessions_app.models import Attempt, Note, Part, Session, Turn
from sessions_app.prepared import prepared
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

MAX_RESTATED_PROMPT_CHARACTERS = 2000
_GO_ON = UserMessage("Go on from where you stopped, and end with your answer.")
_TRY_AGAIN = UserMessage("Your last reply was malformed, and nothing in it was run. Try again.")


@dataclass(frozen=True)
class Entry:
    position: float
    message: Message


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

    def messages(self) -> list[Message]:
        messages: list[Message] = [self.summary] if self.summary else []
        messages += [entry.message for entry in self.entries]
        return messages + [SystemNote(note.text) for note in self.waiting_notes]


def load(session: Session, model: str) -> History:
    compaction = next(iter(_last_compaction(session.pk)), None)
    since = (compaction.summarizes_before or 0) if compaction else 0
    compacted_at = compaction.position if compaction else 0

    attempts = _attempts(session.pk, since)
    replies = [
        a for a in attempts if (a.state, a.purpose) == (AttemptState.COMPLETED, Purpose.REPLY)
    ]
    parts: dict[UUID, list[Part]] = defaultdict(list)
    for part in _parts_of_replies(session.pk, since):
        parts[part.attempt_id].append(part)

    refusals = [a.position for a in attempts if a.error_kind == ErrorKind.INVALID_REQUEST]
    # A signature covers all that came before it, so compaction voids the earlier ones. So does a
    # rejected request: the key may now be another account's, and they would fail every request.
    signed_after = max([compacted_at, *refusals])
    entries = []
    for reply in replies:
        entries += _reply_entries(reply, parts[reply.pk], signed=reply.position > signed_after)
    notes = _notes(session.pk)
    for note in notes:
        if note.attempt and note.attempt.position > since:
            entries.append(Entry(note.attempt.position - 0.25, SystemNote(note.text)))
    for turn in _turns(session.pk, since):
        if not turn.was_withdrawn:
            entries.append(Entry(turn.position or 0, UserMessage(turn.prompt)))

    entries = _with_resumes_worded(sorted(entries, key=lambda entry: entry.position))
    overflow = ErrorKind.CONTEXT_OVERFLOW
    overflows = [
        a.position
        for a in attempts
        if a.error_kind == overflow and a.model == model and a.turn.error_kind == overflow
    ]

    return History(
        summary=_summary(session, compaction, since) if compaction else None,
        entries=_without_what_overflowed(entries, overflows),
        replies=replies,
        compacted_at=compacted_at,
        waiting_notes=[note for note in notes if note.attempt is None],
    )


def _reply_entries(reply: Attempt, parts: list[Part], signed: bool) -> list[Entry]:
    message = AssistantMessage(
        [_part(part) for part in parts], reply.origin if signed else "", reply.carry
    )
    entries = [Entry(reply.position, message)]
    if reply.ending == Ending.BAD_GENERATION:
        entries.append(Entry(reply.position + 0.5, _TRY_AGAIN))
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
        if entry.message != UserMessage(""):
            worded.append(entry)
        elif isinstance(last, AssistantMessage) and not _has_calls(last):
            worded.append(Entry(entry.position, _GO_ON))
    return worded


def _without_what_overflowed(entries: list[Entry], overflows: list[int]) -> list[Entry]:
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


@prepared
def _last_compaction(session_id: UUID) -> QuerySet[Attempt]:
    compactions = Attempt.objects.filter(session=session_id, purpose=Purpose.COMPACTION)
    return compactions.filter(state=AttemptState.COMPLETED).order_by("-position")[:1]


@prepared
def _attempts(session_id: UUID, since: int) -> QuerySet[Attempt]:
    return Attempt.objects.filter(session=session_id, position__gte=since).order_by("position")


@prepared
def _parts_of_replies(session_id: UUID, since: int) -> QuerySet[Part]:
    replies = Attempt.objects.filter(
        session=session_id, position__gte=since, purpose=Purpose.REPLY, state=AttemptState.COMPLETED
    )
    return Part.objects.filter(attempt__in=replies).defer("diff", "raw_arguments").order_by("index")


@prepared
def _notes(session_id: UUID) -> QuerySet[Note]:
    return Note.objects.filter(session=session_id).select_related("attempt").order_by("created_at")


@prepared
def _turns(session_id: UUID, since: int) -> QuerySet[Turn]:
    return Turn.objects.filter(session=session_id, position__gte=since)
