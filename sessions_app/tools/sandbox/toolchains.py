"""What the programs on a PATH need in order to run, without the rest of what lies beside them."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

SYSTEM = tuple(
    Path("/", name)
    for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "etc", "opt", "nix", "gnu")
)
# What lies here needs only the system.
_PACKAGED = (Path("/usr/bin"), Path("/usr/sbin"), Path("/bin"), Path("/sbin"))
# What an installation keeps beside its `bin`. Cargo keeps its credentials there, and a project its
# `.env`, so the folder above is not shown whole.
_BESIDE = ("lib", "lib64", "libexec", "include", "share", "conf", "pyvenv.cfg")
# Homebrew, Go and conda need more, and are known by the first name.
_ALSO_BESIDE = {
    "Cellar": ("opt", "etc"),
    "pkg/tool": ("pkg", "src", "go.env", "VERSION"),
    "conda-meta": ("ssl", "etc"),
}
# Programs that keep what they run somewhere else: the variable that says where, and its default.
_KEPT_ELSEWHERE = {
    "rustup": ("RUSTUP_HOME", "~/.rustup"),
    "uv": ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python"),
}


def is_inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def real_place(path: Path, open_to_models: tuple[Path, ...]) -> Path | None:
    """Where `path` leads. None if that is by a link that a model could have made."""
    for step in (path, *path.parents):
        if is_inside(step.parent, open_to_models) and step.is_symlink():
            return None
    return Path(os.path.realpath(path))


@lru_cache(maxsize=8)
def places(search_path: str, open_to_models: tuple[Path, ...]) -> frozenset[Path]:
    entries = [Path(entry) for entry in search_path.split(os.pathsep) if entry.startswith("/")]
    needed: set[Path] = set()
    # Virtual environments that were made with Turnwatch's own Python lead there.
    for entry in (*entries, Path(sys.base_prefix, "bin")):
        with suppress(OSError, RuntimeError):
            if (folder := real_place(entry, open_to_models)) and folder.is_dir():
                needed.update(_installation(folder))
                if not is_inside(folder, (*open_to_models, *_PACKAGED)):
                    needed.update(_used_from(folder))
    real = (real_place(place, open_to_models) for place in filter(os.path.exists, needed))
    return frozenset(place for place in real if place and not _is_too_wide(place))


def _installation(folder: Path) -> Iterator[Path]:
    yield folder
    above = folder.parent
    if _is_too_wide(above):
        return
    if folder.name == "shims" or (above.name.endswith("env") and (above / "pyvenv.cfg").exists()):
        yield above
    elif folder.name in ("bin", "sbin"):
        # Every program of a desktop keeps its data, and its keys, in ~/.local/share.
        private = "share" if above.name == ".local" else ""
        yield from (above / name for name in _BESIDE if name != private)
        for sign, more in _ALSO_BESIDE.items():
            if (above / sign).is_dir():
                yield from (above / name for name in (sign, *more))


def _used_from(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as programs:
        for program in programs:
            if program.name in _KEPT_ELSEWHERE:
                yield Path(os.environ.get(*_KEPT_ELSEWHERE[program.name])).expanduser()
            if program.is_symlink() and os.access(program, os.X_OK) and program.is_file():
                # The first step too, as pipx's links lead to a script that is in an environment.
                step = Path(os.path.normpath(folder / Path(program).readlink()))
                for target in (step, step.resolve()):
                    is_installed = target.parent.name == "bin"
                    yield from _installation(target.parent) if is_installed else [target]


def _is_too_wide(place: Path) -> bool:
    shared = (Path.home().resolve(), Path("/tmp"), Path("/run"), Path("/var/tmp"), Path("/proc"))
    return any(each.is_relative_to(place) for each in shared)
