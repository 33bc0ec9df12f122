"""What a sandboxed session may reach."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path


@dataclass(frozen=True)
class Bounds:
    # The workspace, or the whole clone where the workspace is a subfolder of one.
    project: Path
    # Holds the home and the temporary folder that the tree's commands share.
    private: Path
    # False for a clone or a scratch folder, whose `.git` no person's git will obey.
    is_a_persons: bool = True
    # The folders of git objects that a clone borrows from its source.
    borrowed: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    # Turnwatch's own files. No setting shows them.
    secrets: tuple[Path, ...] = ()
    # Where other sessions work. Only `readable` and `writable` show what is in there.
    roots: tuple[Path, ...] = ()
    # A person's checkout, where the project is a subfolder of it. The rest of it is read-only.
    checkout: Path | None = None

    @property
    def open_to_models(self) -> tuple[Path, ...]:
        """Where the model of some session could have put a link or a program."""
        return _with_real_places((*self.writable, *self.secrets), self.roots)


@lru_cache(maxsize=8)
def _with_real_places(places: tuple[Path, ...], roots: tuple[Path, ...]) -> tuple[Path, ...]:
    # A root as wide as the home folder holds every toolchain too.
    places += tuple(root for root in roots if not Path.home().is_relative_to(root))
    return tuple({*places, *(Path(os.path.realpath(place)) for place in places)})
