"""Changes one provider or watch in the settings file, and leaves the rest as its owner wrote it."""

import fcntl
import hashlib
import json
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from django.conf import settings
from tomlkit.items import Array, InlineTable

from sessions_app.config import loading
from sessions_app.config.errors import BrokenFile, SetupError
from sessions_app.config.schema import Config, Provider, Table, Watch
from sessions_app.config.vendors import providers_from
from sessions_app.refusals import Conflict, Invalid, NotFound
from sessions_app.setup import reloading

# Takes the file's text and its meaning, and returns both as they should be.
Edit = Callable[[str, Config], tuple[str, Config]]


def version_of(entry: Table | None) -> str:
    """What a form carries, so that it cannot undo a change that its author has not seen."""
    encoded = msgspec.json.encode(entry, order="sorted")
    return hashlib.sha256(settings.SECRET_KEY.encode() + encoded).hexdigest()[:16] if entry else ""


def why_read_only() -> str:
    """Empty if the file can be edited from here."""
    path = reloading.path().resolve()
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        return f"Turnwatch may not write to {path} or its folder, so change it in an editor."
    return ""


def save_provider(name: str, provider: Provider, seen: str = "") -> None:
    """`seen` is the version that is replaced, and empty for a new provider."""

    def edit(text: str, config: Config) -> tuple[str, Config]:
        old = config.providers.get(name)
        _require_unchanged(name, old or providers_from(os.environ).get(name), seen)
        wanted = msgspec.structs.replace(config, providers=config.providers | {name: provider})
        document: Any = tomlkit.parse(text)
        values = _written(provider)
        if old:
            table, before = document["providers"][name], _written(old)
            for key in before.keys() - values.keys():
                del table[key]
            table.update({key: value for key, value in values.items() if before.get(key) != value})
        elif isinstance(document.get("providers"), InlineTable):
            document["providers"][name] = _inline(values)
        else:
            return _appended(text, {"providers": {name: values}}), wanted
        return tomlkit.dumps(document), wanted

    _change(edit)


def remove_provider(name: str, seen: str) -> None:
    def edit(text: str, config: Config) -> tuple[str, Config]:
        if name not in config.providers:
            raise NotFound(f"The settings file has no provider named {name}.")
        _require_unchanged(name, config.providers[name], seen)
        rest = {other: each for other, each in config.providers.items() if other != name}
        return _without(text, "providers", name), msgspec.structs.replace(config, providers=rest)

    _change(edit)


def add_watch(watch: Watch) -> None:
    def edit(text: str, config: Config) -> tuple[str, Config]:
        if watch in config.watch:
            return text, config
        wanted = msgspec.structs.replace(config, watch=[*config.watch, watch])
        document = tomlkit.parse(text)
        if isinstance(listed := document.get("watch"), Array):
            listed.append(_inline(_written(watch)))
            return tomlkit.dumps(document), wanted
        return _appended(text, {"watch": [_written(watch)]}), wanted

    _change(edit)


def remove_watch(name: str) -> None:
    def edit(text: str, config: Config) -> tuple[str, Config]:
        names = [watch.name for watch in config.watch]
        if name not in names:
            raise NotFound(f"The settings file has no watch named {name}.")
        rest = [watch for watch in config.watch if watch.name != name]
        wanted = msgspec.structs.replace(config, watch=rest)
        return _without(text, "watch", names.index(name)), wanted

    _change(edit)


def _require_unchanged(name: str, now: Provider | None, seen: str) -> None:
    if now and not seen:
        raise Conflict(f"There is already a provider named {name}.")
    if version_of(now) != seen:
        raise Conflict(
            f"Someone changed {name} after this page was opened, so nothing was saved. "
            "Open it again to see their change."
        )


def _written(entry: Table) -> dict[str, Any]:
    """Its values that are not the default."""
    fields = msgspec.structs.fields(entry)
    required = {field.name: getattr(entry, field.name) for field in fields if field.required}
    usual = msgspec.to_builtins(type(entry)(**required))
    values = msgspec.to_builtins(entry).items()
    return {key: value for key, value in values if key in required or value != usual[key]}


def _inline(values: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _appended(text: str, tables: dict[str, Any]) -> str:
    """At the very end, since tomlkit would put it between the next heading and its comment."""
    return f"{text.rstrip()}\n\n{tomlkit.dumps(tables)}" if text.strip() else tomlkit.dumps(tables)


def _without(text: str, section: str, entry: str | int) -> str:
    """tomlkit counts the comments above the next heading to the table, so they are put back."""
    document: Any = tomlkit.parse(text)
    del document[section][entry]
    before, after = text.splitlines(True), tomlkit.dumps(document).splitlines(True)
    lines: list[str] = []
    for _, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        left = after[new_start:new_end]
        comments = (line for line in before[start:end] if line.lstrip().startswith("#"))
        lines += left or comments
    return "".join(lines)


def _change(edit: Edit) -> None:
    if cause := why_read_only():
        raise Conflict(cause)
    path = reloading.path().resolve()
    try:
        with _locked(path):
            stamp = loading.stamp_of(path)
            if stamp is None and reloading.state.stamp is not None:
                raise Conflict(f"{path} is gone. Put it back, or make an empty one.")
            data = loading.read_bytes(path) if stamp else b""
            text = loading.decode(data)
            edited, wanted = edit(text, loading.parse_config(text, path))
            _require_meaning(edited, wanted, path)
            _replace(path, _encoded_like(data, edited), stamp)
    except SetupError as broken:
        raise Conflict(f"Mend the settings file first. {broken}") from None
    except OSError as error:
        raise Conflict(f"{path} could not be changed: {error.strerror}.") from None
    reloading.catch_up()


def _require_meaning(edited: str, wanted: Config, path: Path) -> None:
    try:
        found = loading.parse_config(edited, path)
    except BrokenFile as wrong:
        raise Invalid(wrong.cause) from None
    if found != wanted:
        raise Conflict(f"This cannot be written in the layout of {path}. Change it in an editor.")


def _encoded_like(old: bytes, text: str) -> bytes:
    encoding = json.detect_encoding(old) if old else "utf-8"
    newline = re.search(r"\r?\n", old.decode(encoding))
    data = text.replace("\n", newline[0] if newline else "\n").encode(encoding)
    if len(data) > loading.MAX_FILE_MIB * 2**20:
        raise Invalid(f"The settings file would be over {loading.MAX_FILE_MIB} MiB, its limit.")
    return data


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """On a file beside it, since the file itself is replaced."""
    with path.with_name(f".{path.name}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _replace(path: Path, data: bytes, read_at: loading.Stamp) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        old = path.stat() if read_at else None
        draft.chmod(stat.S_IMODE(old.st_mode) if old else 0o600)
        if old:
            with suppress(PermissionError):
                os.chown(draft, old.st_uid, old.st_gid)
        # An editor takes no lock.
        if loading.stamp_of(path) != read_at:
            raise Conflict("The settings file was saved by someone else just now. Try again.")
        draft.replace(path)
