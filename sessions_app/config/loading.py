"""Reads the settings file, and adds what the environment switches on."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from sessions_app.config.errors import BrokenFile, SetupError, WrongValue
from sessions_app.config.rules import check_rules, check_url
from sessions_app.config.schema import Config, Watch
from sessions_app.config.shape import check_shape
from sessions_app.config.vendors import providers_from
from sessions_app.config.watching import PASSWORD_VARIABLES, WATCHED_IN_FOLDERS

FILE_NAME = "turnwatch.toml"
MAX_FILE_MIB = 1
# A file whose stamp is the same has not changed. None stands for no file.
Stamp = tuple[int, ...] | None


def settings_path(data_dir: Path, environ: Mapping[str, str]) -> Path:
    chosen = environ.get("TURNWATCH_CONFIG")
    return Path(chosen).expanduser() if chosen else data_dir / FILE_NAME


def stamp_of(path: Path) -> Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size


def load_config(data_dir: Path, environ: Mapping[str, str]) -> Config:
    path = settings_path(data_dir, environ)
    is_expected = environ.get("TURNWATCH_CONFIG") or path.exists() or path.is_symlink()
    config = read_config(path) if is_expected else Config()
    switched_on = providers_from(environ).items()
    added = {name: provider for name, provider in switched_on if name not in config.providers}
    return msgspec.structs.replace(
        config, providers=config.providers | added, watch=_watches(config, environ)
    )


def read_config(path: Path) -> Config:
    try:
        text = decode(read_bytes(path))
    except OSError as error:
        raise SetupError(f"The settings file {path} cannot be read: {error.strerror}.") from None
    except SetupError as error:
        raise BrokenFile(path, str(error), _line_named_in(str(error))) from None
    return parse_config(text, path)


def parse_config(text: str, path: Path) -> Config:
    try:
        document = _parse(text)
        check_shape(document)
        config = msgspec.convert(document, Config)
        check_rules(config)
    except RecursionError:
        raise BrokenFile(path, "a value is nested too deeply.") from None
    except WrongValue as wrong:
        from sessions_app.config.lines import line_of  # Its parser is slow to import.

        raise BrokenFile(path, str(wrong), line_of(wrong.key, text)) from None
    except SetupError as error:
        line = _line_named_in(str(error)) or text.rstrip().count("\n") + 1
        raise BrokenFile(path, str(error), line) from None
    except msgspec.ValidationError as error:
        raise BrokenFile(path, str(error)) from None
    return config


def _line_named_in(message: str) -> int | None:
    place = re.search(r"line (\d+)", message)
    return int(place[1]) if place else None


def warnings_about(config: Config, environ: Mapping[str, str]) -> list[str]:
    """Not errors: on many machines, only some processes need each secret."""
    variables = [
        *(provider.api_key_env for provider in config.providers.values()),
        *(webhook.secret_env for webhook in config.webhooks),
        *(name for watch in config.watch for name in (watch.password_env, *watch.env)),
        *(name for server in config.mcp.values() for name in (server.api_key_env, *server.env)),
    ]
    unset = [name for name in dict.fromkeys(variables) if name and not environ.get(name)]
    return [
        *(f"The settings name the variable {name}, which is not set." for name in unset),
        *(
            f"The profile {name} names the model {model}, whose provider is not set up."
            for name, profile in config.profiles.items()
            for model in [profile.model, *(profile.fallback_models or ())]
            if model and model.partition("/")[0] not in (*config.providers, "demo")
        ),
    ]


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_MIB * 2**20 + 1)
    if len(data) > MAX_FILE_MIB * 2**20:
        raise SetupError(f"this is over {MAX_FILE_MIB} MiB, the limit for a settings file.")
    return data


def decode(data: bytes) -> str:
    try:
        # Like JSON, TOML starts with an ASCII character, which tells the Unicode forms apart.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"line {line} is not UTF-8. Save the file as UTF-8.") from None
    return re.sub(r"\r{0,2}\n|\r", "\n", text)


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"this is not valid TOML: {error}.{_hint(text, str(error))}") from None


def _hint(text: str, message: str) -> str:
    """Names what a word processor or a web page leaves in pasted text, which is hard to see."""
    line = text.split("\n")[(_line_named_in(message) or 0) - 1]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return " Replace the curly quotes on that line with straight ones."
    if hidden := [char for char in line if not char.isprintable() and char != "\t"]:
        return f" That line holds the invisible character U+{ord(hidden[0]):04X}."
    return ""


def watches_from(environ: Mapping[str, str]) -> list[Watch]:
    return _watches(Config(), environ)


def _watches(config: Config, environ: Mapping[str, str]) -> list[Watch]:
    """TURNWATCH_WATCH holds addresses of servers, and kinds of tool that have a usual folder."""
    watches = list(config.watch)
    for word in environ.get("TURNWATCH_WATCH", "").split():
        if word not in WATCHED_IN_FOLDERS:
            check_url("TURNWATCH_WATCH", word)
            if all(word.rstrip("/") != watch.url.rstrip("/") for watch in watches):
                watches.append(_server_at(word, environ))
        elif not any(one.name == word or (one.kind == word and not one.path) for one in watches):
            watches.append(Watch(name=word, kind=word))
    return watches


def _server_at(url: str, environ: Mapping[str, str]) -> Watch:
    parts = urlsplit(url)
    watch = Watch(name=parts.netloc.rpartition("@")[2] + parts.path.rstrip("/"), url=url)
    variables = filter(environ.get, PASSWORD_VARIABLES[watch.kind])
    return msgspec.structs.replace(watch, password_env=next(variables, ""))
