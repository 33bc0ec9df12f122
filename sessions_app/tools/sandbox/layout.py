"""The mounts that hold a command to its bounds. Of those above a path, the nearest decides."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cache, lru_cache
from itertools import chain, filterfalse
from pathlib import Path
from typing import NamedTuple

from sessions_app.tools.sandbox import repositories, toolchains
from sessions_app.tools.sandbox.bounds import Bounds

TEMPORARY = Path("/tmp")
_PROCESSORS = Path("/sys/devices/system/cpu")
# Hidden even where the home folder is shown, unless the settings name them.
_KEYS_AT_HOME = (".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials", ".config/gcloud")


class Access(Enum):
    NONE = auto()
    READ = auto()
    WRITE = auto()


class Kind(Enum):
    # The system and the toolchains, which file tools have no need of.
    PROGRAMS = auto()
    # The sandbox's own home and temporary folder, which are somewhere else on the disk.
    PRIVATE = auto()
    FILES = auto()


class Mount(NamedTuple):
    path: Path
    # Where that really is, with no link in it.
    source: Path
    access: Access
    kind: Kind = Kind.FILES


class OutOfBounds(Exception):
    """No sandbox can be built on these bounds. The text says why."""


class _Found(NamedTuple):
    """All that a layout takes from the machine."""

    home: Path
    programs: frozenset[Path]
    repository: repositories.Repository
    # Of every place that matters. These differ once one has come, gone or been replaced.
    identities: tuple[tuple[int, ...], ...]


def of(bounds: Bounds) -> "Layout":
    """Working one out takes as long as bubblewrap does, so it is kept while nothing changes."""
    home = Path.home().resolve()
    programs = toolchains.places(os.environ.get("PATH", ""), bounds.open_to_models)
    top = bounds.checkout or bounds.project
    repository = repositories.of(top) if bounds.is_a_persons else repositories.Repository()
    named = (bounds.secrets, bounds.roots, bounds.readable, bounds.writable, bounds.borrowed)
    keys = (f"{home}/{name}" for name in _KEYS_AT_HOME)
    places: Iterable[Path | str] = chain(
        [bounds.project, top], *named, keys, programs, *repository, _private_in_etc()
    )
    return _layout(bounds, _Found(home, programs, repository, tuple(map(_identity, places))))


def _identity(place: Path | str) -> tuple[int, ...]:
    with suppress(OSError):
        link, target = os.lstat(place), os.stat(place)  # noqa: PTH116
        return link.st_ino, link.st_mode, target.st_ino, target.st_mode
    return ()


@lru_cache(maxsize=256)
def _layout(bounds: Bounds, found: _Found) -> "Layout":
    return Layout(bounds, found)


class Layout:
    def __init__(self, bounds: Bounds, found: _Found) -> None:
        self._bounds = bounds
        self._secrets = [Path(os.path.realpath(path)) for path in bounds.secrets]
        self._roots = {root.resolve() for root in bounds.roots}
        self._mounts: dict[Path, Mount] = {}
        # A service's user may have / or a folder of the system for its home.
        is_usual = found.home.parts[1:2] not in ((), ("usr",))
        self.home = found.home if is_usual else Path("/home/sandbox")
        # Names that must not come to be, which no mount can see to.
        self.reserved: list[Path] = []

        self._require_usable(bounds.project)
        # A root is not shown for being on the PATH, or for being /opt.
        programs = {*_system(), *filterfalse(self._is_secret, found.programs)}
        self._show(programs - (self._roots - {Path("/usr")}))
        self._add(
            Mount(path, bounds.private.resolve() / name, Access.WRITE, Kind.PRIVATE)
            for path, name in ((TEMPORARY, "tmp"), (self.home, "home"))
        )
        self._show(bounds.borrowed)
        if bounds.checkout:
            self._require_usable(bounds.checkout)
            self._add([Mount(bounds.checkout, bounds.checkout, Access.READ)])
        self._add(self._named(bounds.readable, Access.READ))
        self._add(self._named(bounds.writable, Access.WRITE))
        self._add([Mount(bounds.project, bounds.project, Access.WRITE)])
        self._hide(found.home)
        self._drop_what_is_shown_anyway()
        self._guard(found.repository)
        self._pin()

    @property
    def mounts(self) -> list[Mount]:
        """Outermost first."""
        return sorted(self._mounts.values(), key=lambda mount: mount.path.parts)

    @property
    def hidden(self) -> list[Path]:
        return [mount.source for mount in self._mounts.values() if mount.access is Access.NONE]

    def access_to(self, real: Path) -> Access:
        """For a file tool, which works outside the sandbox and so by real paths."""
        above = [
            mount
            for mount in self._mounts.values()
            if mount.kind is Kind.FILES and real.is_relative_to(mount.source)
        ]
        if not above:
            return Access.NONE
        nearest = max(above, key=lambda mount: (len(mount.source.parts), -mount.access.value))
        is_reserved = any(map(real.is_relative_to, self.reserved))
        return Access.READ if is_reserved else nearest.access

    def _require_usable(self, project: Path) -> None:
        # A command of another session could have put a link in the workspace's place.
        if project.resolve() != project:
            raise OutOfBounds(f"The workspace, {project}, now leads elsewhere by a link.")
        workspaces = self._bounds.private.parent.parent.resolve()
        if str(project).startswith(f"{workspaces}/.") or project in self._secrets:
            raise OutOfBounds(f"The workspace, {project}, holds Turnwatch's own files.")

    def _add(self, mounts: Iterable[Mount]) -> None:
        self._mounts.update((mount.path, mount) for mount in mounts)

    def _show(self, places: Iterable[Path]) -> None:
        existing = filter(os.path.exists, places)
        self._add(Mount(place, place, Access.READ, Kind.PROGRAMS) for place in existing)

    def _named(self, given: Iterable[Path], access: Access) -> Iterator[Mount]:
        for path in given:
            real = toolchains.real_place(path, self._bounds.open_to_models)
            if real is None or self._is_secret(real):
                continue
            if access is Access.WRITE and not real.exists():
                real.mkdir(parents=True, exist_ok=True)
            if real.exists():
                yield Mount(real, real, access)
                # A program looks for `~/.cache` by that name, wherever it leads.
                above = self._above(path)
                if path != real and (above is None or above.kind is Kind.PRIVATE):
                    yield Mount(Path(os.path.normpath(path)), real, access)

    def _is_secret(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self._secrets))

    def _above(self, path: Path) -> Mount | None:
        return next((self._mounts[each] for each in path.parents if each in self._mounts), None)

    def _hide(self, real_home: Path) -> None:
        project = self._bounds.checkout or self._bounds.project
        hidden = {
            *self._secrets,
            *(root for root in self._roots if not root.is_relative_to(project)),
            *(Path(os.path.realpath(real_home / name)) for name in _KEYS_AT_HOME),
            *_private_in_etc(),
        }
        shown = list(self._mounts.values())
        for real in sorted(filter(os.path.exists, hidden), key=lambda path: len(path.parts)):
            for mount in shown:
                # In a private folder there is nothing to hide. But the way down to the workspace
                # lies there, and a write beside the workspace should fail, not seem to work.
                is_private = mount.kind is Kind.PRIVATE
                start = mount.path if is_private else mount.source
                if not real.is_relative_to(start) or (is_private and real not in project.parents):
                    continue
                path = mount.path / real.relative_to(start)
                if path not in self._mounts and self._above(path) == mount:
                    self._add([Mount(path, real, Access.NONE)])

    def _drop_what_is_shown_anyway(self) -> None:
        """It saves time, and a toolchain inside the workspace stays writable."""
        for mount in self.mounts:
            above = self._above(mount.path)
            if above is None or above.access is Access.NONE or mount.access is not Access.READ:
                continue
            is_same = above.source / mount.path.relative_to(above.path) == mount.source
            if is_same and (mount.kind is Kind.PROGRAMS or above.kind is Kind.FILES):
                del self._mounts[mount.path]

    def _guard(self, repository: repositories.Repository) -> None:
        for paths, access in zip(repository, (Access.WRITE, Access.READ), strict=True):
            for path in paths:
                if path.exists() and not path.is_symlink():
                    self._add([Mount(path, path, access)])
                elif path.name in repositories.NEVER_MADE:
                    self.reserved.append(path)

    def _pin(self) -> None:
        """A folder that is a mount cannot be renamed. Any other could be, with the mounts below it.

        What they hide or guard would then be open to the next command.
        """
        for mount in self.mounts:
            above = self._above(mount.path)
            if above and above.access is Access.WRITE:
                steps = mount.path.relative_to(above.path).parents[:-1]
                self._add(
                    above._replace(path=above.path / step, source=above.source / step)
                    for step in steps
                )


@cache
def _system() -> list[Path]:
    places = (*toolchains.SYSTEM, _PROCESSORS)
    return [path for path in places if path.is_dir() and not path.is_symlink()]


@cache
def _private_in_etc() -> list[Path]:
    """What this user may read there and others may not. For root, that is the machine's keys."""
    found = []
    for parent, folders, files in os.walk("/etc"):
        for name in [*folders, *files]:
            path = Path(parent, name)
            if os.access(path, os.R_OK) and _is_private(path.lstat()):
                found.append(path)
                folders[:] = [each for each in folders if each != name]
    return found


def _is_private(facts: os.stat_result) -> bool:
    """In the sandbox even root reads only what its owner or its groups may."""
    is_ours = facts.st_uid == os.getuid() or facts.st_gid in (os.getgid(), *os.getgroups())
    return is_ours and not facts.st_mode & stat.S_IROTH and facts.st_size > 0
