"""What Resume or Restart would do, shown before a person presses it."""

from dataclasses import dataclass
from uuid import UUID

from sessions_app.lifecycle.queueing import holds_queue, queue_of, resumable_turn
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.timeline.wording import counted, describe_call
from sessions_app.vocabulary import AttemptState, Purpose, ToolState, TurnState


@dataclass
class ResumePreview:
    turn_id: UUID
    model: str
    kept: str
    asked_again: str
    # The calls whose outcome is unknown.
    in_doubt: list[str]
    result_goes_to: str
    held_prompts: int
    budget_spent: bool


def resume_preview(session: Session) -> ResumePreview | None:
    """None where there is nothing to resume."""
    turn = resumable_turn(session)
    if turn is None:
        return None
    steps = session.attempts.filter(state=AttemptState.COMPLETED, purpose=Purpose.REPLY).count()
    ran = session.parts.filter(state__in=[ToolState.COMPLETED, ToolState.FAILED]).count()
    attempts = session.attempts.filter(turn__in=_unanswered_chain(turn))
    in_doubt = Part.objects.filter(attempt__in=attempts, state=ToolState.INTERRUPTED)
    root = session.root
    return ResumePreview(
        turn_id=turn.pk,
        model=session.model,
        kept=_kept(steps, ran),
        asked_again=_asked_again(session, attempts.order_by("position").last()),
        in_doubt=[describe_call(call) for call in in_doubt],
        result_goes_to=_recipient(session),
        held_prompts=queue_of(session).count(),
        budget_spent=root.budget_usd is not None and (root.cost_usd or 0) >= root.budget_usd,
    )


def _unanswered_chain(turn: Turn) -> list[Turn]:
    """The turn, and those that it resumed without finishing a step: their cuts are still open."""
    chain = [turn]
    while chain[-1].step == 1 and chain[-1].resumes:
        chain.append(chain[-1].resumes)
    return chain


def _kept(steps: int, ran: int) -> str:
    if not steps:
        return "The prompt. No step had finished."
    sentence = f"The prompt and {counted(steps, 'finished step')}."
    return (
        f"{sentence} {counted(ran, 'tool call')} that ran will not be repeated."
        if ran
        else sentence
    )


def _asked_again(session: Session, last: Attempt | None) -> str:
    if session.is_mirror:
        return f"{session.source} is asked to go on from where it stopped."
    if last is None:
        return "The first step, which was never sent."
    if last.state != AttemptState.COMPLETED:
        return f"Step {last.step}. Its cut attempt stays on record and is not sent to the model."
    return "Nothing. The model is told how each call ended, and goes on from there."


def _recipient(session: Session) -> str:
    parent = session.parent
    if parent is None:
        return "This session."
    if session.calls.filter(state=ToolState.RUNNING).exists():
        return f"“{parent}”, through the task call that still waits for it."
    if parent.state == TurnState.CANCELLED:
        return f"“{parent}” shows it, but was stopped and will not be woken."
    current = parent.current_turn
    if current and not current.is_open and holds_queue(current) and not parent.is_mirror:
        return f"“{parent}”, once that is resumed or dismissed."
    return f"“{parent}”, once, as a new turn."
