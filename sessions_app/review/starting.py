"""Where a session starts, if that is not its repository's current commit."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

import msgspec

from sessions_app.files import forking, recording
from sessions_app.models import Session
from sessions_app.refusals import Conflict
from sessions_app.review import origin
from sessions_app.review.source import Source
from sessions_app.vocabulary import Review


class Start(msgspec.Struct, frozen=True):
    # Without a commit, the repository's current one and its branch.
    commit: str = ""
    base_branch: str = ""
    # A snapshot, to be laid over that commit's files, or over those in its subfolder `under`.
    tree: str = ""
    under: str = ""
    remark: str = ""


def save(root_id: UUID, start: Start) -> None:
    origin.save(_path_of(root_id), start)


def stored(root_id: UUID) -> Start | None:
    return origin.load(_path_of(root_id), Start)


def of(root: Session) -> Start:
    if start := stored(root.pk):
        return start
    if root.forked_from_id:
        raise Conflict("The files that this fork begins with are not on this installation.")
    if root.after and (start := _after(root.after.root, root)):
        save(root.pk, start)
        return start
    return Start()


def as_of(source: Source, moment: datetime | None) -> Start:
    """The commit that a person's checkout was on, as far as its reflog tells. None means now."""
    commit = source.require_commit()
    if moment:
        # The reflog has whole seconds, and a fork's files would undo a commit that came too late.
        when = (moment - timedelta(seconds=1)).astimezone(UTC)
        commit = source.git.commit_at(f"HEAD@{{{when:%Y-%m-%d %H:%M:%S} +0000}}") or commit
    return Start(commit, source.branch() if source.git.contains("HEAD", commit) else "")


def _after(earlier: Session, root: Session) -> Start | None:
    """It goes on from the earlier session's files, unless they were merged or discarded."""
    began = origin.of(earlier.pk)
    is_merged = earlier.review == Review.KEPT and earlier.merged_into
    if not began or is_merged or earlier.review == Review.DISCARDED:
        return None
    if str(Source.around(Path(root.repository)).top) != began.checkouts[0].source_top:
        return None
    tree = recording.refresh(earlier)
    forking.hand_over(earlier, tree, root.pk)
    remark = f"It has the files of “{earlier}”, as uncommitted changes."
    return Start(began.checkouts[0].commit, began.base_branch, tree, remark=remark)


def _path_of(root_id: UUID) -> Path:
    return origin.folder_of(root_id) / "start.json"
