"""Standing approvals: "always in this tree", for edits, a command prefix or one tool."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypedDict, assert_never

from sessions_app import commands, rules, tools
from sessions_app.refusals import Invalid
from sessions_app.tools.tool import GrantKind

MAX_COMMAND_CHARACTERS = commands.MAX_PARSED_CHARACTERS


class Grant(TypedDict):
    kind: GrantKind
    # The first words of a command, or the name of a tool.
    prefix: str


class Call(Protocol):
    """A stored call, or a view of one."""

    @property
    def name(self) -> str: ...

    @property
    def input(self) -> dict[str, Any] | None: ...


def offer(call: Call) -> Grant | None:
    """What "always" would grant. None for a call that can only be approved once."""
    try:
        return grant_for(call)
    except Invalid:
        return None


def describe(grant: Grant) -> str:
    return grant["prefix"] or grant["kind"]


def grant_for(call: Call, prefix: str = "") -> Grant:
    """The grant that "always" means for this call. It must cover the call itself."""
    if not tools.is_command(call.name):
        kind = _kind(call)
        return Grant(kind=kind, prefix=call.name if kind == "tool" else "")
    grant = Grant(kind="command", prefix=prefix.strip() or suggested_prefix(call))
    if not _words(_command(call)):
        raise Invalid(
            "A compound or very long command, or one with a substitution or redirect, is approved "
            "only once."
        )
    if not covers(grant, call):
        raise Invalid("The prefix must be the first whole words of this command.")
    return grant


def suggested_prefix(call: Call) -> str:
    """The program and its subcommand; empty for a command that no prefix may match."""
    words = _words(_command(call))
    # After an option, as in `sh -c` or `rm -rf`, two words would allow nearly anything.
    has_subcommand = len(words) > 1 and not words[1].startswith("-")
    return shlex.join(words[:2] if has_subcommand else words)


def covers(grant: Grant, call: Call) -> bool:
    return permit([grant], call)


def permit(grants: Iterable[Grant], call: Call, allow: Sequence[str] = ()) -> bool:
    """Each command of a line may have another grant, or one of the rules in `allow`."""
    kind = _kind(call)
    prefixes = [grant["prefix"] for grant in grants if grant["kind"] == kind]
    match kind:
        case "edits":
            return bool(prefixes)
        case "tool":
            return call.name in prefixes
        case "command":
            return rules.allows([*prefixes, *allow], _command(call))
        case unknown:
            assert_never(unknown)


def _kind(call: Call) -> GrantKind:
    return tools.REGISTRY[call.name].always if call.name in tools.REGISTRY else "tool"


def _command(call: Call) -> str:
    return tools.subject(call.name, call.input) if tools.is_command(call.name) else ""


def _words(line: str) -> list[str]:
    found = commands.certain(line)
    return found[0] if len(found) == 1 else []
