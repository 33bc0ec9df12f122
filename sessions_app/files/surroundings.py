"""What snapshots take from the repository that a folder lies in. It is read as plain data."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from django.conf import settings

from sessions_app import scratch
from sessions_app.files import disk, git
from sessions_app.files.store import Store

_SPECIAL = re.compile(rb"([\\*?\[\]!# ])")
_SHA256 = re.compile(rb"^\s*objectformat\s*=\s*sha256", re.IGNORECASE | re.MULTILINE)
_SHA256_CONFIG = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"


class Repository:
    """Only its index, objects, kind of hash and lists of ignored files are read."""

    def __init__(self, top: Path, folder: Path) -> None:
        self._top, self._folder = top, folder
        self._git_dir = top / ".git"
        if (link := _text_of(top, b".git")).startswith(b"gitdir: "):
            self._git_dir = top / os.fsdecode(link.removeprefix(b"gitdir: ").strip())
        shared = os.fsdecode(_text_of(self._git_dir, b"commondir").strip())
        self._common_dir = self._git_dir / shared
        self._objects = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(self._common_dir / "objects")}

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
        only = ("--ignored", "--exclude-standard") if only_ignored and self._is_top else ()
        return [name for name in self._listed(store, *only) if disk.is_followable(name)]

    def lend(self, store: Store, names: Collection[bytes], seconds: float) -> set[bytes]:
        """Copies its contents of these files, which is quicker than to compress them anew.

        Returns those that it had. They are only likely to be what is on disk.
        """
        wanted = set(names)
        entries = (line.partition(b"\t") for line in self._listed(store, "--stage"))
        ids = {name: head.split()[1] for head, _, name in entries if name in wanted}
        with suppress(git.GitFailed), scratch.folder(store.path) as folder:
            listing = b"".join(blob_id + b"\n" for blob_id in set(ids.values()))
            how = ("pack-objects", "--quiet", "--window=0", f"{folder}/pack")
            store.git(*how, input=listing, env=self._objects, seconds=seconds)
            for made in folder.glob("*.pack"):
                # This works out each id from its content, so theirs are not taken on trust.
                (store.path / "objects/pack").mkdir(exist_ok=True)
                pack = made.rename(store.path / "objects/pack" / made.name)
                store.git("index-pack", str(pack), seconds=seconds)
            return set(ids)
        return set()

    def _listed(self, store: Store, *options: str) -> list[bytes]:
        if not self.index_stamp():
            return []
        # A sparse index needs the objects.
        env = {"GIT_INDEX_FILE": str(self._git_dir / "index"), **self._objects}
        try:
            with scratch.folder(store.path) as folder:
                listing = git.run(
                    *("ls-files", "-z", "--cached", *options),
                    git_dir=self._reader(store, folder),
                    work_tree=self._top,
                    cwd=self._folder,
                    env=env,
                )
        except git.GitFailed:
            # An index that cannot be read tracks nothing. It must not stop the snapshots.
            return []
        return listing.split(b"\0")[:-1]

    def _reader(self, store: Store, git_dir: Path) -> Path:
        """An empty repository that can read the index: of its hash, and with its shared parts."""
        for name in ("info", "objects", "refs"):
            (git_dir / name).mkdir()
        (git_dir / "HEAD").write_text("ref: refs/heads/unborn\n")
        (git_dir / "info/exclude").symlink_to(store.path / "info/exclude")
        if _SHA256.search(_text_of(self._common_dir, b"config")):
            (git_dir / "config").write_text(_SHA256_CONFIG)
        for shared in self._git_dir.glob("sharedindex.*"):
            # Not a link, since git sets the time of the one that it reads.
            (git_dir / shared.name).write_bytes(_text_of(self._git_dir, os.fsencode(shared.name)))
        return git_dir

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
