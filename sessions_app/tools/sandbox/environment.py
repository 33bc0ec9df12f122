"""What a sandboxed command finds in its variables and in its home."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from sessions_app.tools.sandbox.layout import TEMPORARY

_SECRET = re.compile(r"(^|_)(API)?(KEY|AUTH|PASS|PAT)S?(_|$)|TOKEN|SECRET|PASSW|CREDENTIAL", re.I)
# These name places and sockets that are not there.
_OF_THE_MACHINE = re.compile(r"(XDG|SSH|DBUS|GPG|WAYLAND|DOCKER)_.*|.*_PROXY|DISPLAY|TE?MP", re.I)


def variables(given: Mapping[str, str], home: Path) -> dict[str, str]:
    kept = {
        name: value
        for name, value in given.items()
        if not _SECRET.search(name) and not _OF_THE_MACHINE.fullmatch(name)
    }
    path = _without_links(kept.get("PATH", os.defpath))
    return kept | {"HOME": str(home), "TMPDIR": str(TEMPORARY), "PATH": path}


@lru_cache(maxsize=8)
def _without_links(search_path: str) -> str:
    """Only real folders are mounted, so the links that lead to them are not there."""
    entries = search_path.split(os.pathsep)
    return os.pathsep.join(os.path.realpath(each) if each[:1] == "/" else each for each in entries)


def furnish(home: Path) -> None:
    """Git cannot commit without a name. The rest of a person's config may hold a token."""
    config = home / ".gitconfig"
    if not os.path.lexists(config):
        home.mkdir(parents=True, exist_ok=True)
        name, email = (
            _from_git("user.name", "Turnwatch"),
            _from_git("user.email", "turnwatch@localhost"),
        )
        with suppress(FileExistsError), config.open("x", encoding="utf-8") as file:
            file.write(f"[user]\n\tname = {name}\n\temail = {email}\n")


@cache
def _from_git(key: str, default: str) -> str:
    """Quoted for a config file."""
    value = ""
    with suppress(OSError, subprocess.SubprocessError):
        asked = subprocess.run(
            ["git", "config", "--get", key], cwd="/", capture_output=True, timeout=10, check=False
        )
        value = " ".join(asked.stdout.decode(errors="replace").split())
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value or default) + '"'
