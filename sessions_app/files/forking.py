"""Gives a fork the files that its original had at one moment."""

import os
from collections.abc import Iterable
from pathlib import Path
from uuid import UUID

from sessions_app.files import git, restoring, scanning
from sessions_app.files.store import EMPTY_TREE, Store
from sessions_app.files.values import NOT_KEPT, FileChange, cause_of, change_of
from sessions_app.models import Session
from sessions_app.refusals import Conflict


def hand_over(original_root: Session, tree_id: str, fork_id: UUID) -> None:
    """The fork gets snapshots of its own, so the original may be pruned."""
    original, fork = Store(original_root.pk), Store(fork_id)
    try:
        if not original.has_tree(tree_id):
            raise Conflict("The snapshots of that moment are not on this installation.")
        with original.locked(), fork.locked():
            fork.take_objects_of(original)
            state, theirs = fork.state(), original.state()
            state.private, state.start = theirs.private, theirs.start
            fork.save(state)
    except (git.GitFailed, OSError) as error:
        fork.remove()
        raise Conflict(f"The files could not be copied. {cause_of(error)}") from error


def lay_out(
    fork_id: UUID, tree_id: str, folder: Path, left_out: Iterable[str] = (), under: str = ""
) -> list[str]:
    """Returns the files whose content was not kept. It is safe to repeat.

    The fork's changes count from what the folder held, or else from its original's start.
    With `under`, the snapshot is of that one folder in it, and the rest stays.
    """
    store = Store(fork_id)
    try:
        with store.locked():
            before = store.state()
            state = scanning.snapshot(store, folder, left_out=left_out)
            if not before.tree:
                state.private = before.private | state.private
                state.start = state.start if state.tree == EMPTY_TREE else state.tree
                store.save(state)
            changes = _changes_towards(store, state.tree, tree_id, under.strip("/"))
            kept = {c.name: c.new for c in changes if not c.new.startswith(NOT_KEPT)}
            restoring.restore(store, folder, kept)
            scanning.snapshot(store, folder, even_if_ignored=[name for name in kept if kept[name]])
    except (scanning.CannotFollow, git.GitFailed, OSError) as error:
        raise Conflict(f"The fork's files could not be laid out. {cause_of(error)}") from error
    return [change.path for change in changes if change.name not in kept]


def _changes_towards(store: Store, now: str, wanted: str, under: str) -> list[FileChange]:
    if under in ("", "."):
        return store.diff(now, wanted)
    found = store.git("rev-parse", "--quiet", "--verify", f"{now}:{under}", ok=(0, 1))
    inner = found.decode().strip() or EMPTY_TREE
    prefix = os.fsencode(under) + b"/"
    return [change_of(prefix + each.name, each.old, each.new) for each in store.diff(inner, wanted)]
