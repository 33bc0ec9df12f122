"""Where the private clone of an isolated tree is, and how it is removed."""

import shutil
import stat
from contextlib import suppress
from pathlib import Path
from threading import Event
from uuid import UUID

from sessions_app import workspaces
from sessions_app.files.git import GitFailed
from sessions_app.models import Session
from sessions_app.refusals import Invalid, Refused
from sessions_app.review import origin
from sessions_app.review.origin import Checkout
from sessions_app.review.repository import refusing
from sessions_app.review.source import Source
from sessions_app.review.source import require_cloneable as require_cloneable
from sessions_app.vocabulary import Isolation


def workspace_for(session_id: UUID, folder: Path) -> Path:
    """Where `folder` will be in that session's clone."""
    with refusing(f"{folder} cannot be cloned"):
        source = Source.around(folder)
        if not any(source.top.is_relative_to(root) for root in workspaces.roots()):
            raise Invalid(f"Its repository, {source.top}, is outside tools.workspace_roots.")
        inside = folder.relative_to(source.top)
        if inside.parts and not source.git.answer("ls-tree", "-d", "HEAD", "--", f"./{inside}"):
            raise Invalid(f"{folder} has no committed file, so a clone would not have it.")
    return workspaces.scratch_folder(session_id) / inside


def is_needed(root: Session) -> bool:
    return root.isolation == Isolation.BRANCH or root.forked_from_id is not None


def top_of(session: Session) -> Path:
    """The clone, of which the workspace may be a subfolder; or else the workspace."""
    if session.isolation == Isolation.BRANCH:
        return workspaces.scratch_folder(session.root_id)
    return Path(session.workspace)


def borrowed(session: Session) -> list[Path]:
    """The folders outside the clone that git must be able to read."""
    began = origin.of(session.root_id) if session.isolation == Isolation.BRANCH else None
    return [Path(checkout.objects) for checkout in began.checkouts] if began else []


def copied(session: Session) -> list[str]:
    began = origin.of(session.root_id) if session.isolation == Isolation.BRANCH else None
    return began.copied if began else []


def is_ready(root: Session) -> bool:
    return origin.report_of(root.pk).exists()


def prepare(root: Session, cancelled: Event | None = None) -> str:
    """Blocks, and may be repeated after a kill. Returns what to show for it."""
    from sessions_app.review import preparing  # It needs the lifecycle, which imports this module.

    return preparing.prepare(root, cancelled or Event())


def remove(root_id: UUID) -> None:
    """The clone, and all that was stored for it."""
    remove_clone(root_id)
    erase(origin.folder_of(root_id))


def remove_clone(root_id: UUID) -> None:
    """Also one that was never finished. Its origin stays, for a fork. It may be repeated."""
    checkouts = origin.load(origin.pinned_in(root_id), list[Checkout]) or []
    if began := origin.of(root_id):
        erase(workspaces.scratch_folder(root_id))
        checkouts += began.checkouts
    for checkout in checkouts:
        with suppress(Refused, GitFailed):
            checkout.require_source().git.run("update-ref", "-d", origin.pin_of(root_id))
    erase_drafts(root_id)
    erase(origin.benches_of(root_id))
    home = origin.folder_of(root_id)
    for file in (*home.glob("index-*"), *home.glob("*.partial"), origin.pinned_in(root_id)):
        file.unlink(missing_ok=True)


def erase_drafts(root_id: UUID) -> None:
    for draft in origin.folder_of(root_id).glob("draft-*"):
        erase(draft)


def erase(folder: Path) -> None:
    """Also what a build has made read-only, as Go does with its modules."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        _make_writable(folder)
        shutil.rmtree(folder)


def _make_writable(folder: Path) -> None:
    folder.chmod(stat.S_IRWXU)
    for inner in folder.iterdir():
        if inner.is_dir() and not inner.is_symlink():
            _make_writable(inner)
