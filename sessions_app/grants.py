"""Standing approvals: "always in this tree", for edits or for a command prefix."""

import re
import shlex
from typing import Literal, TypedDict

from sessions_app.models import Part
from sessions_app.refusals import Invalid

# Anything by which one command line could become two, or read or write elsewhere. Quoting is
# ignored on purpose: to ask once too often is the safe mistake.
_NOT_SIMPLE = re.compile(r"[;&|<>()`$\\{}\x00-\x08\x0a-\x1f]")


class Grant(TypedDict):
    kind: Literal["edits", "command"]
    prefix: str


def grant_for(call: Part, prefix: str = "") -> Grant:
    """The grant that "always" means for this call. It must cover the call itself."""
    if call.name != "shell":
        return Grant(kind="edits", prefix="")
    grant = Grant(kind="command", prefix=prefix.strip() or suggested_prefix(call))
    if not _words(_command(call)):
        raise Invalid(
            "A compound command, or one with a substitution or redirect, is approved only once."
        )
    if not covers(grant, call):
        raise Invalid("The prefix must be the first whole words of this command.")
    return grant


def suggested_prefix(call: Part) -> str:
    """The program and its subcommand; empty for a command that no prefix may match."""
    words = _words(_command(call))
    # After an option, as in `sh -c` or `rm -rf`, two words would allow nearly anything.
    has_subcommand = len(words) > 1 and not words[1].startswith("-")
    return shlex.join(words[:2] if has_subcommand else words)


def covers(grant: Grant, call: Part) -> bool:
    if grant["kind"] == "edits":
        return call.name in ("write", "edit")
    prefix = _words(grant["prefix"])
    return call.name == "shell" and bool(prefix) and _words(_command(call))[: len(prefix)] == prefix


def _command(call: Part) -> str:
    return str((call.input or {}).get("command", ""))


def _words(command: str) -> list[str]:
    if _NOT_SIMPLE.search(command):
        return []
    try:
        return shlex.split(command)
    except ValueError:
        return []
