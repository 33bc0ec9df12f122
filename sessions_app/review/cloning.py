"""Makes and removes the private clone in which an isolated tree works."""

import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Event
from uuid import UUID

from django.utils.text import slugify

from sessions_app import workspaces
from sessions_app.files.git import GitFailed
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Invalid, Refused
from sessions_app.review import copying, large_files, origin
from sessions_app.review.locking import locked
from sessions_app.review.origin import Checkout, Origin
from sessions_app.review.repository import MAX_SECONDS, SUBMODULE, Repository, refusing
from sessions_app.review.source import Source
from sessions_app.review.source import require_cloneable as require_cloneable
from sessions_app.text import storable
from sessions_app.vocabulary import Isolation

# git shows this path in its error, which is how the model learns why.
_NOWHERE = "/dev/null/this clone cannot push: a person reviews and keeps its work/"


def workspace_for(session_id: UUID, folder: Path) -> Path:
    """Where `folder` will be in that session's clone."""
    with refusing(f"{folder} cannot be cloned"):
        source = Source.around(folder)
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


def prepare(root: Session, cancelled: Event | None = None) -> str:
    """Blocks, and may be repeated after a kill. Returns what to show for it."""
    top, ready = workspaces.scratch_folder(root.pk), origin.folder_of(root.pk) / "ready"
    with refusing("The workspace was not prepared"), locked(origin.lock_of(root.pk), MAX_SECONDS):
        if ready.exists() and not top.is_dir():
            raise Conflict(f"The session's clone, {top}, is gone.")
        began = origin.of(root.pk)
        if not (began and top.is_dir()):
            began = _make(root, top, cancelled or Event())
        ready.touch()
    return began.report


def remove(root_id: UUID) -> None:
    """The clone, and all that was kept for it. It may be repeated."""
    if began := origin.of(root_id):
        erase(workspaces.scratch_folder(root_id))
        for checkout in began.checkouts:
            with suppress(Refused, GitFailed):
                checkout.require_source().git.run("update-ref", "-d", _pin(root_id))
    erase(origin.folder_of(root_id))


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


def _make(root: Session, top: Path, cancelled: Event) -> Origin:
    """It is made elsewhere and then moved into place, so a clone that exists is whole."""
    home = origin.folder_of(root.pk)
    for abandoned in home.glob("draft-*"):
        erase(abandoned)
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=home))
    try:
        began = _Cloner(root, draft, cancelled).clone()
        origin.save(home / "origin.json", began)
        draft.rename(top)
    finally:
        erase(draft)
    return began


class _Cloner:
    def __init__(self, root: Session, draft: Path, cancelled: Event) -> None:
        self.root, self.draft, self.cancelled = root, draft, cancelled
        self.branch = f"turnwatch/{slugify(root.title)[:40].strip('-') or 'session'}"
        self.branch += f"-{root.pk.hex[-6:]}"
        self.checkouts: list[Checkout] = []
        self.remarks: list[str] = []

    def clone(self) -> Origin:
        if not Path(self.root.repository).is_dir():
            raise Conflict(f"The repository {self.root.repository} was moved or deleted.")
        folder = workspaces.require_workspace(self.root.repository)
        source = require_cloneable(folder)
        commit, base_branch = source.require_commit(), source.branch()
        clone = self._check_out(source, commit, "")
        brought = copying.bring(self.root.copy, folder, source.top, clone)
        (self.draft / folder.relative_to(source.top)).mkdir(parents=True, exist_ok=True)
        report = [
            f"Cloned {source.top} at {commit[:12]} ({base_branch or 'a detached HEAD'}), "
            f"on the branch {self.branch}. Uncommitted work is not included.",
            *self.remarks,
            *brought.remarks,
        ]
        text = storable("\n".join(filter(None, report)))
        return Origin(self.checkouts, base_branch, self.branch, brought.paths, brought.blobs, text)

    def _check_out(self, source: Source, commit: str, path: str) -> Repository:
        if self.cancelled.is_set():
            raise Conflict("It was stopped before the workspace was ready.")
        if source.git.call("update-ref", _pin(self.root.pk), commit).returncode:
            self.remarks.append(f"{source.top} cannot be written to, which Keep will need.")
        clone = Repository(self.draft / path)
        cloning = source.git.using(GIT_DEFAULT_REF_FORMAT="files")
        options = ["--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin"]
        settings = [f"--config={name}={value}" for name, value in _config_for(source)]
        cloning.run("clone", *options, *settings, "--", source.top, clone.folder)
        clone.run("checkout", "--quiet", "-B", self.branch, commit)
        self.remarks.append(large_files.fill_in(clone, source.common_dir))
        index = origin.index_of(self.root.pk, len(self.checkouts))
        shutil.copy2(clone.folder / ".git/index", index)
        objects = source.common_dir / "objects"
        self.checkouts.append(Checkout(path, str(source.top), str(objects), commit))
        self._add_submodules(source, clone, commit, path)
        return clone

    def _add_submodules(self, source: Source, clone: Repository, commit: str, path: str) -> None:
        if not (clone.folder / ".gitmodules").is_file():
            return
        for name, (mode, wanted) in clone.entries(commit).items():
            if mode != SUBMODULE:
                continue
            inner = str(Path(path, name))
            if (submodule := _checked_out(source.top / name)) and submodule.git.commit_at(wanted):
                self._check_out(submodule, wanted, inner)
                clone.call("submodule", "init", "--", f":(literal){name}")
            else:
                self.remarks.append(
                    f"The submodule {inner} is empty, since the repository lacks its commit. Run "
                    "`git submodule update --init --recursive` there for the next session."
                )


def _checked_out(folder: Path) -> Source | None:
    return Source.around(folder) if (folder / ".git").exists() else None


def _config_for(source: Source) -> list[tuple[str, str]]:
    """A sandbox has no home folder, so the identity is written here."""
    name, email = source.identity()
    addresses = [f"{scheme}{source.top}" for scheme in ("", "file://")]
    return [
        ("user.name", name),
        ("user.email", email),
        ("commit.gpgSign", "false"),
        ("remote.origin.pushurl", _NOWHERE),
        *((f"url.{_NOWHERE}.pushInsteadOf", address) for address in addresses),
    ]


def _pin(root_id: UUID) -> str:
    """This ref keeps the source from collecting the commit that the clone borrows."""
    return f"refs/turnwatch/{root_id}"
