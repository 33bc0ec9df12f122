"""Keep, Discard and Revert as people ask for them. Only one works on a tree's files at a time."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from sessions_app import lifecycle, sandbox
from sessions_app.files import recording, reverting, surveying
from sessions_app.lifecycle import review_gate
from sessions_app.lifecycle.change import changing
from sessions_app.lifecycle.review_gate import Kept
from sessions_app.models import Part, Session
from sessions_app.refusals import Conflict, NotFound, NothingToDo, Refused
from sessions_app.review import cloning, keeping, locking, origin
from sessions_app.review.merging import InTheWay
from sessions_app.review.origin import Origin
from sessions_app.review.repository import refusing
from sessions_app.text import storable
from sessions_app.vocabulary import Review

logger = logging.getLogger(__name__)

_HALF_DONE = "A Keep was cut short, and is finished or taken back once this is mended"


@dataclass
class KeepPreview:
    repository: str
    shown: str
    branch: str = ""
    base_branch: str = ""
    commits: int = 0
    has_rest: bool = False
    left_out: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    cannot_keep: str = ""
    cannot_merge: str = ""
    in_the_way: list[str] = field(default_factory=list)


def stamp(root: Session) -> str:
    """It differs once anything has happened in the tree."""
    return str(root.revision)


def preview_keep(session_id: UUID) -> KeepPreview:
    root = _isolated_root(session_id)
    preview = KeepPreview(root.repository, stamp(root))
    try:
        review_gate.require_workspace(root)
        review_gate.turns_if_at_rest(root)
        with refusing("It cannot be kept"), locking.locked(origin.lock_of(root.pk)):
            _fill_in(preview, root, _require_origin(root))
    except Refused as refusal:
        preview.cannot_keep = preview.cannot_merge = str(refusal)
    return preview


def keep(session_id: UUID, actor: str, merge: bool = False, shown: str = "") -> Kept:
    """A repeat changes nothing, except that it merges what was only kept."""
    with _alone_with(_isolated_root(session_id)) as root:
        _settle(root)
        review_gate.require_workspace(root)
        if root.review == Review.KEPT and (root.merged_into or not merge):
            return Kept.of(root)
        _require_as_shown(root, shown)
        began = _require_origin(root)
        # Sessions that are merged at the same time take turns, each onto the last one's result.
        with locking.locked(origin.lock_of_source(began)):
            try:
                with refusing("Nothing was kept"):
                    keeping.decide(root.pk, keeping.begin(root, began, actor, merge))
            finally:
                _settle(root)
    _stop_asking(root, actor)
    return Kept.of(root)


def discard(session_id: UUID, actor: str, shown: str = "") -> Session:
    with _alone_with(_isolated_root(session_id)) as root:
        with suppress(origin.SourceGone):
            _settle(root)
        if root.review == Review.KEPT:
            raise Conflict(f"This work was kept. To drop it, delete the branch {root.kept_branch}.")
        if root.review == Review.OPEN:
            _require_as_shown(root, shown)
            with suppress(OSError):  # Discard is a way out of a full disk.
                origin.save(_mark_of_discard(root.pk), None)
            review_gate.record_discard(root.pk, actor)
            root.refresh_from_db()
        with refusing("It is discarded, but its clone could not be removed"):
            _clear_away(root)
    _stop_asking(root, actor)
    return root


def revert(part_id: UUID, actor: str) -> Part:
    root = Session.objects.filter(tree__parts=part_id).first()
    if root is None:
        raise NotFound("There is no such tool call.")
    if not root.review:
        return reverting.revert(part_id, actor)
    with _alone_with(root):
        _settle(root)
        return reverting.revert(part_id, actor)


def look_at_files(session_id: UUID) -> None:
    """For a tree at rest. Hand edits join a clone's changes, and elsewhere make a check stale."""
    root = Session.objects.filter(tree=session_id).first()
    if root is None or root.is_mirror:
        return
    with suppress(Refused):
        if root.review == Review.OPEN and cloning.is_ready(root):
            with _alone_with(root, seconds=0):
                _require_as_shown(root, "")
        elif root.review == Review.KEPT and cloning.is_ready(root):
            with _alone_with(root, seconds=0):
                _reopen_if_edited(root)
        elif root.check_state and not root.review:
            review_gate.turns_if_at_rest(root)
            recording.doubt_check(root)


def _reopen_if_edited(root: Session) -> None:
    """Or a hand edit that was made after Keep would go unseen, and be pruned with the clone."""
    if recording.has_moved(surveying.known_of(root.pk)):
        recording.refresh(root)
        with changing(root.pk) as change:
            review_gate.reopen(change)


def finish_abandoned() -> None:
    """For the sweeper: what a process was killed in the middle of."""
    marks = origin.unfinished().glob("*")
    for mark in [mark for mark in marks if mark.suffix in (".keep", ".discard", ".partial")]:
        if not (root := Session.objects.filter(pk=mark.stem).first()):
            continue
        try:
            with _alone_with(root, seconds=0):
                mark.with_suffix(".partial").unlink(missing_ok=True)
                _clear_away(root)
                _settle(root)
        except (locking.Busy, origin.SourceGone):
            continue
        except (Refused, OSError) as cause:
            logger.warning("The review of session %s cannot be finished. %s", root.pk, cause)


def _fill_in(preview: KeepPreview, root: Session, began: Origin) -> None:
    preview.base_branch, preview.left_out = began.base_branch, list(map(storable, began.copied))
    with keeping.assembled(root, began, actor="") as works:
        preview.branch = keeping.branch_for(root, began, works)
        preview.commits, preview.has_rest = works[0].agents_commits, works[0].has_rest
        preview.remarks = [remark for work in works for remark in work.remarks]
        try:
            with refusing("It cannot be merged"):
                keeping.plan_merge(root, began, works[0], preview.branch, actor="")
        except Refused as refusal:
            preview.cannot_merge = str(refusal)
            if isinstance(refusal, InTheWay):
                preview.in_the_way = list(map(storable, refusal.paths))


def _isolated_root(session_id: UUID) -> Session:
    root = Session.objects.filter(tree=session_id).first()
    if root is None:
        raise NotFound("There is no such session.")
    if not root.review:
        raise Conflict(
            "This session has no branch of its own, so there is nothing to keep or discard."
        )
    return root


@contextmanager
def _alone_with(root: Session, seconds: float = locking.PATIENCE_SECONDS) -> Iterator[Session]:
    with refusing("Nothing was changed"), locking.locked(origin.lock_of(root.pk), seconds):
        root.refresh_from_db()
        yield root


def _require_origin(root: Session) -> Origin:
    if cloning.is_ready(root) and (began := origin.of(root.pk)):
        return began
    raise NothingToDo("This session has no clone here, so there is nothing to keep.")


def _require_as_shown(root: Session, shown: str) -> None:
    """The files are looked at once more, so that the record has them as they are decided on."""
    review_gate.turns_if_at_rest(root)
    if root.review == Review.OPEN and cloning.is_ready(root):
        with suppress(Refused):
            recording.refresh(root)
        root.refresh_from_db()
    if shown not in ("", stamp(root)):
        raise Conflict(review_gate.CHANGED)


def _settle(root: Session) -> None:
    with refusing(_HALF_DONE):
        keeping.settle(root.pk)
    root.refresh_from_db()


def _mark_of_discard(root_id: UUID) -> Path:
    return origin.unfinished() / f"{root_id}.discard"


def _clear_away(root: Session) -> None:
    if root.review == Review.DISCARDED:
        cloning.remove_clone(root.pk)
        sandbox.forget(root.pk)
        keeping.journal_of(root.pk).unlink(missing_ok=True)
    _mark_of_discard(root.pk).unlink(missing_ok=True)


def _stop_asking(root: Session, actor: str) -> None:
    """A cut turn or a failed check has had its answer."""
    if root.needs_person and root.review != Review.OPEN:
        with suppress(Refused):
            lifecycle.dismiss(root.pk, actor, run_held=False)
        root.refresh_from_db()
