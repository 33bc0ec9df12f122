"""Git LFS, from the objects that are on this machine. Nothing is ever downloaded."""

import hashlib
import re
import shutil
from pathlib import Path

from sessions_app.review.repository import Repository, listed, named

_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\nsize \d+\n")
_MAX_POINTER_BYTES = 1024
_FILTER = {
    "process": "git-lfs filter-process",
    "clean": "git-lfs clean -- %f",
    "smudge": "git-lfs smudge -- %f",
    "required": "true",
}


def filter_config() -> str:
    """Lines for a repository's config. Without git-lfs there are none."""
    lines = "".join(f"\t{name} = {value}\n" for name, value in _FILTER.items())
    return f'[filter "lfs"]\n{lines}' if shutil.which("git-lfs") else ""


def fill_in(clone: Repository, source_git_dir: Path) -> str:
    """Replaces a fresh checkout's pointers with their files. Returns what is missing, if any.

    They are copied, since git-lfs would link them, and a write would reach the person's own.
    """
    paths = clone.fields("ls-files", "-z", ":(attr:filter=lfs)")
    if not (config := filter_config()):
        lack = f"git-lfs is not installed, so these are only pointers: {named(paths)}."
        return lack if paths else ""
    with (clone.folder / ".git/config").open("a") as file:
        file.write(config)
    filled, missing = [], []
    for path in paths:
        if name := _object_named_in(clone.folder / path):
            stored = _place_of(name, source_git_dir)
            if stored.is_file():
                shutil.copyfile(stored, clone.folder / path)
                filled.append(path)
            else:
                missing.append(path)
    if filled:
        clone.run("update-index", "-z", "--stdin", input=listed(filled))
    advice = "Run `git lfs pull` in the repository for the next session."
    return f"These LFS files are only pointers: {named(missing)}. {advice}" if missing else ""


def bring_over(from_git_dir: Path, to_git_dir: Path) -> None:
    """The objects that the other lacks. A model may have written them, so each is checked."""
    for found in from_git_dir.glob("lfs/objects/??/??/*"):
        target = _place_of(found.name, to_git_dir)
        if target.exists() or found.resolve() != found or not found.is_file():
            continue
        with found.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != found.name:
                continue
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(found, target.with_suffix(".partial")).replace(target)


def _object_named_in(path: Path) -> str:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_POINTER_BYTES:
        return ""
    pointer = _POINTER.fullmatch(path.read_bytes())
    return pointer[1].decode() if pointer else ""


def _place_of(name: str, git_dir: Path) -> Path:
    return git_dir / "lfs/objects" / name[:2] / name[2:4] / name
