"""Tells from their paths alone which files of a folder or a zip are to be opened."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath
from typing import TypeVar

from sessions_app.mirrors import sources
from sessions_app.mirrors.transcripts.reading import Format

SomePath = TypeVar("SomePath", bound=PurePath)

SUFFIXES = (".json", ".jsonl", ".ndjson")
_CREDENTIALS = ("auth.json", ".credentials.json", ".claude.json")


def formats() -> list[Format]:
    return [each for each in sources.able_to(sources.Ability.IMPORT) if isinstance(each, Format)]


def is_wanted(relative: str) -> bool:
    path = Path(relative)
    return path.suffix.lower() in SUFFIXES and not any(p.startswith(".") for p in path.parts)


def is_credentials(path: PurePath) -> bool:
    return path.name.lower() in _CREDENTIALS or path.suffix == ".key"


def is_transcript(path: PurePath) -> bool:
    return any(format.is_transcript(path) for format in formats())


def sidecars_of(path: PurePath) -> list[PurePath]:
    return [found for format in formats() if (found := format.sidecar(path))]


def chosen_on_disk(top: Path) -> list[Path]:
    """`top` may also be a folder inside a tool's home."""
    whole = Path(os.path.normpath(top.absolute()))
    names: dict[PurePath, set[str]] = {}
    for above in whole.parents:
        with suppress(OSError):
            names[above] = {each.name for each in above.iterdir()}
    paths = []
    for folder, folders, files in os.walk(whole):
        names[Path(folder)] = {*folders, *files}
        paths += [Path(folder, name) for name in files]
        folders[:] = [name for name in folders if _may_be_entered(Path(folder, name))]
    found = (top / path.relative_to(whole) for path in _chosen(paths, names, whole))
    return [path for path in found if path.is_file()]


def chosen_among(paths: Iterable[PurePath]) -> list[PurePath]:
    """They are all that a zip, or a folder in a browser, holds."""
    paths = list(paths)
    names: dict[PurePath, set[str]] = defaultdict(set)
    for path in paths:
        for each in (path, *path.parents):
            names[each.parent].add(each.name)
    return _chosen(paths, names, PurePath())


def _may_be_entered(folder: Path) -> bool:
    """A hidden folder is entered only if it is a tool's home."""
    if not folder.name.startswith("."):
        return True
    with suppress(OSError):
        return _looks_like_a_home({each.name for each in folder.iterdir()})
    return False


def _chosen(
    paths: list[SomePath], names: dict[PurePath, set[str]], top: PurePath
) -> list[SomePath]:
    paths = [path for path in paths if path.suffix.lower() in SUFFIXES]
    homes = {top} if top.name.startswith(".") and _looks_like_a_home(names[top]) else set()
    transcripts = set()
    for format in formats():
        own = {path for path in paths if format.is_transcript(path)}
        transcripts |= own
        for folder in {path.parent for path in own}:
            # The nearest alone, since a folder further up may have a "sessions" of its own.
            near = (each for each in folder.parents if format.is_home(names.get(each, set())))
            homes.update(islice(near, 1))
    sidecars = {sidecar for path in paths for sidecar in sidecars_of(path)}

    def is_chosen(path: PurePath) -> bool:
        if path in transcripts or not homes.isdisjoint(path.parents):
            return path in transcripts and not path.name.startswith(".")
        return path not in sidecars and is_wanted(str(path.relative_to(top) if top.parts else path))

    return sorted(filter(is_chosen, paths))


def _looks_like_a_home(names: set[str]) -> bool:
    return any(format.is_home(names) for format in formats())
