"""Puts a store's small objects into one pack, since each takes a whole block of the disk."""

import os
from contextlib import suppress
from itertools import islice

from sessions_app.files import git
from sessions_app.files.store import Store

# A pack is only worth its own two files, and every git that has to open it, from this many on.
_LEAST = 32
# These keep it short, since the next snapshot waits for it.
_MOST, _LARGEST_BYTES = 5000, 32_000


def pack(store: Store) -> None:
    """If it fails, the objects stay as they are."""
    with suppress(git.GitFailed, OSError):
        loose = (path for path in store.path.glob("objects/??/*") if len(path.name) == 38)
        small = list(islice((p for p in loose if p.stat().st_size <= _LARGEST_BYTES), _MOST))
        if len(small) < _LEAST:
            return
        ids = os.fsencode("".join(f"{path.parent.name}{path.name}\n" for path in small))
        with store.locked():
            (store.path / "objects/pack").mkdir(exist_ok=True)
            store.git("pack-objects", "--quiet", "--threads=1", "objects/pack/pack", input=ids)
            store.git("prune-packed", "--quiet")
