"""What the five protocols have in common."""

import hashlib
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sessions_app.values import Usage
from workers.lab.script import Call, Content, Finish, HttpError, Reasoning, ScriptedReply
from workers.lab.seen import Seen, SeenMessage

Json = dict[str, Any]
# Bytes go out as they are.
Event = Json | bytes
Events = Iterable[Event]
TOOL_NAME = r"[a-zA-Z0-9_-]{1,64}"


class Rejected(Exception):
    def __init__(self, message: str, status: int = 400, code: str = "") -> None:
        super().__init__(message)
        self.error = HttpError(status, message, code=code)


def require(condition: object, message: str, status: int = 400, code: str = "") -> None:
    if not condition:
        raise Rejected(message, status, code)


def require_match(pattern: str, value: str, what: str) -> None:
    require(re.fullmatch(pattern, value), f"{what} {value!r} does not match the pattern {pattern}")


def require_known(fields: Json, known: str, where: str) -> None:
    extra = sorted(set(fields) - set(known.split()))
    require(not extra, f"{where}: unknown fields {extra}")


def field_names(value: Any) -> Iterator[str]:
    """Every key in a JSON value, at any depth."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from field_names(inner)


def require_answered(messages: Sequence[SeenMessage]) -> None:
    """Each call has exactly one result, in the very next message."""
    asked: list[str] = []
    for index, message in enumerate([*messages, SeenMessage("user")]):
        answered = [result.id for result in message.results]
        require(
            sorted(asked) == sorted(answered),
            f"messages.{index}: expected results for the calls {asked}, but found {answered}",
        )
        asked = [call.id for call in message.calls]


def dumps(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeError:
        # A script may hold half a surrogate pair, which JSON can carry only as an escape.
        return json.dumps(value).encode()


def new_id(prefix: str) -> str:
    return f"{prefix}lab{secrets.token_hex(10)}"


def sign(seen: Seen, *covered: object) -> str:
    """Good for this protocol, account and model only. It also reads as base64."""
    return hashlib.sha384(dumps([seen.protocol, seen.account, seen.model, covered])).hexdigest()


def is_signed(seen: Seen, signature: str | None, *covered: object) -> bool:
    if seen.rules.own_signatures_only:
        return signature == sign(seen, *covered)
    return bool(signature)


def explain(error: HttpError, causes: dict[str, str]) -> str:
    return error.message or causes.get(error.cause) or f"Simulated error {error.status}."


def retry_after(error: HttpError) -> dict[str, str]:
    return {} if error.retry_after is None else {"retry-after": f"{error.retry_after:g}"}


class Block(Struct):
    """One part of a reply, as far as it has been sent."""

    part: Content
    index: int
    id: str
    chunks: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self.chunks)

    @property
    def signed(self) -> bool:
        return isinstance(self.part, Reasoning) and self.part.signed


class Encoder(ABC):
    """Makes the events of one reply."""

    finishes: ClassVar[dict[Finish, str]]
    # The word for a plain stop after a call, where the protocol has one.
    finish_with_calls: ClassVar[str] = ""

    def __init__(self, seen: Seen, reply: ScriptedReply) -> None:
        self.seen = seen
        self.reply = reply
        self.id = new_id("")
        self.blocks: list[Block] = []

    def as_asked(self, part: Content) -> Content:
        """A part as the vendor sends it to this request, which may not have asked to see it."""
        return (
            replace(part, chunks=())
            if isinstance(part, Reasoning) and self.hides_reasoning
            else part
        )

    @property
    def hides_reasoning(self) -> bool:
        return False

    def begin(self, part: Content) -> Block:
        self.blocks.append(Block(part, len(self.blocks), new_id("")))
        return self.blocks[-1]

    @property
    def call_count(self) -> int:
        return sum(isinstance(block.part, Call) for block in self.blocks)

    @property
    def finish_word(self) -> str:
        called = self.reply.finish == "stop" and self.call_count and self.finish_with_calls
        usual = self.finishes.get(self.reply.finish, "simulated_new_reason")
        return self.reply.raw_finish or called or usual

    def start(self, usage: Usage | None) -> Events:
        return ()

    def open(self, block: Block) -> Events:
        return ()

    @abstractmethod
    def delta(self, block: Block, chunk: str) -> Events: ...

    def close(self, block: Block) -> Events:
        return ()

    @abstractmethod
    def finish(self, usage: Usage | None) -> Events: ...

    def farewell(self) -> Events:
        return ()

    @abstractmethod
    def error(self, error: HttpError) -> Event: ...


class Dialect(ABC):
    encoder: ClassVar[type[Encoder]]
    content_type: ClassVar[str] = "text/event-stream"
    request_id_header: ClassVar[str] = "x-request-id"

    @abstractmethod
    def read(self, seen: Seen) -> None:
        """Fills in the neutral view from the body."""

    @abstractmethod
    def judge(self, seen: Seen) -> None:
        """Raises Rejected where the real provider would refuse the request."""

    @abstractmethod
    def refusal(self, error: HttpError) -> tuple[int, dict[str, str], Json]:
        """The status, headers and body of an error."""

    def frame(self, event: Json) -> bytes:
        name = f"event: {event['type']}\n".encode() if "type" in event else b""
        return b"%sdata: %s\n\n" % (name, dumps(event))

    def request_id(self) -> dict[str, str]:
        return {self.request_id_header: new_id("req_")}
