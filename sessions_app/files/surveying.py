"""Looks at a tree's files, and compares them with what the record last said.

`known_of` only reads the database and `survey` only the disk, so neither waits on the other's lock.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from uuid import UUID

import msgspec
from django.utils import timezone

from sessions_app import sql, workspaces
from sessions_app.files import git, scanning, trees
from sessions_app.files.store import State, Store
from sessions_app.files.values import FileChange, cause_of, change_of
from sessions_app.models import Part, Session
from sessions_app.vocabulary import Isolation

_KNOWN = """
    SELECT folder, store, now, number, reverts, failure, EXISTS (
        SELECT 1 FROM sessions_app_part JOIN sessions_app_session session ON session.id = session_id
        WHERE files_due AND session.root_id = snapshots.root_id)
    FROM sessions_app_snapshots snapshots WHERE root_id = %s"""


@dataclass(frozen=True)
class Known:
    root_id: UUID
    folder: Path
    store: str = ""
    now: str = ""
    number: int = 0
    reverts: int = 0
    failure: str = ""
    # Whether calls have run that a first snapshot would come too late for.
    had_calls: bool = True
    # Whether a cut-off call or a Revert waits to be finished.
    has_due: bool = False


@dataclass(frozen=True)
class Survey:
    known: Known
    began_at: datetime
    state: State = field(default_factory=State)
    # Why there is no snapshot, if there is none.
    failure: str = ""
    # Since `known`, and since the start. The second is None if it is as the record has it.
    moved: list[FileChange] = field(default_factory=list)
    total: list[FileChange] | None = None
    # False where only one file was looked at.
    is_whole: bool = True

    @property
    def tree(self) -> str:
        return self.state.tree

    def once_recorded(self) -> "Survey":
        state = self.state
        known = replace(self.known, store=state.id, now=state.tree, number=state.number, failure="")
        return self if self.failure else replace(self, known=known, moved=[], total=None)


def folder_of(root: Session) -> Path:
    """All of a clone is followed, even where the workspace is one folder of it."""
    if root.isolation == Isolation.BRANCH:
        return workspaces.scratch_folder(root.pk)
    return Path(root.workspace)


def known_of(root_id: UUID) -> Known:
    facts = ("store", "now", "number", "reverts", "failure", "has_due")
    row = next(iter(sql.rows(_KNOWN, root_id)), None)
    found = dict(zip(facts, row[1:], strict=True)) if row else {}
    if row and found["store"]:
        return Known(root_id, Path(row[0]), **found)
    calls = Part.objects.changing().filter(session__root=root_id)
    had_calls = calls.filter(attempt__inherited=False).exists()
    return Known(root_id, folder_of(Session.objects.get(pk=root_id)), had_calls=had_calls, **found)


def survey(
    known: Known,
    only: bytes = b"",
    left_out: Iterable[str] = (),
    even_if_ignored: Collection[bytes] = (),
) -> Survey:
    """With `only`, the other files are not looked at. A failure is part of the result."""
    store, began_at = Store(known.root_id), timezone.now()
    try:
        only = b"" if known.failure else only
        state = scanning.snapshot(store, known.folder, only, left_out, even_if_ignored)
        found = Survey(known, began_at, state, is_whole=not only)
        if state.id != known.store:
            return replace(found, total=store.diff(state.start, state.tree))
        if state.tree == known.now and state.number == known.number:
            return found
        try:
            moved = store.diff(known.now, state.tree)
        except git.GitFailed:
            if store.has_tree(known.now):
                raise
            # The store was restored from a backup that is older than the database's.
            state = _renumbered(store, after=known.number)
            return replace(found, state=state, total=store.diff(state.start, state.tree))
        total = _total(store, state, known.now, moved)
        return replace(found, moved=on_disk(moved, state), total=total)
    except (scanning.CannotFollow, git.GitFailed, OSError) as error:
        return Survey(known, began_at, failure=cause_of(error))


def on_disk(changes: list[FileChange], state: State) -> list[FileChange]:
    """A file that came to be ignored leaves the snapshots, but it was not deleted."""
    return [change for change in changes if change.new or change.name not in state.let_go]


def _renumbered(store: Store, after: int) -> State:
    with store.locked():
        state = store.state()
        state.number = max(state.number, after + 1)
        store.save(state)
    return state


def _total(store: Store, state: State, last: str, moved: list[FileChange]) -> list[FileChange]:
    """Only the files that moved are counted again, so a step costs no more as the work grows."""
    counted, earlier = (last, []) if last == state.start else _remembered_total(store, state)
    if counted != last:
        try:
            moved = store.diff(counted, state.tree)
        except git.GitFailed:
            earlier, moved = [], store.diff(state.start, state.tree)
    total = {change.name: change for change in earlier}
    again = {}
    for change in moved:
        if (first := total.pop(change.name, None)) is None:
            total[change.name] = change
        elif grown := _still_new(first, change):
            total[change.name] = grown
        else:
            again[change.name] = first.old, change.new
    total |= {change.name: change for change in trees.compared(store, again)}
    changes = [total[name] for name in sorted(total)]
    with store.locked():
        store.write("total", msgspec.msgpack.encode((state.start, state.tree, changes)))
    return changes


def _still_new(first: FileChange, then: FileChange) -> FileChange | None:
    """All lines of a text file that the start lacks are added ones, so they need no diff."""
    if first.old or not then.new or first.added is None:
        return None
    if then.added is None or then.removed is None:
        return None
    return change_of(then.name, "", then.new, first.added + then.added - then.removed, 0)


def _remembered_total(store: Store, state: State) -> tuple[str, list[FileChange]]:
    """A tree, and its changes from the start."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        data = (store.path / "total").read_bytes()
        start, tree, changes = msgspec.msgpack.decode(data, type=tuple[str, str, list[FileChange]])
        if start == state.start:
            return tree, changes
    return state.start, []
