"""Makes the workspace of an isolated session or of a fork."""

import shlex
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Event

from django.utils.text import slugify

from sessions_app import workspaces
from sessions_app.files import forking, recording, seeding
from sessions_app.models import Session
from sessions_app.refusals import Conflict, Refused
from sessions_app.review import cloning, conversions, copying, large_files, origin, starting
from sessions_app.review.locking import locked
from sessions_app.review.origin import Checkout, Origin
from sessions_app.review.repository import MAX_SECONDS, SUBMODULE, Repository, named, refusing
from sessions_app.review.source import Source
from sessions_app.review.starting import Start
from sessions_app.text import storable
from sessions_app.vocabulary import Isolation, Review

# git shows this path in its error, which is how the model learns why.
_NOWHERE = "/dev/null/this clone cannot push: a person reviews and keeps its work/"
# The person's git has accepted the checkout, but a clone asks about its .git as well.
_TRUSTING = ("-c", "safe.directory=*")
_UPLOADER = f"--upload-pack=git {shlex.join(_TRUSTING)} upload-pack"


def prepare(root: Session, cancelled: Event) -> str:
    top, done = workspaces.scratch_folder(root.pk), origin.report_of(root.pk)
    with refusing("The workspace was not prepared"), locked(origin.lock_of(root.pk), MAX_SECONDS):
        if Session.objects.filter(pk=root.pk, review=Review.DISCARDED).exists():
            raise Conflict("The session was discarded.")
        if (report := origin.load(done, str)) is None:
            report = storable("\n".join(filter(None, _fill(root, top, cancelled))))
            origin.save(done, report)
        elif not top.is_dir():
            raise Conflict(f"The session's workspace, {top}, is gone.")
    return report


def _fill(root: Session, top: Path, cancelled: Event) -> list[str]:
    is_isolated = root.isolation == Isolation.BRANCH
    if is_isolated and not Path(root.repository).is_dir():
        raise Conflict(f"The repository {root.repository} was moved or deleted.")
    start, report, copied = starting.of(root), [], []
    if is_isolated:
        began = origin.of(root.pk) if top.is_dir() else None
        began = began or _make(root, top, start, cancelled)
        report, copied = [began.report], began.copied
    if start.tree:
        top.mkdir(parents=True, exist_ok=True)
        lost = forking.lay_out(root.pk, start.tree, top, copied, under=start.under)
        report.append(start.remark)
        report.append(f"These were too large to keep a copy of: {named(lost)}." if lost else "")
    # Where the files cannot be followed, the session goes on and says that changes are unknown.
    with suppress(Refused):
        recording.refresh(root, left_out=copied)
    return report


def _make(root: Session, top: Path, start: Start, cancelled: Event) -> Origin:
    """It is made elsewhere and then moved into place, so a clone that exists is whole."""
    home = origin.folder_of(root.pk)
    cloning.erase_drafts(root.pk)
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=home))
    try:
        began = _Cloner(root, draft, cancelled).clone(start)
        seeding.seed(root.pk, began.checkouts[0].objects, began.checkouts[0].commit)
        origin.save(home / "origin.json", began)
        origin.pinned_in(root.pk).unlink()
        draft.rename(top)
    finally:
        cloning.erase(draft)
    return began


class _Cloner:
    def __init__(self, root: Session, draft: Path, cancelled: Event) -> None:
        self.root, self.draft, self.cancelled = root, draft, cancelled
        self.branch = f"turnwatch/{slugify(root.title)[:40].strip('-') or 'session'}"
        self.branch += f"-{root.pk.hex[-6:]}"
        self.checkouts: list[Checkout] = []
        self.remarks: list[str] = []

    def clone(self, start: Start) -> Origin:
        folder = workspaces.require_workspace(self.root.repository)
        source, commit, base_branch = Source.around(folder), start.commit, start.base_branch
        if not commit:
            source.require_calm()
            commit, base_branch = source.require_commit(), source.branch()
        elif not source.git.commit_at(commit):
            raise Conflict(f"{source.top} no longer has the commit {commit[:12]} to start from.")
        clone = self._check_out(source, commit, "")
        brought = copying.bring(self.root.copy, folder, source.top, clone)
        (self.draft / folder.relative_to(source.top)).mkdir(parents=True, exist_ok=True)
        report = [
            f"Cloned {source.top} at {commit[:12]} ({base_branch or 'a detached HEAD'}), "
            f"on the branch {self.branch}.",
            "" if start.tree else "Uncommitted work is not included.",
            *self.remarks,
            *brought.remarks,
        ]
        text = storable("\n".join(filter(None, report)))
        return Origin(self.checkouts, base_branch, self.branch, brought.paths, brought.blobs, text)

    def _check_out(self, source: Source, commit: str, path: str) -> Repository:
        if self.cancelled.is_set():
            raise Conflict("It was stopped before the workspace was ready.")
        number, objects = len(self.checkouts), source.common_dir / "objects"
        self.checkouts.append(Checkout(path, str(source.top), str(objects), commit))
        origin.save(origin.pinned_in(self.root.pk), self.checkouts)
        if source.git.call("update-ref", origin.pin_of(self.root.pk), commit).returncode:
            self.remarks.append(f"{source.top} cannot be written to, which Keep will need.")
        clone = Repository(self.draft / path)
        maker = source.git.using(GIT_DEFAULT_REF_FORMAT="files")
        options = ["--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin"]
        settings = [f"--config={name}={value}" for name, value in _config_for(source)]
        maker.run(
            *_TRUSTING, "clone", _UPLOADER, *options, *settings, "--", source.top, clone.folder
        )
        conversions.adopt(source, clone.folder / ".git")
        _require_contents(source, clone, commit)
        clone.run("checkout", "--quiet", "-B", self.branch, commit)
        self.remarks.append(large_files.fill_in(clone, source.common_dir))
        shutil.copy2(clone.folder / ".git/index", origin.index_of(self.root.pk, number))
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


def _require_contents(source: Source, clone: Repository, commit: str) -> None:
    """A checkout may pass over a file that it cannot read, and Keep would take that as deleted."""
    listing = clone.line("rev-list", "--objects", "--missing=print", f"{commit}^{{tree}}")
    if lacking := sum(line.startswith("?") for line in listing.split("\n")):
        raise Conflict(
            f"{source.top} lacks {lacking:,} of its commit's files, as a partial clone may. "
            "Run `git sparse-checkout disable` there once, to fetch them."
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
