"""The store's index, with which git looks over many files at once."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import Unpack

from sessions_app.files import disk, git, surroundings
from sessions_app.files.store import State, Store

# From this many new files on, they go into one pack instead of a file each.
_PACK_FROM = 100
_REMOVED = "0 " + "0" * 40


class Index:
    def __init__(
        self, store: Store, folder: Path, state: State, seconds_left: Callable[[], float]
    ) -> None:
        self._store, self._folder, self._state = store, folder, state
        self._seconds_left = seconds_left
        self._path = store.path / "index"

    def stamp(self) -> str:
        with suppress(FileNotFoundError):
            return disk.stamp(self._path.stat())
        return ""

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)
        self._state.index, self._state.is_index_early = "", False

    @contextmanager
    def differing(self, now: float) -> Iterator[set[bytes]]:
        """The files that may not be as it has them. git looks meanwhile, and fills in the set."""
        names: set[bytes] = set()
        if not self._state.index:
            yield names
            return
        with ThreadPoolExecutor(1, "index") as thread:
            listing = thread.submit(copy_context().run, self._list_differing, now)
            yield names
            names.update(listing.result().split(b"\0")[:-1])

    def _list_differing(self, now: float) -> bytes:
        if self._state.is_index_early and int(now) > int(self._path.stat().st_mtime):
            how = ("-q", "--ignore-submodules", "--refresh", "--force-write-index")
            self._git("update-index", *how)
            # At once, or a scan that fails later on would leave an index that looks foreign.
            stored = self._store.state()
            stored.index, stored.is_index_early = self.stamp(), False
            self._store.save(stored)
            self._state.index, self._state.is_index_early = stored.index, False
        return self._git("diff-files", "-z", "--name-only", "--ignore-submodules=all")

    def take_in(
        self, versions: Mapping[bytes, str], files: Mapping[bytes, os.stat_result], now: float
    ) -> tuple[str, dict[bytes, str]]:
        """Sets `versions`, and then reads `files`. Returns the tree, and each file's version."""
        if versions:
            # Removals come first, so that they take nothing away that stands in their place.
            ordered = sorted(versions.items(), key=lambda entry: entry[1])
            lines = (f"{version or _REMOVED}\t".encode() + name for name, version in ordered)
            self._git("update-index", "-z", "--index-info", input=b"\0".join(lines) + b"\0")
        lent = self._lent(files)
        self._read_in(lent)
        rest = files.keys() - lent
        self._read_in(rest, as_a_pack=len(rest) >= _PACK_FROM)
        tree = self._git("write-tree").decode().strip()
        self._state.is_index_early = any(
            found.st_mtime > now - disk.TICK_SECONDS for found in files.values()
        )
        listing = self._git("ls-files", "-z", "--stage").split(b"\0")[:-1]
        entries = (line.partition(b"\t") for line in listing)
        return tree, {name: head[:-2].decode() for head, _, name in entries}

    def _lent(self, names: Collection[bytes]) -> set[bytes]:
        """Those whose contents the store is likely to have without compressing them."""
        if self._state.tree:
            return set()
        if self._state.is_seeded:
            return set(names)
        repository = surroundings.Repository.around(self._folder)
        if repository and repository.index_stamp():
            return repository.lend(self._store, names, self._seconds_left() / 3)
        return set()

    def _read_in(self, names: Collection[bytes], as_a_pack: bool = False) -> None:
        if names:
            config = {"core.bigFileThreshold": "1"} if as_a_pack else {}
            how = ("--add", "--remove", "--replace", "-z", "--stdin")
            self._git("update-index", *how, input=b"\0".join(sorted(names)) + b"\0", config=config)

    def _git(self, *arguments: str, **options: Unpack[git.Options]) -> bytes:
        options |= {"work_tree": self._folder, "seconds": self._seconds_left()}
        return self._store.git("--literal-pathspecs", *arguments, **options)
