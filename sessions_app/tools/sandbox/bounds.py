"""What a sandboxed session may reach."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bounds:
    # The workspace, or the whole clone where the workspace is a subfolder of one.
    project: Path
    # Holds the home and the temporary folder that the tree's commands share.
    private: Path
    # False for a clone or a scratch folder, whose `.git` no person's git will obey.
    is_a_persons: bool = True
    # The folder that a clone was made from. The clone borrows its objects.
    cloned_from: Path | None = None
    hosts: tuple[str, ...] = ()
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    # Turnwatch's own files. No setting shows them.
    secrets: tuple[Path, ...] = ()
    # Where other sessions work. Only `readable` and `writable` show what is in there.
    roots: tuple[Path, ...] = ()

    def may_be_planted(self, path: Path) -> bool:
        """Whether some session's model could have put a link or a program at `path`."""
        return any(map(path.is_relative_to, (self.project, *self.writable, *self.secrets))) or any(
            # A root as wide as the home folder holds every toolchain too.
            path.is_relative_to(root) and not Path.home().is_relative_to(root)
            for root in self.roots
        )
