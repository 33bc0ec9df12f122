"""What Resume or Restart would do, shown before a person presses it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Count, Q

from sessions_app.files import reading
from sessions_app.files.values import listed
from sessions_app.lifecycle.queueing import holds_queue, queue_of, resumable_turn
from sessions_app.lifecycle.resuming import budget_is_spent
from sessions_app.models import Attempt, Part, Session, Turn
from sessions_app.timeline.wording import counted, describe_call
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import AttemptState, Purpose, ToolState, TurnState


@dataclass
class CutCall:
    call: str
    # Such as "changed 2 files: a.py, b.py". Empty where that is unknown.
    changed: str
    # Turnwatch's own steps do. The model's calls never do.
    runs_again: bool = False
    may_not_have_started: bool = False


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
    # The restarted subagents that it waits for first, so that it answers once.
    awaited_subagents: int = 0
    # The calls of `in_doubt` again, with what each is known to have changed.
    cut_calls: list[CutCall] = field(default_factory=list)
    # What its calls and its subagents' have changed so far, in words. Empty if none could have.
    changed: str = ""


def resume_previews(sessions: Collection[Session]) -> dict[Session, ResumePreview]:
    """For those that can be resumed, as it would be if all were resumed together."""
    together = {session.pk for session in sessions if resumable_turn(session)}
    previews = ((s, resume_preview(s, together)) for s in sessions if s.pk in together)
    return {session: preview for session, preview in previews if preview}


def resume_preview(session: Session, together: Collection[UUID] = ()) -> ResumePreview | None:
    """None where there is nothing to resume."""
    turn = resumable_turn(session)
    if turn is None:
        return None
    steps = session.attempts.filter(state=AttemptState.COMPLETED, purpose=Purpose.REPLY).count()
    asked_for = session.parts.filter(attempt__purpose=Purpose.REPLY)
    ran = asked_for.filter(state__in=[ToolState.COMPLETED, ToolState.FAILED]).count()
    attempts = session.attempts.filter(turn__in=_unanswered_chain(turn))
    cut = Part.objects.filter(attempt__in=attempts, state=ToolState.INTERRUPTED)
    in_doubt = cut.select_related("attempt")
    at_work = session.children.filter(Q(state__in=OPEN_TURN) | Q(pk__in=list(together)))
    return ResumePreview(
        turn_id=turn.pk,
        model=session.model,
        kept=_kept(steps, ran),
        asked_again=_asked_again(session, attempts.order_by("position").last()),
        in_doubt=[describe_call(call) for call in in_doubt],
        result_goes_to=_recipient(session, together),
        held_prompts=queue_of(session).count(),
        budget_spent=budget_is_spent(session.root),
        awaited_subagents=0 if session.is_mirror else at_work.count(),
        cut_calls=[
            CutCall(
                describe_call(call),
                _changed_by_call(call),
                call.attempt.is_own,
                call.may_not_have_started,
            )
            for call in in_doubt
        ],
        changed="" if session.is_mirror else _changed_so_far(session),
    )


def _changed_by_call(call: Part) -> str:
    files = call.call_files
    if files.changes is None:
        return ""
    paths = listed([change.path for change in files.changes], files.count)
    what = f"{counted(files.count, 'file')}: {paths}" if files.count else "no files"
    others = ", ".join(map(str, files.alongside))
    return f"it or {others} changed {what}" if others else f"changed {what}"


def _changed_so_far(session: Session) -> str:
    calls = reading.calls_from(session).changing()
    ran, known = calls.aggregate(
        ran=Count("pk"), known=Count("pk", filter=Q(files__has_key="changes"))
    ).values()
    paths, doubt = reading.changed_by(session) if known else ([], "")
    files = f"{counted(len(paths), 'file')}: {listed(paths, most=20)}.{doubt}"
    sentences = [files] if paths else []
    if ran > known:
        sentences.append(f"What {counted(ran - known, 'call')} changed is unknown.")
    return " ".join(sentences) or ("No files." if ran else "")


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
    if last.is_own:
        return _own_step_again(last)
    if last.state != AttemptState.COMPLETED:
        return f"Step {last.step}. Its cut attempt stays on record and is not sent to the model."
    return "Nothing. The model is told how each call ended, and goes on from there."


def _own_step_again(last: Attempt) -> str:
    state = last.parts.values_list("state", flat=True).first()
    if last.purpose != Purpose.CHECK:
        if state == ToolState.COMPLETED:
            return "The first step, which was never sent."
        is_setup = last.purpose == Purpose.SETUP
        return "Setup runs again." if is_setup else "The workspace is prepared again."
    if state == ToolState.FAILED:
        return "Nothing. The model is told that the check failed."
    return "The check runs again. The model is asked only if it fails."


def _recipient(session: Session, together: Collection[UUID]) -> str:
    parent = session.parent
    if parent is None:
        return "This session."
    if session.calls.filter(state=ToolState.RUNNING).exists():
        return f"“{parent}”, through the task call that still waits for it."
    current = parent.current_turn
    waits = parent.pk in together or (current and current.awaits_restarted_subagents)
    if waits and not parent.is_mirror:
        return f"“{parent}”, which waits for it."
    if parent.state == TurnState.CANCELLED:
        return f"“{parent}” shows it, but was stopped and will not be woken."
    if current and not current.is_open and holds_queue(current) and not parent.is_mirror:
        return f"“{parent}”, once that is resumed{'' if current.dismissed_at else ' or dismissed'}."
    return f"“{parent}”, once, as a new turn."
