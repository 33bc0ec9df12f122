"""What a sandboxed command finds in its variables and in its home."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from sessions_app.tools.sandbox import toolchains
from sessions_app.tools.sandbox.layout import TEMPORARY

_SECRET = re.compile(r"(^|_)(API)?(KEY|AUTH|PASS|PAT)S?(_|$)|TOKEN|SECRET|PASSW|CREDENTIAL", re.I)
# These name places and sockets that are not there.
_OF_THE_MACHINE = re.compile(r"(XDG|SSH|DBUS|GPG|WAYLAND|DOCKER)_.*|.*_PROXY|DISPLAY|TE?MP", re.I)
# Git stops at a count whose keys were taken out, and the values often hold a token.
_GITS_CONFIG = re.compile(r"GIT_CONFIG_(COUNT|VALUE_\d+|PARAMETERS|GLOBAL)")
# Each names a file of the authorities that a program trusts.
_AUTHORITIES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
# A look for updates would show as a blocked host. No hard link leads from one mount to another.
_DEFAULTS = {
    "npm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_LINK_MODE": "copy",
}
_IGNORED = ".gitignore_global"


def variables(given: Mapping[str, str], home: Path) -> dict[str, str]:
    kept = {
        name: value
        for name, value in given.items()
        if not (
            _SECRET.search(name) or _OF_THE_MACHINE.fullmatch(name) or _GITS_CONFIG.fullmatch(name)
        )
    }
    path = _without_links(kept.get("PATH", os.defpath))
    return _DEFAULTS | kept | {"HOME": str(home), "TMPDIR": str(TEMPORARY), "PATH": path}


def authorities(given: Mapping[str, str]) -> tuple[Path, ...]:
    """Those that the system's folders do not hold. Without its file, a program trusts no host."""
    files = map(Path, sorted({given.get(name, "") for name in _AUTHORITIES}))
    return tuple(
        file
        for file in files
        if file.is_absolute()
        and os.path.isfile(file)  # noqa: PTH113 - it raises nothing
        and not all(
            toolchains.is_inside(each, toolchains.SYSTEM) for each in (file, file.resolve())
        )
    )


@lru_cache(maxsize=8)
def _without_links(search_path: str) -> str:
    """Only real folders are mounted, so the links that lead to them are not there."""
    entries = search_path.split(os.pathsep)
    return os.pathsep.join(os.path.realpath(each) if each[:1] == "/" else each for each in entries)


def furnish(home: Path) -> None:
    """Git needs a name, and what a person ignores. The rest of their config may hold a token."""
    config = home / ".gitconfig"
    if os.path.lexists(config):
        return
    home.mkdir(parents=True, exist_ok=True)
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    ignored = Path(_from_git("--path", "core.excludesFile") or usual)
    # Mode "x" follows no link that a command has left.
    with suppress(OSError), (home / _IGNORED).open("xb") as copy:
        copy.write(ignored.read_bytes())
    name = _quoted(_from_git("user.name") or "Turnwatch")
    email = _quoted(_from_git("user.email") or "turnwatch@localhost")
    with suppress(FileExistsError), config.open("x", encoding="utf-8") as file:
        file.write(f"[user]\n\tname = {name}\n\temail = {email}\n")
        file.write(f"[core]\n\texcludesFile = ~/{_IGNORED}\n")


def _from_git(*asked: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "config", "--get", *asked]
        said = subprocess.run(command, cwd="/", capture_output=True, timeout=10, check=False).stdout
        return said.decode(errors="replace").partition("\n")[0]
    return ""


def _quoted(value: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
