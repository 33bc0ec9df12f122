"""Stores what a look at the files found. Only `refresh` touches the disk."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from sessions_app import sql
from sessions_app.files import neighbours, surveying
from sessions_app.files.measuring import After, Before
from sessions_app.files.surveying import Survey
from sessions_app.files.values import MAX_LISTED_FOR_A_CALL, MAX_LISTED_FOR_A_TREE, CallFiles
from sessions_app.lifecycle import checking
from sessions_app.lifecycle.change import Change, changing
from sessions_app.models import Part, Session
from sessions_app.models.snapshots import Snapshots
from sessions_app.refusals import Conflict
from sessions_app.text import storable
from sessions_app.vocabulary import CheckState, EventType


def refresh(root: Session, left_out: Iterable[str] = ()) -> str:
    """Takes a snapshot now, and returns its tree. The first one is the tree's start."""
    survey = surveying.survey(surveying.known_of(root.pk), left_out=left_out)
    known = survey.known
    if survey.total is not None or survey.failure != known.failure:
        with changing(root.pk) as change:
            _record(change, row_of(change), survey, outside_any_call=True)
    if survey.failure:
        raise Conflict(f"The files cannot be followed. {survey.failure}")
    return survey.tree


def has_moved(known: surveying.Known) -> bool:
    """Whether the files differ from the last snapshot on record. It records nothing."""
    return bool(known.store) and not known.failure and surveying.survey(known).tree != known.now


def doubt_check(root: Session) -> None:
    """Makes a check's result stale if the files have changed since.

    It is for a folder that others work in too: unlike `refresh`, it adds nothing to the changes.
    """
    if root.check_state not in (CheckState.PASSED, CheckState.FAILED):
        return
    known = surveying.known_of(root.pk)
    if has_moved(known):
        with changing(root.pk) as change:
            if row_of(change).number == known.number:
                checking.files_changed(change)


def start_call(change: Change, before: Before) -> dict[str, Any] | None:
    """The columns to store with `running`. None if a Revert has outdated the snapshot."""
    survey, row = before.survey, row_of(change)
    if row.reverts != survey.known.reverts:
        return None
    outside = survey.moved if _record(change, row, survey, outside_any_call=True) else []
    files = CallFiles(
        before=survey.tree,
        unknown=storable(survey.failure),
        outside=outside[:MAX_LISTED_FOR_A_CALL],
        outside_count=len(outside),
    )
    return {"files": files.as_json()}


def end_call(change: Change, call: Part, after: After) -> dict[str, Any]:
    """The columns to store for the call."""
    record(change, after.survey)
    if after.changes is None:
        checking.files_changed(change)
    files = replace(
        call.call_files,
        after=after.survey.tree,
        changes=after.changes and after.changes[:MAX_LISTED_FOR_A_CALL],
        count=len(after.changes or []),
        unknown=storable(after.unknown),
        alongside=after.alongside,
    )
    return {"files": files.as_json(), "files_due": None}


def record(change: Change, survey: Survey) -> None:
    if survey.total is not None or survey.failure or survey.known.failure:
        _record(change, row_of(change), survey, outside_any_call=False)


def row_of(change: Change) -> Snapshots:
    found = sql.fetch(Snapshots, "WHERE root_id = %s", change.root.pk, defer=("changes", "outside"))
    return next(iter(found), None) or Snapshots.objects.create(root=change.root)


def _record(change: Change, row: Snapshots, survey: Survey, outside_any_call: bool) -> bool:
    """Returns whether what moved is known to have changed outside any call."""
    state, known = survey.state, survey.known
    if survey.failure:
        if row.failure != storable(survey.failure):
            _update(row, failure=storable(survey.failure))
            _tell(change, row)
        return False
    is_first, had_failed = row.store != state.id, bool(row.failure)
    # Subagents' snapshots may be stored in another order than they were taken in.
    if survey.total is None or (not is_first and state.number <= row.number):
        if had_failed and known.failure:
            _update(row, failure="")
            _tell(change, row)
        return False

    is_outside = outside_any_call and bool(survey.moved) and not had_failed
    is_outside = is_outside and row.number == known.number and not neighbours.is_busy(row.pk)
    fields: dict[str, Any] = {"now": state.tree, "number": state.number, "failure": ""}
    fields["changes"] = msgspec.to_builtins(survey.total[:MAX_LISTED_FOR_A_TREE])
    if is_first:
        fields |= {"store": state.id, "start": state.start, "folder": str(known.folder)}
        fields |= {"began_late": known.had_calls, "outside": []}
    if is_outside:
        [[earlier]] = sql.values(Snapshots, ("outside",), "WHERE root_id = %s", row.pk)
        paths = dict.fromkeys([*earlier, *(each.path for each in survey.moved)])
        fields["outside"] = list(paths)[-MAX_LISTED_FOR_A_TREE:]
    is_plain_start = is_first and not (known.had_calls or had_failed or survey.total)
    has_moved = row.now != state.tree or had_failed
    _update(row, count=len(survey.total), **fields)
    if is_plain_start:
        _set_totals(change.root, row)
    elif has_moved or is_first:
        _tell(change, row, survey)
    return is_outside


def _update(row: Snapshots, **fields: Any) -> None:
    vars(row).update(fields)
    sql.update(Snapshots, [row.pk], **fields)


def _tell(change: Change, row: Snapshots, survey: Survey | None = None) -> None:
    root = change.root
    _set_totals(root, row, survey)
    change.emit(
        root,
        EventType.FILES_CHANGED,
        tree=None if row.failure else row.now,
        files_changed=root.files_changed,
        lines_added=root.lines_added,
        lines_removed=root.lines_removed,
    )
    checking.files_changed(change)


def _set_totals(root: Session, row: Snapshots, survey: Survey | None = None) -> None:
    if row.failure or row.began_late:
        root.files_changed = root.lines_added = root.lines_removed = None
        return
    changes = survey.total if survey and survey.total is not None else row.listed
    root.files_changed = row.count
    root.lines_added = sum(each.added or 0 for each in changes)
    root.lines_removed = sum(each.removed or 0 for each in changes)
