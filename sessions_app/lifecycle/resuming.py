"""Resume, and Restart of a subagent: a person takes up a turn that was cut."""

from collections.abc import Mapping
from functools import partial
from uuid import UUID

from sessions_app import sql
from sessions_app.lifecycle import queueing, requests, sets, validation
from sessions_app.lifecycle.change import Change
from sessions_app.lifecycle.sessions import set_policies
from sessions_app.lifecycle.totals import spent_usd
from sessions_app.models import Session, Turn
from sessions_app.refusals import Conflict, NothingToDo, Refused
from sessions_app.transitions import OPEN_TURN
from sessions_app.vocabulary import EventType

NOTHING_TO_RESUME = "There is nothing to resume: it finished, is running, or was resumed already."


def resume(
    session_id: UUID,
    actor: str,
    model: str | None = None,
    turn_id: UUID | None = None,
    budget_usd: float | None = None,
    note: str | None = None,
) -> Turn:
    """Also restarts a subagent. With `turn_id`, only if that is still the turn to resume.

    With the budget spent and no new one given, the turn is made, and fails with that cause.
    """
    shown = {sql.as_id(Session, session_id): turn_id}
    even_if_spent = budget_usd is None
    return sets.only(resume_all(shown, actor, model, budget_usd, even_if_spent, note))


def resume_all(
    shown: Mapping[UUID, UUID | None],
    actor: str,
    model: str | None = None,
    budget_usd: float | None = None,
    even_if_spent: bool = False,
    note: str | None = None,
) -> sets.Results[Turn]:
    """`shown` has the turn that the person saw for each session, or None for whichever was cut.

    `budget_usd` becomes the budget of each tree that has spent its own. `note` is left for each
    session that is resumed, and goes with its first request.
    """
    validation.require_budget(budget_usd)
    act = partial(
        _resume_tree,
        shown=shown,
        model=model,
        budget_usd=budget_usd,
        even_if_spent=even_if_spent,
        note=None if note is None else validation.require_text(note, "note"),
    )
    return sets.decide(shown, actor, act)


def budget_is_spent(root: Session) -> bool:
    return root.budget_usd is not None and spent_usd(root) >= root.budget_usd


def _resume_tree(
    change: Change,
    named: list[Session],
    shown: Mapping[UUID, UUID | None],
    model: str | None,
    budget_usd: float | None,
    even_if_spent: bool,
    note: str | None,
) -> sets.Results[Turn]:
    validation.require_native(change.root)
    results: sets.Results[Turn] = {}
    # Children first, so that a parent finds them at work and waits for them.
    for session in reversed(named):
        try:
            cut = _require_resumable(session, shown[session.pk])
            if not even_if_spent:
                _require_room(change.root, budget_usd)
            if note:
                requests.require_room_for_note(session)
            validation.switch_model(session, model, None)
        except Refused as refusal:
            results[session.pk] = refusal
            continue
        if budget_usd is not None and budget_is_spent(change.root):
            set_policies(change, change.root, {"budget_usd": budget_usd})
        results[session.pk] = _resume_one(change, session, cut)
        if note:
            requests.leave_note(change, session, note)
    return results


def _require_resumable(session: Session, turn_id: UUID | None) -> Turn:
    cut = queueing.resumable_turn(session)
    if cut is None or turn_id not in (None, cut.pk):
        raise NothingToDo(NOTHING_TO_RESUME)
    return cut


def _require_room(root: Session, budget_usd: float | None) -> None:
    if budget_is_spent(root) and (budget_usd or 0) <= spent_usd(root):
        raise Conflict(
            f"The budget of ${root.budget_usd:g} is spent, so the turn would end at once. "
            f"Raise it above ${spent_usd(root):.4g} to resume."
        )


def _resume_one(change: Change, session: Session, cut: Turn) -> Turn:
    at_work = Turn.objects.filter(session__parent=session, state__in=OPEN_TURN)
    if at_work.exclude(position=None).exists():
        turn = queueing.resume_after_subagents(change, session, cut)
    else:
        turn = queueing.resume_turn(change, session, cut)
    queueing.restate_models(change, session)
    if session.parent_id:
        parent = change.session(session.parent_id)
        change.emit(parent, EventType.SUBAGENT_RESTARTED, child_id=str(session.pk))
    return turn
