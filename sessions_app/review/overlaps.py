"""Which sessions that await review have changed the same files of one repository."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from uuid import UUID

from sessions_app import scratch
from sessions_app.files import git
from sessions_app.files.store import Store
from sessions_app.files.values import LINK, FileChange
from sessions_app.models import Session, Snapshots
from sessions_app.review import origin
from sessions_app.vocabulary import Review

# How many files one answer may have git merge. The rest are only said to be shared.
MAX_TRIAL_MERGES = 40


@dataclass(frozen=True)
class Overlap:
    session_id: UUID
    title: str
    # The files that both have changed, to different results.
    paths: list[str]
    # Once one is merged, the other will conflict. If this is False, it still may.
    conflicts: bool
    is_kept: bool


def among(roots: Iterable[Session]) -> dict[UUID, list[Overlap]]:
    """Conflicts come first. It makes one query, or none if no two share a repository.

    Work that is kept counts only where it conflicts with work that is not.
    """
    return _overlaps(roots, MAX_TRIAL_MERGES)


def without_git(root: Session, others: Iterable[Session]) -> list[Overlap]:
    """One session's, for use under the write lock. Edits to one text are only said to be shared."""
    return _overlaps([root, *others], trial_merges=0, only=root).get(root.pk, [])


def _overlaps(
    roots: Iterable[Session], trial_merges: int, only: Session | None = None
) -> dict[UUID, list[Overlap]]:
    groups = defaultdict(list)
    for root in roots:
        if root.files_changed and (began := origin.of(root.pk)):
            groups[began.checkouts[0].source_top, began.base_branch].append(root)
    rivals = [group for group in groups.values() if len(group) > 1]
    rows = Snapshots.objects.filter(pk__in=[root.pk for group in rivals for root in group])
    changes = {row.pk: {each.path: each for each in row.listed} for row in rows.only("changes")}
    found: dict[UUID, list[Overlap]] = defaultdict(list)
    allowance = iter(range(trial_merges))
    for one, other in (pair for group in rivals for pair in combinations(group, 2)):
        is_kept, other_is_kept = (root.review == Review.KEPT for root in (one, other))
        if (is_kept and other_is_kept) or only not in (None, one, other):
            continue
        ours, theirs = changes.get(one.pk, {}), changes.get(other.pk, {})
        paths = sorted(p for p in ours.keys() & theirs.keys() if ours[p].new != theirs[p].new)
        clash = any(_clash(one.pk, ours[p], other.pk, theirs[p], allowance) for p in paths)
        if clash or (paths and not (is_kept or other_is_kept)):
            found[one.pk].append(Overlap(other.pk, str(other), paths, clash, other_is_kept))
            found[other.pk].append(Overlap(one.pk, str(one), paths, clash, is_kept))
    return {pk: sorted(each, key=lambda o: not o.conflicts) for pk, each in found.items()}


def _clash(
    one: UUID, ours: FileChange, other: UUID, theirs: FileChange, allowance: Iterator[int]
) -> bool:
    if ours.old != theirs.old:
        return False  # They began from different versions, so only a real merge can tell.
    if not (ours.old and ours.new and theirs.new):
        return True
    old, mine, yours = (version.split()[1] for version in (ours.old, ours.new, theirs.new))
    if len({old, mine, yours}) < 3:
        return False  # One has changed only the mode.
    if None in (ours.added, theirs.added) or LINK in (ours.new[:6], theirs.new[:6]):
        return True
    try:
        return next(allowance, None) is not None and _lines_clash(one, old, mine, other, yours)
    except (git.GitFailed, OSError):
        return False


@lru_cache(maxsize=4096)
def _lines_clash(one: UUID, old: str, ours: str, other: UUID, theirs: str) -> bool:
    with scratch.folder() as folder:
        for root_id, blob in ((one, ours), (one, old), (other, theirs)):
            (folder / blob).write_bytes(Store(root_id).blob(blob))
        # Its status is the number of conflicts.
        merge = git.call(
            *("merge-file", "--quiet", ours, old, theirs),
            git_dir=Store(one).path,
            cwd=folder,
            ok=range(128),
        )
    return merge.returncode > 0
