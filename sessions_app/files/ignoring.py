"""What a repository says about which files to follow, read as plain data."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from django.conf import settings

from sessions_app.files import disk, git
from sessions_app.files.store import Store

_SPECIAL = re.compile(rb"([\\*?\[\]!# ])")


class Repository:
    """The one that a folder lies in. Only its index and its lists of ignored files are read."""

    def __init__(self, top: Path, folder: Path) -> None:
        self._top, self._folder = top, folder
        self._git_dir = top / ".git"
        if (link := _text_of(top, b".git")).startswith(b"gitdir: "):
            self._git_dir = top / os.fsdecode(link.removeprefix(b"gitdir: ").strip())

    @staticmethod
    def around(folder: Path) -> "Repository | None":
        ours = Path(settings.WORKSPACES_DIR).resolve()
        for top in (folder, *folder.parents):
            if top == ours:
                break
            if os.path.lexists(top / ".git"):
                return Repository(top, folder)
        return None

    def index_stamp(self) -> str:
        with suppress(OSError, ValueError):
            if (index := self._git_dir / "index").is_file():
                return disk.stamp(index.stat())
        return ""

    def tracked(self, store: Store, only_ignored: bool = False) -> list[bytes]:
        """The folder's files that it tracks. They are followed whatever the rules say."""
        if not self.index_stamp():
            return []
        only = ("--ignored", "--exclude-standard") if only_ignored and self._is_top else ()
        env = {"GIT_INDEX_FILE": str(self._git_dir / "index")}
        try:
            listing = store.git(
                "ls-files", "-z", "--cached", *only, work_tree=self._top, cwd=self._folder, env=env
            )
        except git.GitFailed:
            # An index that cannot be read tracks nothing. It must not stop the snapshots.
            return []
        return [name for name in listing.split(b"\0") if disk.is_followable(name)]

    def rules(self, store: Store) -> list[bytes]:
        """Those that lie outside the folder, as they would be written at its top."""
        # A folder of which nothing is tracked may be ignored as a whole, as under a home folder.
        if not (self._is_top or self.tracked(store)):
            return []
        steps = [os.fsencode(step) for step in self._folder.relative_to(self._top).parts]
        lists = [(_text_of(self._git_dir, b"info/exclude"), steps)] + [
            (_text_of(self._top, b"/".join([*steps[:depth], b".gitignore"])), steps[depth:])
            for depth in range(len(steps))
        ]
        moved = (_moved_down(rule, way) for text, way in lists for rule in text.splitlines())
        return list(filter(None, moved))

    @property
    def _is_top(self) -> bool:
        return self._top == self._folder


def first_rules(store: Store, folder: Path) -> bytes:
    """Read once, so that a model cannot hide its later work by editing them."""
    repository = Repository.around(folder)
    rules = repository.rules(store) if repository else []
    for ours in (Path(settings.DATA_DIR).resolve(), Path(settings.WORKSPACES_DIR).resolve()):
        if folder in ours.parents:
            rules.append(b"/" + _SPECIAL.sub(rb"\\\1", os.fsencode(ours.relative_to(folder))))
    return b"".join(rule + b"\n" for rule in rules)


def _moved_down(rule: bytes, way: list[bytes]) -> bytes:
    """A rule of a folder above, as it applies at the end of `way`. Empty if it does not."""
    sign, pattern = (b"!", rule[1:]) if rule.startswith(b"!") else (b"", rule)
    if not way or rule.startswith(b"#") or b"/" not in pattern.rstrip(b"/ "):
        return rule
    steps = pattern.removeprefix(b"/").split(b"/")
    for name in way:
        if steps[0] == b"**":
            break
        if not (fnmatchcase(name, steps.pop(0)) and any(steps)):
            return b""
    return sign + b"/" + b"/".join(steps)


def _text_of(folder: Path, name: bytes) -> bytes:
    with suppress(OSError, ValueError):
        return disk.read(folder, name)[1] or b""
    return b""
