"""Dismiss, which takes a session off the list of what needs a person, and its undoing."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db.models.functions import Left

from sessions_app import attention, sql
from sessions_app.lifecycle import delivery, queueing, sets
from sessions_app.lifecycle.change import Change
from sessions_app.models import Event, Session, Turn
from sessions_app.refusals import Conflict, NothingToDo
from sessions_app.vocabulary import DECIDED, EventType, OnSubagentDrop

CHANGED_SINCE = "This session has changed since it was shown, so it was not dismissed."
NOTHING_TO_DISMISS = "There was nothing to dismiss."
_NOTHING_TO_UNDO = "There is no dismissal to undo: it was undone, or the session has gone on since."
_PROMPT_CHARACTERS = 200


@dataclass
class NamedSession:
    id: UUID
    title: str


@dataclass
class HeldTurn:
    id: UUID
    session_id: UUID
    trigger: str
    # Its first 200 characters.
    prompt: str


@dataclass
class DismissPreview:
    """All that dismissing one session could do."""

    # Give it back with the dismissal, which is then refused if any of this has changed.
    shown: str
    # Whether the session itself is on the list, and not only for its descendants.
    is_flagged: bool
    dropped_subagents: list[NamedSession]
    # Prompts and late results that wait behind the session or those subagents.
    held: list[HeldTurn]
    # Parents that are held until a person decides about one of these.
    waiting_parents: list[NamedSession]


@dataclass
class Dismissed:
    at: datetime
    session_ids: list[UUID]
    # Those of them whose held turns it started.
    started_ids: list[UUID]


def dismiss_preview(session: Session) -> DismissPreview:
    dropped = _dropped_below(session)
    is_flagged = attention.offers(session, attention.Action.DISMISS)
    held = _held_behind([session, *dropped])
    waiting = _parents_held_for([session, *dropped] if is_flagged else dropped)
    shown = session.current_turn.stamp if session.current_turn else ""
    more = [each.current_turn_id for each in dropped]
    more += [turn.id for turn in held] + [parent.id for parent in waiting]
    if more:
        shown += "~" + hashlib.sha256(repr(more).encode()).hexdigest()[:16]
    return DismissPreview(shown, is_flagged, [_named(each) for each in dropped], held, waiting)


def dismiss(
    session_id: UUID, actor: str, shown: str = "", run_held: bool = True, subagents: bool = True
) -> bool:
    """Returns whether anything was on the list."""
    return sets.did_anything(
        dismiss_all({sql.as_id(Session, session_id): shown}, actor, run_held, subagents)
    )


def dismiss_all(
    shown: Mapping[UUID, str], actor: str, run_held: bool = True, subagents: bool = True
) -> sets.Results[Dismissed]:
    """`shown` has each session's `DismissPreview.shown`, or "" for whatever it needs by now."""
    act = partial(_dismiss_tree, shown=shown, run_held=run_held, subagents=subagents)
    return sets.decide(shown, actor, act)


def undismiss_all(
    dismissals: Mapping[UUID, datetime | None], actor: str
) -> sets.Results[list[UUID]]:
    """Undo each session's dismissal of that time, or the last one in it or below it.

    The sessions are on the list again. Work that the dismissal let go on is not taken back.
    """
    return sets.decide(dismissals, actor, partial(_undismiss_tree, dismissals=dismissals))


def _dismiss_tree(
    change: Change, named: list[Session], shown: Mapping[UUID, str], run_held: bool, subagents: bool
) -> sets.Results[Dismissed]:
    # All are looked at before any is changed, as the person did.
    previews = {session.pk: dismiss_preview(session) for session in named}
    holding = {turn.session_id for preview in previews.values() for turn in preview.held}
    results: sets.Results[Dismissed] = {}
    for pk, preview in previews.items():
        releases = run_held and any(turn.session_id == pk for turn in preview.held)
        meant = [pk] if preview.is_flagged or releases else []
        meant += [each.id for each in preview.dropped_subagents] if subagents else []
        if not meant:
            results[pk] = NothingToDo(NOTHING_TO_DISMISS)
        elif shown[pk] not in ("", preview.shown):
            results[pk] = Conflict(CHANGED_SINCE)
        else:
            results[pk] = Dismissed(
                change.now, meant, [each for each in meant if run_held and each in holding]
            )

    done = (result for result in results.values() if isinstance(result, Dismissed))
    sessions = [change.session(pk) for pk in sorted({pk for one in done for pk in one.session_ids})]
    for session in sessions:
        _dismiss_one(change, session, session.pk in holding, run_held)
    if not change.root.is_mirror:
        for parent_id in {session.parent_id for session in sessions if session.parent_id}:
            delivery.review_calls(change, change.session(parent_id))
    return results


def _dismiss_one(change: Change, session: Session, holds_turns: bool, run_held: bool) -> None:
    turn = change.current_turn(session)
    assert turn, "only a turn can need a person"
    if turn.is_open:
        # `stalled_at` stays, so that the flag returns only after new progress has stopped again.
        change.update(turn, stalled=False)
    else:
        change.update(turn, dismissed_at=change.now, keeps_holding=holds_turns and not run_held)
    change.emit(session, EventType.SESSION_DISMISSED, turn)
    if holds_turns and run_held:
        queueing.promote_next(change, session)


def _undismiss_tree(
    change: Change, named: list[Session], dismissals: Mapping[UUID, datetime | None]
) -> sets.Results[list[UUID]]:
    found = Event.objects.filter(session__root=change.root, type=EventType.SESSION_DISMISSED)
    events = list(found.order_by("created_at"))
    undone: dict[Event, bool] = {}
    results: sets.Results[list[UUID]] = {}
    for top in named:
        below = [e for e in events if top in change.lineage(change.session(e.session_id))]
        at = dismissals[top.pk] or (below[-1].created_at if below else None)
        meant = [event for event in below if event.created_at == at]
        undone |= {event: _undo(change, event) for event in meant if event not in undone}
        restored = [event.session_id for event in meant if undone[event]]
        results[top.pk] = restored or NothingToDo(_NOTHING_TO_UNDO)
    return results


def _undo(change: Change, dismissal: Event) -> bool:
    session = change.session(dismissal.session_id)
    turn = change.current_turn(session)
    if turn is None or turn.pk != dismissal.turn_id or session.review in DECIDED:
        return False
    if turn.dismissed_at == dismissal.created_at:
        change.update(turn, dismissed_at=None, keeps_holding=False)
    elif _is_quietly_stalled(turn):
        change.update(turn, stalled=True)
    else:
        return False
    change.emit(session, EventType.SESSION_UNDISMISSED, turn)
    return True


def _is_quietly_stalled(turn: Turn) -> bool:
    """It was flagged, the flag was dismissed, and it has made no progress since."""
    if turn.stalled or not (turn.lease_expires_at and turn.stalled_at and turn.progress_at):
        return False
    return turn.progress_at <= turn.stalled_at


def _dropped_below(top: Session) -> list[Session]:
    """Every ancestor of a dropped session is flagged too, so only flagged rows are read."""
    flagged = Session.objects.filter(root=top.root_id, needs_person=True, depth__gt=top.depth)
    below: dict[UUID | None, Session] = {}
    for session in flagged.defer("system_prompt").order_by("depth", "pk"):
        if session.parent_id == top.pk or session.parent_id in below:
            below[session.pk] = session
    return [s for s in below.values() if (need := attention.of(s)) and need.only_on_ancestors]


def _held_behind(sessions: Collection[Session]) -> list[HeldTurn]:
    queued = Turn.objects.filter(
        session__in=[session.pk for session in sessions if not session.is_mirror],
        position=None,
        session__current_turn__ended_at__isnull=False,
    )
    start = Left("prompt", _PROMPT_CHARACTERS)
    rows = queued.order_by("created_at", "pk").values_list("pk", "session_id", "trigger", start)
    return [HeldTurn(*row) for row in rows]


def _parents_held_for(sessions: Collection[Session]) -> list[NamedSession]:
    dropped = {
        s.pk: s.parent_id for s in sessions if (need := attention.of(s)) and need.only_on_ancestors
    }
    parents = Session.objects.filter(
        pk__in=set(dropped.values()), on_subagent_drop=OnSubagentDrop.WAIT
    )
    return [
        _named(parent)
        for parent in parents.select_related("current_turn").order_by("pk")
        if parent.current_turn and dropped.keys() & delivery.awaited_by(parent.current_turn)
    ]


def _named(session: Session) -> NamedSession:
    return NamedSession(session.pk, str(session))
