"""Puts our hook into Claude Code's settings file, and takes it out. Nothing else there changes."""

import json
import re
import shutil
import tempfile
from copy import deepcopy
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from sessions_app.mirrors.claude_code.approvals import EVENT
from sessions_app.refusals import Invalid

ROUTE = "hooks/claude-code"
MAX_FILE_MIB = 4
_NO_FILE = b"There was no settings file.\n"

Settings = dict[str, Any]


class SettingsFile:
    """`backup` keeps the bytes that it had before the hook."""

    def __init__(self, path: Path, backup: Path) -> None:
        # A link into a folder of dotfiles stays a link.
        self.path, self._backup = path.resolve(), backup
        self._content = self._read()
        self._settings = self._parse(self._content)

    @property
    def has_hook(self) -> bool:
        return any(_is_ours(hook) for group in _groups(self._settings) for hook in group["hooks"])

    def obstacle_to(self, url: str) -> str:
        """Why Claude Code would never call a hook there, if these settings tell."""
        if self._settings.get("disableAllHooks") is True:
            return 'that file sets "disableAllHooks"'
        allowed = self._settings.get("allowedHttpHookUrls")
        if isinstance(allowed, list) and not any(fnmatchcase(url, str(each)) for each in allowed):
            return '"allowedHttpHookUrls" in that file does not list this address'
        return ""

    def add(self, hook: Settings) -> None:
        if not self.has_hook:
            _replace(self._backup, self._content if self.path.exists() else _NO_FILE)
        settings = _without_ours(self._settings)
        settings.setdefault("hooks", {}).setdefault(EVENT, []).append({"hooks": [hook]})
        _replace(self.path, self._spell(settings))

    def remove(self) -> None:
        """Restores the very bytes, unless something else has been changed since."""
        rest = _without_ours(self._settings)
        before = self._backup.read_bytes() if self._backup.exists() else None
        if before == _NO_FILE and not rest:
            self.path.unlink()
        elif before is None or before == _NO_FILE or _without_ours(self._parse(before)) != rest:
            _replace(self.path, self._spell(rest))
        else:
            _replace(self.path, before)
        self._backup.unlink(missing_ok=True)

    def _read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_FILE_MIB * 2**20 + 1)
        except FileNotFoundError:
            return b""
        if len(content) > MAX_FILE_MIB * 2**20:
            raise self._refusal(f"it is over {MAX_FILE_MIB} MiB")
        return content

    def _parse(self, content: bytes) -> Settings:
        try:
            settings = json.loads(content) if content.strip() else {}
        except (ValueError, RecursionError) as error:
            raise self._refusal(f"it is not valid JSON: {error}") from None
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        if not isinstance(hooks, dict) or not isinstance(hooks.get(EVENT, []), list):
            raise self._refusal(f'it must be an object, in which "hooks"."{EVENT}" is a list')
        return dict(settings)

    def _refusal(self, cause: str) -> Invalid:
        return Invalid(f"{self.path} was left as it is, since {cause}.")

    def _spell(self, settings: Settings) -> bytes:
        """With the file's own indent and line ends."""
        indent = re.search(rb'^([ \t]+)"', self._content, re.MULTILINE)
        text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False)
        line_end = "\r\n" if b"\r\n" in self._content else "\n"
        return f"{text}\n".replace("\n", line_end).encode(errors="backslashreplace")


def _groups(settings: Settings) -> list[Settings]:
    groups = settings.get("hooks", {}).get(EVENT, [])
    return [each for each in groups if isinstance(each, dict) and type(each.get("hooks")) is list]


def _is_ours(hook: Any) -> bool:
    return isinstance(hook, dict) and str(hook.get("url")).partition("?")[0].endswith(f"/{ROUTE}")


def _without_ours(settings: Settings) -> Settings:
    """Also without the containers that are then empty."""
    rest = deepcopy(settings)
    hooks = rest.get("hooks", {})
    for group in _groups(rest):
        if any(map(_is_ours, group["hooks"])):
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                hooks[EVENT].remove(group)
    if not hooks.get(EVENT):
        hooks.pop(EVENT, None)
    if not hooks:
        rest.pop("hooks", None)
    return rest


def _replace(path: Path, content: bytes) -> None:
    """At one stroke, since Claude Code rereads its settings. A new file is its owner's alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".turnwatch-") as folder:
        draft = Path(folder) / path.name
        draft.touch(0o600)
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
