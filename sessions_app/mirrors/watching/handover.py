"""Gives a restarted subagent's result to its parent, which the source itself would never tell."""

from dataclasses import dataclass
from uuid import UUID

from sessions_app import told
from sessions_app.lifecycle.change import changing_session
from sessions_app.mirrors import prompts
from sessions_app.models import Handover, Part, Session, Turn
from sessions_app.text import clip_middle
from sessions_app.vocabulary import EventType, PartType, Purpose, ToolState, TurnState


@dataclass(frozen=True)
class Due:
    child_id: UUID
    parent: Session
    text: str

    @property
    def wakes_parent(self) -> bool:
        return self.parent.state != TurnState.CANCELLED


def due(watch: str) -> list[Due]:
    owed = Handover.objects.filter(child__watch=watch, child__current_turn__answered=True)
    found = (_due(each) for each in owed.select_related("child__parent", "child__current_turn"))
    return [each for each in found if each]


def mark_done(done: Due) -> None:
    with changing_session(done.parent.pk) as (change, parent):
        Handover.objects.filter(child=done.child_id).delete()
        change.emit(parent, EventType.SUBAGENT_DELIVERED, child_id=str(done.child_id), route="turn")


def _due(handover: Handover) -> Due | None:
    child, turn, parent = handover.child, handover.child.current_turn, handover.child.parent
    if turn is None or parent is None or (turn.position or 0) <= handover.after_position:
        return None
    text = prompts.subagent_result(child.external_id, child.title, _answer(turn))
    # A crash may have come between sending it and noting that, or the parent asked for it itself.
    sent = parent.turns.filter(prompt=text, created_at__gte=turn.created_at)
    asked = child.calls.filter(state=ToolState.RUNNING) | child.calls.filter(
        state=ToolState.COMPLETED, ended_at__gte=turn.created_at
    )
    # A restart that got no answer may never have arrived, and then this answers someone else.
    restarts = child.turns.filter(position__gt=handover.after_position, prompt=prompts.RESUME)
    if sent.exists() or asked.exists() or not restarts.exists():
        handover.delete()
        return None
    return Due(child.pk, parent, text)


def _answer(turn: Turn) -> str:
    last = turn.attempts.filter(purpose=Purpose.REPLY).latest("position")
    texts = Part.objects.filter(attempt=last, type=PartType.TEXT).order_by("index")
    return clip_middle("\n".join(texts.values_list("text", flat=True)), told.MAX_RESULT_CHARACTERS)
