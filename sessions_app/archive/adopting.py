"""An import's last transaction, which makes a stored tree part of the record."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from sessions_app import audit, workspaces
from sessions_app.archive import format, rows
from sessions_app.files import surveying
from sessions_app.lifecycle.change import Change, changing
from sessions_app.lifecycle.settling import cut, error_fields
from sessions_app.models import Event, Note, Part, Session, Turn
from sessions_app.models.snapshots import Snapshots
from sessions_app.refusals import Invalid
from sessions_app.review import origin
from sessions_app.values import Failure
from sessions_app.vocabulary import (
    ErrorKind,
    EventType,
    Isolation,
    OnInterrupt,
    Review,
    Trigger,
    TurnState,
)

_NEVER_BEGAN = Failure(
    ErrorKind.CANCELLED, sentence="This had not begun when the session was exported."
)


def adopt(export: format.Export, actor: str) -> None:
    root_id = export.sessions[0].id
    has_clone = origin.of(root_id) is not None and workspaces.scratch_folder(root_id).is_dir()
    with changing(root_id, actor) as change:
        sessions = [(change.session(entry.id), entry) for entry in export.sessions]
        for session, entry in sessions:
            session.source, session.external_id = entry.source, entry.external_id
            session.current_turn_id = entry.current_turn_id
            session.on_interrupt = OnInterrupt.ASK  # Or settling a turn would start the next.
            change.emit(
                session, EventType.SESSION_IMPORTED, exported_at=export.exported_at.isoformat()
            )
        _settle_open_turns(change, export)
        for session, entry in sessions:
            session.on_interrupt = entry.on_interrupt
            if not session.is_mirror:
                _find_workspace(change, session, has_clone)
        _adopt_snapshots(change, export.sessions[0].workspace)
    if breaches := audit.breaches(root_id):
        raise Invalid(f"The export breaks the record's laws. {breaches[0]}")
    with suppress(OSError):
        if change.root.workspace == str(scratch := workspaces.scratch_folder(root_id)):
            scratch.mkdir(parents=True, exist_ok=True)


def _settle_open_turns(change: Change, export: format.Export) -> None:
    """Work that had begun is aborted, so that it can be resumed. The rest is cancelled."""
    actor = change.actor
    alive = {
        turn.id: export.exported_at if turn.alive_at_export else turn.last_alive_at
        for entry in export.sessions
        for turn in entry.turns
    }
    found = Turn.objects.filter(session__root=change.root, ended_at=None)
    turns = [change.track_turn(turn) for turn in found.order_by("-session__depth", "created_at")]
    begun = [turn for turn in turns if _had_begun(turn)]
    for turn in turns:
        # Whatever it waited for will not come, and no child's end may wake it.
        state = TurnState.RUNNING if turn in begun else TurnState.QUEUED
        change.update(turn, state=state, waiting_for="")
    for turn in turns:
        if turn in begun:
            ended_at = alive[turn.pk] or _last_event_of(turn)
            cut(change, turn, Failure(ErrorKind.UNFINISHED), ended_at=ended_at)
            change.actor = actor
        else:
            position = turn.position or change.session(turn.session_id).last_seq + 1
            fields = {"position": position, "lease_expires_at": None}
            with change.ending_at(export.exported_at):
                change.move(turn, TurnState.CANCELLED, **fields, **error_fields(_NEVER_BEGAN))


def _last_event_of(turn: Turn) -> datetime:
    """For a file that does not say when the turn was last alive."""
    events = Event.objects.filter(session=turn.session_id, turn=turn).order_by("seq")
    return events.values_list("created_at", flat=True).last() or turn.created_at


def _had_begun(turn: Turn) -> bool:
    asked_for = turn.trigger == Trigger.RESUME or turn.call_id is not None
    return turn.position is not None and (asked_for or turn.started_at is not None)


def _adopt_snapshots(change: Change, exported_workspace: str) -> None:
    root, calls = change.root, Part.objects.filter(session__root=change.root)
    calls.filter(files_due=True).update(files_due=None)
    fields = {"folder": str(surveying.folder_of(root))}
    if root.workspace != exported_workspace:
        fields["store"] = ""
    if calls.filter(files__unknown=rows.UNFINISHED).exists():
        fields["failure"] = rows.UNFINISHED
        root.files_changed = root.lines_added = root.lines_removed = None
    Snapshots.objects.filter(pk=root.pk).update(**fields)


def _find_workspace(change: Change, session: Session, has_clone: bool) -> None:
    """A file must not be a way around `workspace_roots`."""
    scratch = workspaces.scratch_folder(change.root.pk)
    if session.isolation == Isolation.BRANCH:
        if (
            has_clone
            and Path(session.workspace).is_relative_to(scratch)
            and ".." not in session.workspace
        ):
            return
        # The folder that it gets instead is its own too, but there is nothing to keep from it.
        session.isolation = str(Isolation.NONE)
        if session.review == Review.OPEN:
            session.review = ""
    elif session.workspace == str(scratch) or _is_usable(session.workspace):
        return
    text = (
        f"This session was imported. Its workspace was {session.workspace}, which cannot be used "
        f"here. It is now {scratch}, which has none of the earlier files."
    )
    session.workspace = str(scratch)
    note = Note.objects.create(session=session, text=text, created_by=change.actor)
    change.emit(session, EventType.NOTE_ADDED, note_id=str(note.pk))


def _is_usable(workspace: str) -> bool:
    try:
        return workspaces.require_workspace(workspace) == Path(workspace)
    except Invalid:
        return False
