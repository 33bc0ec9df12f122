"""How the person's git changes a file on its way into a commit. Their programs are never run."""

import hashlib
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sessions_app.review.repository import Repository, listed
from sessions_app.review.source import Source


def adopt(source: Source, git_dir: Path) -> None:
    """Gives a new repository of ours the source's rules that are not committed."""
    if source.git.answer("config", "--type=bool-or-str", "core.autocrlf") in ("true", "input"):
        # Commits come out the same under either, and `input` leaves the files as committed.
        with (git_dir / "config").open("a") as config:
            config.write("[core]\n\tautocrlf = input\n")
    (git_dir / "info").mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.copyfile(source.common_dir / "info/attributes", git_dir / "info/attributes")


def unfiltered(source: Source, files: Repository, paths: Collection[str]) -> set[str]:
    """Those that the person's own `git add` would pass through a program, such as git-crypt."""
    fields = files.fields("check-attr", "-z", "--stdin", "filter", input=listed(paths))
    theirs = source.git.answer("config", "--name-only", "--get-regexp", r"^filter\.").split("\n")
    names = {key.removeprefix("filter.").rpartition(".")[0] for key in theirs} - {"lfs"}
    return {path for path, name in zip(fields[::3], fields[2::3], strict=True) if name in names}


def holds(file: Path, blob: str) -> bool:
    """Whether it has that blob's very bytes."""
    if file.is_symlink():
        return False
    heading = b"blob %d\0" % file.stat().st_size
    digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", heading, usedforsecurity=False)
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest() == blob
