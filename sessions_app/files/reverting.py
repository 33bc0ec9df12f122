"""Takes back one call's changes.

The intent is committed before a file is touched, so a worker finishes what a kill leaves half done.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import UUID

from django.db.models import F
from msgspec.structs import replace

from sessions_app import search
from sessions_app.files import (
    disk,
    git,
    measuring,
    neighbours,
    reading,
    recording,
    restoring,
    surveying,
)
from sessions_app.files.store import Store
from sessions_app.files.surveying import Known
from sessions_app.files.values import NOT_KEPT, FileChange, Other, cause_of, listed, shown
from sessions_app.lifecycle.change import Change, changing
from sessions_app.models import Note, Part
from sessions_app.models.snapshots import Snapshots
from sessions_app.refusals import Conflict, NotFound, Refused
from sessions_app.text import clip
from sessions_app.vocabulary import EventType, Review


@dataclass(frozen=True)
class RevertPreview:
    changes: list[FileChange]
    # Why it cannot be done now, if it cannot.
    refusal: str
    # Their work may be among the changes.
    alongside: list[Other]


def preview(part_id: UUID) -> RevertPreview:
    call, refusal = _load(part_id), ""
    try:
        known = _require_revertible(call)
        with _refusing():
            changes = reading.all_changes_of(call)
            _require_idle(known, changes)
            _require_unchanged(known, changes)
    except Refused as error:
        refusal = str(error)
    return RevertPreview(call.changes or [], refusal, call.call_files.alongside)


def revert(part_id: UUID, actor: str) -> Part:
    """Blocks until the files are back. A repeat changes nothing."""
    call = _load(part_id)
    if call.call_files.reverted_at:
        return call
    _require_revertible(call)
    # A call of this tree takes a snapshot before it starts, and so waits for this lock.
    with _refusing(), (store := Store(call.session.root_id)).locked():
        call = _load(part_id)
        if not call.call_files.reverted_by:
            _begin(call, actor)
        _carry_on(_load(part_id), store)
    return _load(part_id)


def carry_on(part_id: UUID) -> None:
    with _refusing(), (store := Store(_load(part_id).session.root_id)).locked():
        _carry_on(_load(part_id), store)


def _load(part_id: UUID) -> Part:
    calls = Part.objects.filter(pk=part_id, type="tool").select_related("attempt", "session__root")
    if (call := calls.first()) is None:
        raise NotFound("There is no such tool call.")
    return call


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (git.GitFailed, OSError) as error:
        raise Conflict(f"The call was not reverted. {cause_of(error)}") from error


def _require_revertible(call: Part) -> Known:
    if call.call_files.reverted_at:
        raise Conflict("This call was reverted already.")
    if call.changes is None:
        why = call.changes_unknown or "It has not ended."
        raise Conflict(f"What this call changed is unknown, so it cannot be reverted. {why}")
    if not call.changes:
        raise Conflict("This call changed no files.")
    if call.session.root.review == Review.DISCARDED:
        raise Conflict("The session's work was discarded, so its files are gone.")
    known = surveying.known_of(call.session.root_id)
    if not known.folder.is_dir():
        raise Conflict(f"The folder {known.folder} was moved or deleted.")
    return known


def _require_idle(known: Known, changes: list[FileChange]) -> None:
    names = {change.name for change in changes}
    for other in neighbours.at_work(known.folder):
        file = measuring.file_of(other.name, other.input, other.workspace, known.folder)
        if file is None or file in names:
            raise Conflict(
                f"A call of “{other.title}” is at work on these files. "
                "Wait for it to end, or stop it."
            )


def _require_unchanged(known: Known, changes: list[FileChange]) -> None:
    state = Store(known.root_id).state()
    if not (state.tree or state.refusal):
        raise Conflict("This call did not run here: the snapshots of its folder are elsewhere.")
    if lost := [c.path for c in changes if c.old.startswith(NOT_KEPT)]:
        raise Conflict(f"The earlier content of {listed(lost)} was too large to keep.")
    if private := [c.path for c in changes if not disk.is_followable(c.name)]:
        raise Conflict(f"Turnwatch does not write to git's own files: {listed(private)}.")
    since = [c.path for c in changes if disk.read(known.folder, c.name)[0] != c.new]
    if since:
        have = "has" if len(since) == 1 else "have"
        raise Conflict(f"{listed(since)} {have} changed since, so nothing was reverted.")
    if names := restoring.obstructed(known.folder, {c.name: c.old for c in changes}):
        paths = listed([shown(name) for name in names])
        raise Conflict(f"Other files are now in the way of {paths}, so nothing was reverted.")


def _begin(call: Part, actor: str) -> None:
    known, changes = _require_revertible(call), reading.all_changes_of(call)
    _require_idle(known, changes)
    _require_unchanged(known, changes)
    # A write knows its own file even in a folder that cannot be followed.
    with suppress(Conflict):
        recording.refresh(call.session.root)
    with changing(known.root_id, actor) as change:
        # Under the tree's lock this time, so that no call starts between this look and the next.
        _require_idle(known, changes)
        Snapshots.objects.filter(pk=known.root_id).update(reverts=F("reverts") + 1)
        files = replace(call.call_files, reverted_by=actor or "Turnwatch")
        change.update(call, files=files.as_json(), files_due=True)


def _carry_on(call: Part, store: Store) -> None:
    if not (call.files_due and call.call_files.reverted_by):
        return
    known = surveying.known_of(call.session.root_id)
    try:
        changes = reading.all_changes_of(call)
        left = _put_back(known, store, changes)
    except (git.GitFailed, OSError):
        _call_off(call, known, store)
        raise
    # Those that were tracked in spite of a rule would not be found again.
    back = [change.name for change in changes if not (change.new or change.ignored)]
    survey = surveying.survey(known, even_if_ignored=back)
    with changing(known.root_id, call.call_files.reverted_by) as change:
        recording.record(change, survey)
        files = replace(call.call_files, reverted_at=change.now)
        change.update(call, files=files.as_json(), files_due=None)
        if change.root.review == Review.KEPT:
            change.root.review = str(Review.OPEN)
        _tell(change, call, [each.path for each in changes if each not in left], left)


def _put_back(known: Known, store: Store, changes: list[FileChange]) -> list[FileChange]:
    """Returns the files that it left as they are."""
    found = {change: disk.read(known.folder, change.name)[0] for change in changes}
    to_do = [change for change in changes if found[change] == change.new]
    # A file that only ceased to be ignored looks new, and may be a person's, such as .env.
    rules = [change for change in to_do if change.name.endswith(b".gitignore")]
    if not restoring.obstructed(known.folder, versions := {c.name: c.old for c in rules}):
        restoring.restore(store, known.folder, versions)
    new = [change.name for change in to_do if not (change.old or change.ignored)]
    spared = store.ignored(known.folder, new) - versions.keys()
    restoring.restore(store, known.folder, {c.name: c.old for c in to_do if c.name not in spared})
    return [c for c in changes if c.name in spared or found[c] not in (c.old, c.new)]


def _call_off(call: Part, known: Known, store: Store) -> None:
    """Not all could be put back, so what was is changed again."""
    with suppress(git.GitFailed, OSError, Refused):
        changes = [change for change in reading.all_changes_of(call) if not change.is_large]
        undone = [c for c in changes if disk.read(known.folder, c.name)[0] == c.old]
        restoring.restore(store, known.folder, {change.name: change.new for change in undone})
    with changing(known.root_id) as change:
        files = replace(call.call_files, reverted_by="")
        change.update(call, files=files.as_json(), files_due=None)


def _tell(change: Change, call: Part, paths: list[str], left: list[FileChange]) -> None:
    session, kept = change.session(call.session_id), [each.path for each in left]
    change.emit(session, EventType.TOOL_REVERTED, call, files_changed=len(paths), left=kept[:100])
    what = clip(f"{call.name} call ({call.subject})", 300)
    sentences = [f"These files are now as they were before it: {listed(paths, most=50) or 'none'}."]
    if kept:
        sentences.append(f"These were left, being ignored or changed since: {listed(kept)}.")
    for each in change.lineage(session):
        whose = "your" if each == session else f'subagent "{session.title}"\'s'
        text = " ".join([f"A person reverted {whose} {what}.", *sentences])
        note = Note.objects.create(session=each, text=text, created_by=change.actor)
        search.index_notes([note])
        change.emit(each, EventType.NOTE_ADDED, note_id=str(note.pk))
