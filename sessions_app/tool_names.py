"""The names of MCP servers' tools, and lists of names that limit a session. No Django here."""

import hashlib
import re
from collections.abc import Collection

from sessions_app import tools
from sessions_app.config.errors import suggest
from sessions_app.refusals import Invalid
from sessions_app.text import clip

SEPARATOR = "__"
# In a list of tools, `tracker__*` stands for all of that server's.
ALL = "*"
# With no two underscores in a row, so that a tool's name tells its server.
SERVER_NAME = re.compile(r"(?=.{1,32}\Z)[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*")
_LONGEST = 64
_UNFIT = re.compile(r"[^A-Za-z0-9_-]")


def fit(name: str) -> str:
    """As every protocol takes it. One that must change gets a digest, which keeps it unique."""
    if 0 < len(name) <= _LONGEST and not _UNFIT.search(name):
        return name
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    return f"{_UNFIT.sub('_', name)[: _LONGEST - len(digest) - 1]}_{digest}"


def of(server: str, tool: str) -> str:
    return fit(f"{server}{SEPARATOR}{tool}")


def server_of(name: str) -> str:
    """Empty for a tool of our own."""
    server, separator, _ = name.partition(SEPARATOR)
    return server if separator else ""


def all_of(server: str) -> str:
    return f"{server}{SEPARATOR}{ALL}"


def is_among(name: str, listed: Collection[str]) -> bool:
    server = server_of(name)
    return name in listed or (bool(server) and all_of(server) in listed)


def spelled_out(
    listed: list[str] | None, mcp: list[str] | None, servers: Collection[str]
) -> list[str]:
    """What the options `tools` and `mcp` allow between them, as one list.

    A list of tools that names none of a server's leaves the server out, unless `mcp` names it.
    """
    usable = [server for server in servers if mcp is None or server in mcp]
    if listed is None:
        return [*tools.REGISTRY, *map(all_of, usable)]
    names = [name if name == all_of(server_of(name)) else fit(name) for name in listed]
    named = set(map(server_of, names))
    whole = [all_of(server) for server in usable if mcp is not None and server not in named]
    return [name for name in names if server_of(name) in ("", *usable)] + whole


def require_known(
    listed: list[str] | None, mcp: list[str] | None, servers: Collection[str]
) -> None:
    """A server's own tools cannot be checked until it runs."""
    for name in mcp or ():
        _require_server("mcp", name, servers)
    for name in listed or ():
        if server := server_of(name):
            _require_server("tools", server, servers)
            if mcp is not None and server not in mcp:
                raise Invalid(f"tools names a tool of {server!r}, and mcp leaves that server out.")
        elif name not in tools.REGISTRY:
            advice = suggest(name, tools.REGISTRY)
            raise Invalid(f"tools names {clip(name, 80)!r}, and there is no such tool. {advice}")


def _require_server(option: str, name: str, servers: Collection[str]) -> None:
    if name not in servers:
        advice = suggest(name, servers) if servers else "The settings have none."
        raise Invalid(f"{option} names the unknown MCP server {clip(name, 80)!r}. {advice}")
