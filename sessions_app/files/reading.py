"""What a tree and its calls changed. Lists come from the database, and diffs from the snapshots."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from sessions_app.files import git, scanning, surveying
from sessions_app.files.store import Store
from sessions_app.files.values import FileChange, cause_of, listed
from sessions_app.models import Attempt, Event, Part, Session
from sessions_app.models.part import NOT_RECORDED, NOT_YET, PartQuerySet
from sessions_app.models.snapshots import Snapshots
from sessions_app.refusals import Conflict, NotFound
from sessions_app.text import clip, storable
from sessions_app.vocabulary import EventType

MAX_DIFF_BYTES = 500_000
# The last line of a diff that was longer than that.
CLIPPED = "\\ The rest of this diff is too long to show. The patch has it all.\n"
BEGAN_LATE = "Some calls ran before the first snapshot, so what those changed is unknown."
SHARED = " Other work went on in the folder meanwhile, and may have made some of those changes."
MIRRORED = "It ran in another tool, which takes no snapshots."
_LAST_SEEN = b"# The folder is gone. These are its changes as they were last seen.\n"


@dataclass(frozen=True)
class CallLink:
    part_id: UUID
    session_id: UUID
    name: str
    subject: str


@dataclass(frozen=True)
class TreeFile:
    change: FileChange
    calls: list[CallLink]
    # It also changed, or only changed, outside any call.
    outside: bool


@dataclass(frozen=True)
class TreeChanges:
    files: list[TreeFile]
    # Why the list may not be the whole truth.
    unknown: str | None = None
    count: int = 0


def snapshots_of(session: Session) -> Snapshots | None:
    return Snapshots.objects.filter(pk=session.root_id).first()


def changes_of(session: Session) -> TreeChanges:
    """Of its whole tree, from the start to the last snapshot."""
    row = snapshots_of(session)
    unknown = _why_unknown(session, row)
    if row is None or not row.count:
        return TreeChanges([], unknown)
    links: dict[str, list[CallLink]] = defaultdict(list)
    for call in _with_changes(Part.objects.filter(session__root=session.root_id)):
        link = CallLink(call.pk, call.session_id, call.name, clip(call.subject, 200))
        for change in call.changes or []:
            links[change.path].append(link)
    outside = set(row.outside)
    files = [TreeFile(each, links[each.path], each.path in outside) for each in row.listed]
    if len(files) < row.count:
        unknown = unknown or f"Only {len(files):,} of {row.count:,} changed files are listed."
    return TreeChanges(files, unknown, row.count)


def changed_by(session: Session) -> tuple[list[str], str]:
    """The files that its calls and its descendants' changed, and a doubt to add to that."""
    standing = [c for c in _with_changes(calls_from(session)) if not c.call_files.reverted_at]
    paths = sorted({change.path for call in standing for change in call.changes or []})
    own = {call.session_id for call in standing}
    others = {other.session_id for call in standing for other in call.call_files.alongside}
    return paths, SHARED if others - own else ""


def calls_from(session: Session) -> PartQuerySet:
    """Its own and its descendants'."""
    members = {session.pk}
    below = Session.objects.filter(root=session.root_id, depth__gt=session.depth)
    for pk, parent_id in below.order_by("depth").values_list("pk", "parent_id"):
        if parent_id in members:
            members.add(pk)
    return Part.objects.filter(session__in=members)


def all_changes_of(call: Part) -> list[FileChange]:
    """Also those that its row has no room for."""
    files, store = call.call_files, Store(call.session.root_id)
    if len(files.changes or []) == files.count:
        return files.changes or []
    return surveying.on_disk(store.diff(files.before, files.after), store.state())


def diff_of(session: Session, path: str, part: Part | None = None, context: int = 3) -> str:
    """One file's, for the tree or for one call. Empty for a file whose content is not kept."""
    if part:
        changes = [*(part.changes or []), *part.call_files.outside]
    else:
        changes = row.listed if (row := snapshots_of(session)) else []
    change = next((change for change in changes if change.path == path), None)
    if change is None:
        raise NotFound("That file is not among the changes.")
    if change.is_large:
        return ""
    with _from_snapshots(session) as store:
        diff = store.text_of([change], f"--unified={context}")
    if len(diff) > MAX_DIFF_BYTES:
        diff = diff[: diff.rfind(b"\n", 0, MAX_DIFF_BYTES) + 1] + CLIPPED.encode()
    return storable(diff.decode(errors="replace"))


def patch_of(session: Session) -> bytes:
    row = snapshots_of(session)
    # The snapshots are then all that is left of the work.
    is_gone = row and row.count and row.failure == scanning.GONE.format(row.folder)
    if (unknown := _why_unknown(session, row)) and not is_gone:
        raise Conflict(f"There is no patch, since the changes are unknown. {unknown}")
    if row is None or not row.count:
        return b""
    with _from_snapshots(session) as store:
        changes = row.listed if len(row.changes) == row.count else store.diff(row.start, row.now)
        kept = [change for change in changes if not change.is_large]
        patch = store.text_of(kept, "--binary", "--full-index")
    # git passes over whatever stands before a patch's first file.
    large = [repr(change.path) for change in changes if change.is_large]
    remark = f"# Left out, since their content is not kept: {listed(large, most=100)}\n"
    return (_LAST_SEEN if is_gone else b"") + (remark.encode() if large else b"") + patch


def tree_before(attempt: Attempt) -> str:
    """The last snapshot before it began. Empty if no call has ever had one taken."""
    session = attempt.session
    row = snapshots_of(session)
    calls = Part.objects.changing().filter(session__root=session.root_id)
    if row is None and not (session.is_mirror or calls.exists()):
        return ""
    if attempt.inherited:
        tree = _inherited_tree_before(attempt, row)
    else:
        told = Event.objects.filter(
            session=session.root_id, type=EventType.FILES_CHANGED, part=None
        )
        last = told.filter(created_at__lte=attempt.started_at).order_by("seq").last()
        tree = last.data.get("tree") if last else _true_start(row)
    if not tree:
        why = _why_unknown(session, row) or "No snapshot could be taken then."
        raise Conflict(f"The files of that moment are unknown. {why}")
    return str(tree)


def _inherited_tree_before(attempt: Attempt, row: Snapshots | None) -> str:
    """A fork has its original's calls, but not the events that told of its snapshots."""
    calls = Part.objects.changing().filter(session=attempt.session_id, attempt__inherited=True)
    calls = calls.order_by("attempt__position", "index")
    if call := calls.filter(attempt__position__gte=attempt.position).first():
        return call.call_files.before
    return call.call_files.after if (call := calls.last()) else _true_start(row)


def _true_start(row: Snapshots | None) -> str:
    return row.start if row and not row.began_late else ""


def _why_unknown(session: Session, row: Snapshots | None) -> str | None:
    calls = Part.objects.filter(session__root=session.root_id)
    if session.is_mirror:
        return MIRRORED
    if row is None:
        return NOT_RECORDED if calls.changing().exists() else None
    if row.failure or row.began_late:
        return row.failure or BEGAN_LATE
    return NOT_YET if calls.filter(files_due=True, files__changes__isnull=True).exists() else None


def _with_changes(calls: QuerySet[Part]) -> Iterator[Part]:
    needed = ("session_id", "type", "effect", "state", "name", "arguments", "files", "started_at")
    changed = calls.filter(files__has_key="count")
    return changed.only(*needed).order_by("started_at").iterator(100)


@contextmanager
def _from_snapshots(session: Session) -> Iterator[Store]:
    store = Store(session.root_id)
    if not store.path.is_dir():
        raise Conflict("The session's snapshots are not in this installation's workspaces folder.")
    try:
        yield store
    except (git.GitFailed, OSError) as error:
        raise Conflict(f"The snapshots cannot be read. {cause_of(error)}") from error
