"""What opencode stored, in one shape for both versions. Times are epoch milliseconds."""

from enum import Enum, auto
from typing import Any

from msgspec import Struct, field

from sessions_app.mirrors.judged import TranscriptHead
from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import ErrorKind, PartType, Purpose, Source

# The finish of a reply that holds only a command which a person ran by hand.
PERSONS_COMMAND = "command"


class Text(Struct):
    """Text, reasoning, or something named `name` that has no word here."""

    key: str
    type: PartType
    text: str
    name: str = ""
    ended: bool = True


class Claim(Enum):
    """What the stored fields say of a call, whatever its status is called."""

    NEVER_BEGAN = auto()
    OPEN = auto()
    RETURNED = auto()
    RAISED = auto()
    CUT = auto()
    KILLED = auto()
    TIMED_OUT = auto()
    DENIED = auto()
    BLOCKED = auto()
    MALFORMED = auto()
    UNKNOWN_TOOL = auto()
    DISMISSED = auto()


class Call(Struct, kw_only=True):
    key: str
    call_id: str
    name: str
    claim: Claim
    input: dict[str, Any] | None
    output: str = ""
    error: str = ""
    diff: str = ""
    exit_code: int | None = None
    child: str = ""
    # Both versions stamp a start before approval, so only a trace of the work proves one.
    surely_began: bool = False
    started: int | None = None
    ended: int | None = None


class StoredReply(Struct, kw_only=True):
    """One request to a provider."""

    key: str
    message_id: str
    items: list[Text | Call]
    started: int
    ended: int | None = None
    model: str = ""
    variant: str = ""
    purpose: Purpose = Purpose.REPLY
    finish: str = ""
    raw_finish: str = ""
    failure: Failure | None = None
    # Set if opencode meant to ask again.
    retry_at: int | None = None
    usage: Usage | None = None
    cost: float | None = None

    @property
    def calls(self) -> list[Call]:
        return [item for item in self.items if isinstance(item, Call)]

    @property
    def has_output(self) -> bool:
        return any(isinstance(item, Call) or item.type != PartType.OTHER for item in self.items)

    @property
    def has_text(self) -> bool:
        texts = (item for item in self.items if isinstance(item, Text))
        return any(item.type == PartType.TEXT and item.text.strip() for item in texts)


class Prompt(Struct, kw_only=True):
    key: str
    text: str
    created: int
    # Written by opencode itself.
    synthetic: bool = False
    after_restart: bool = False
    queued: bool = False


class Idle(Struct):
    """The end of a turn, which only 2.x stores."""

    created: int
    failure: Failure | None


Entry = Prompt | StoredReply | Idle | Text


class Transcript(TranscriptHead, kw_only=True):
    source: str = Source.OPENCODE.value
    entries: list[Entry]

    def times(self) -> list[int]:
        times: list[int | None] = [self.created, self.updated]
        for entry in self.entries:
            if isinstance(entry, StoredReply):
                times += [entry.started, entry.ended]
                times += [call.ended or call.started for call in entry.calls]
            elif not isinstance(entry, Text):
                times.append(entry.created)
        return [time for time in times if time] or [0]

    @property
    def replies(self) -> list[StoredReply]:
        return [entry for entry in self.entries if isinstance(entry, StoredReply)]

    @property
    def first_key(self) -> str:
        return next(
            (entry.key for entry in self.entries if isinstance(entry, Prompt | StoredReply)), ""
        )


class Witnessed(Struct, omit_defaults=True):
    """What a watcher saw and opencode does not store. It is kept, so add only optional fields."""

    # Replies that were open while the server called their session idle.
    abandoned: set[str] = set()
    # Replies that were retried, and why.
    retried: dict[str, ErrorKind] = {}
    # Calls that asked for approval and never got it.
    unapproved: set[str] = set()


class Live(Struct, kw_only=True):
    """What a running server says of a session beside its messages."""

    busy: bool = False
    retry_at: int | None = None
    retry_failure: Failure | None = None
    # The id of the permission request, by `call_address`.
    approvals: dict[str, str] = {}
    witnessed: Witnessed = field(default_factory=Witnessed)


def call_address(message_id: str, call_id: str) -> str:
    return f"{message_id}/{call_id}"
