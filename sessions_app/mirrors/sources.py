"""What Turnwatch needs from another tool, and which tools there are.

Other code asks `abilities_of(session)`, and never which source a session came from.
"""

from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from django.conf import settings
from django.utils.module_loading import import_string

from sessions_app.config.schema import Watch
from sessions_app.refusals import Invalid
from sessions_app.text import clip
from sessions_app.vocabulary import Source

if TYPE_CHECKING:
    from sessions_app.mirrors.watching.claim import Claim
    from sessions_app.mirrors.writer import Mirror
    from sessions_app.models import Session

_BUILT_IN = [
    "sessions_app.mirrors.opencode.source.Opencode",
    "sessions_app.mirrors.claude_code.source.ClaudeCode",
    "sessions_app.mirrors.codex.source.Codex",
]
# What a caller means by naming no source. Its ids were stored before there were others.
DEFAULT = Source.OPENCODE.value

Decision = Literal["once", "always", "reject"]


class Ability(StrEnum):
    IMPORT = "import"
    WATCH = "watch"
    PROMPT = "prompt"
    STOP = "stop"
    APPROVE = "approve"
    RESUME = "resume"


ACTIONS = frozenset({Ability.PROMPT, Ability.STOP, Ability.APPROVE, Ability.RESUME})


class NoContact(Exception):
    """`state` is a `WatchedServer.State`. The message is the low-level cause, free of secrets."""

    def __init__(self, state: str, cause: str, may_have_arrived: bool = False) -> None:
        super().__init__(cause)
        self.state = state
        # An order was sent, and only its answer is missing.
        self.may_have_arrived = may_have_arrived


class Gone(Exception):
    """The tool no longer has the session, or the request for approval, that an order names."""


class MirrorSource:
    """One tool. It overrides the methods of the abilities that it lists.

    An order returns once the tool has taken it, and the watcher then shows its effect. It raises
    `NoContact`, `Gone`, or a `Refused` that is fit to show.
    """

    # Stored as `Session.source`, and shown to people. At most 20 characters.
    name: ClassVar[str]
    abilities: ClassVar[frozenset[Ability]]

    # IMPORT: what its files are, as in "this is not ...", and how a person saves one, in HTML.
    file_kinds: ClassVar[str] = ""
    file_help: ClassVar[str] = ""
    # RESUME: a subagent cannot be addressed, so its root is asked to start it again.
    restarts_through_root: ClassVar[bool] = False

    def abilities_on(self, watch: Watch | None) -> frozenset[Ability]:
        """Where some depend on the `[[watch]]` entry. It is None once that has been removed."""
        return self.abilities

    def command_to_copy(self, watch: Watch | None, external_id: str, workspace: str) -> str:
        """What a person types to go on with a root session in the tool itself, if anything."""
        return ""

    def recognizes(self, values: list[Any]) -> bool:
        """IMPORT. `values` are the JSON values of one file."""
        raise NotImplementedError

    def read(self, values: list[Any]) -> "list[Mirror]":
        """IMPORT. Raises an `Invalid` that gives the place and the cause."""
        raise NotImplementedError

    async def follow(self, watch: Watch, claim: "Claim", caught_up_to: int | None) -> None:
        """WATCH. Writes mirrors and confirms contact on `claim`, until it raises `NoContact`."""
        raise NotImplementedError

    def explain(self, watch: Watch, state: str) -> str:
        """WATCH. A sentence for a `WatchedServer.State`, where the usual one says too little."""
        return ""

    def prompt(self, watch: Watch, session: "Session", text: str) -> None:
        """PROMPT."""
        raise NotImplementedError

    def resume(self, watch: Watch, session: "Session", text: str) -> None:
        """RESUME. The new turn must have `text` as its prompt."""
        self.prompt(watch, session, text)

    def stop(self, watch: Watch, sessions: "Sequence[Session]") -> None:
        """STOP. They are one subtree, parents first."""
        raise NotImplementedError

    def answer(
        self, watch: Watch, session: "Session", request: str, decision: Decision, reason: str
    ) -> None:
        """APPROVE. `request` is the call's `JudgedPart.permission`."""
        raise NotImplementedError


class HasSource(Protocol):
    """A session, or a view of one."""

    @property
    def source(self) -> str: ...

    @property
    def watch(self) -> str | None: ...


@cache
def registry() -> dict[str, MirrorSource]:
    sources = (import_string(path)() for path in _BUILT_IN)
    return {source.name: source for source in sources}


def names() -> list[str]:
    """Every value that `Session.source` may have, Turnwatch's own first."""
    return [Source.NATIVE.value, *registry()]


def able_to(ability: Ability) -> list[MirrorSource]:
    return [source for source in registry().values() if ability in source.abilities]


def abilities_of(session: HasSource) -> frozenset[Ability]:
    """Which of `ACTIONS` a person can take on it. An imported session takes none."""
    if session.source == Source.NATIVE:
        return ACTIONS
    source = registry().get(session.source) if session.watch else None
    return source.abilities_on(watch_named(session.watch)) & ACTIONS if source else frozenset()


def watch_named(name: str | None) -> Watch | None:
    watches: list[Watch] = settings.TURNWATCH.watch
    return next((watch for watch in watches if watch.name == name), None)


def unrecognized(place: str, value: Any) -> Invalid:
    """The refusal of a JSON value that no source reads."""
    kinds = ", nor ".join(source.file_kinds for source in able_to(Ability.IMPORT))
    return Invalid(f"{place}: this is {_describe(value)}, not a Turnwatch export, nor {kinds}.")


def _describe(value: Any) -> str:
    if isinstance(value, dict) and value:
        return f"an object with the keys {clip(', '.join(map(repr, list(value)[:6])), 120)}"
    kinds: dict[type, str] = {dict: "an empty object", list: "a list", str: "a string"}
    return kinds.get(type(value), "a bare value")
