"""What the lab answers, as plain data in no protocol's terms, and short ways to write it."""

import json
import re
from typing import Any, Literal, get_args

from msgspec import Struct

from sessions_app.values import Usage

Point = Literal[
    "before_headers",
    "after_headers",
    "before_output",
    "in_reasoning",
    "in_text",
    "in_tool_input",
    "after_call",
    "before_terminal",
    "after_terminal",
]
Finish = Literal[
    "stop", "length", "safety", "blocked", "context_full", "pause", "bad_generation", "unknown"
]
FaultKind = Literal[
    "reset", "close", "stall", "error_event", "wrapped_error", "binary_frame", "connection_limit"
]
_WORDS = re.compile(r"\s*\S+\s*|\s+")


class Data(Struct, frozen=True, tag=True):
    pass


class Text(Data, frozen=True):
    chunks: tuple[str, ...]


class Refusal(Data, frozen=True):
    chunks: tuple[str, ...]


class Reasoning(Data, frozen=True):
    chunks: tuple[str, ...]
    signed: bool = True


class Call(Data, frozen=True):
    name: str
    # Pieces of the argument text, which need not add up to JSON.
    chunks: tuple[str, ...]
    cut: bool = False
    # Only on OpenAI Responses: the tool's group, and whether it takes free text.
    namespace: str = ""
    is_custom: bool = False


class Stamps(Data, frozen=True):
    """Text whose every chunk tells its number and when it was sent."""

    count: int


class HttpError(Data, frozen=True):
    status: int
    message: str = ""
    # A cause that the status alone does not tell.
    cause: Literal["", "quota", "overflow", "key"] = ""
    code: str = ""
    retry_after: float | None = None
    headers: dict[str, str] = {}
    # Sent as it is, in place of the protocol's own shape.
    body: str | None = None


class Mark(Data, frozen=True, kw_only=True):
    """Happens at a named point of the reply, or else where it stands among the parts."""

    at: Point | None = None


class Gate(Mark, frozen=True):
    name: str


class Raw(Mark, frozen=True):
    data: bytes
    times: int = 1


class Fault(Mark, frozen=True):
    kind: FaultKind
    error: HttpError = HttpError(503)


Content = Text | Refusal | Reasoning | Call | Stamps
Part = Content | Gate | Raw | Fault


class ScriptedReply(Data, frozen=True):
    parts: tuple[Part, ...] = ()
    finish: Finish = "stop"
    # The protocol's own word, in place of the one for `finish`.
    raw_finish: str = ""
    usage: Usage | Literal["estimated"] | None = "estimated"
    # Chunks a second; 0 is as fast as they are read.
    rate: float = 0
    # Send the raw parts alone, with no opening and no terminal.
    bare: bool = False


Answer = ScriptedReply | HttpError

_NEEDED: dict[Point | None, tuple[type[Content], ...]] = {
    "in_reasoning": (Reasoning,),
    "in_text": (Text, Refusal),
    "in_tool_input": (Call,),
    "after_call": (Call,),
}


def reply(
    *parts: Part | str,
    fault: Fault | None = None,
    finish: Finish | None = None,
    raw_finish: str = "",
    usage: Usage | Literal["estimated"] | None = "estimated",
    rate: float = 0,
) -> ScriptedReply:
    """Neighbouring text, or reasoning, is one block, also with a gate or a fault between."""
    given = [text(part) if isinstance(part, str) else part for part in parts]
    given += [fault] if fault else []
    for at in (part.at for part in given if isinstance(part, Mark) and part.at):
        if at not in get_args(Point):
            raise ValueError(f"There is no point called {at}.")
        if at in _NEEDED and not any(isinstance(part, _NEEDED[at]) for part in given):
            raise ValueError(f"This reply never reaches the point {at}.")
    cut = any(isinstance(part, Call) and part.cut for part in given)
    return ScriptedReply(
        tuple(given), finish or ("length" if cut else "stop"), raw_finish, usage, rate
    )


def raw_reply(data: bytes, *marks: Gate | Fault, size: int | None = None) -> ScriptedReply:
    """A whole response body, written `size` bytes at a time."""
    step = size or len(data) or 1
    pieces = (Raw(data[start : start + step]) for start in range(0, len(data), step))
    return ScriptedReply((*pieces, *marks), bare=True)


def _chunks(pieces: tuple[str, ...]) -> tuple[str, ...]:
    """One string is sent word by word; several are sent as they are."""
    return tuple(_WORDS.findall(pieces[0])) if len(pieces) == 1 else pieces


def text(*pieces: str) -> Text:
    return Text(_chunks(pieces))


def refusal(*pieces: str) -> Refusal:
    """Only OpenAI's protocols have refusal text. The others send it as text."""
    return Refusal(_chunks(pieces))


def reasoning(*pieces: str, signed: bool = True) -> Reasoning:
    return Reasoning(_chunks(pieces), signed)


def call(name: str, /, **input: Any) -> Call:
    return Call(name, _quarters(json.dumps(input)))


def namespaced_call(namespace: str, name: str, /, **input: Any) -> Call:
    return Call(name, _quarters(json.dumps(input)), namespace=namespace)


def custom_call(name: str, input: str) -> Call:
    return Call(name, _quarters(input), is_custom=True)


def cut_call(name: str, /, **input: Any) -> Call:
    """A call that meets the token limit just short of its end."""
    return Call(name, _quarters(json.dumps(input)[:-2] or "{"), cut=True)


def malformed_call(name: str, arguments: str = "{command: ls}") -> Call:
    return Call(name, _quarters(arguments))


def _quarters(arguments: str) -> tuple[str, ...]:
    size = len(arguments) // 4 + 1
    return tuple(arguments[start : start + size] for start in range(0, len(arguments), size))


def gate(name: str, at: Point | None = None) -> Gate:
    """Holds the stream until `Lab.release(name)`."""
    return Gate(name, at=at)


def raw(data: bytes, at: Point | None = None, *, times: int = 1) -> Raw:
    return Raw(data, times, at=at)


def reset(at: Point | None = None) -> Fault:
    return Fault("reset", at=at)


def close(at: Point | None = None) -> Fault:
    """The response, or the WebSocket, ends cleanly but early."""
    return Fault("close", at=at)


def stall(at: Point | None = None) -> Fault:
    """Nothing more is sent until the client hangs up."""
    return Fault("stall", at=at)


def error_event(at: Point | None = None, error: HttpError | int = 503) -> Fault:
    return Fault("error_event", HttpError(error) if isinstance(error, int) else error, at=at)


def wrapped_error(at: Point | None = None, error: HttpError | int = 503) -> Fault:
    """A WebSocket frame that holds an HTTP status. Over HTTP it is an error event."""
    return Fault("wrapped_error", error_event(at, error).error, at=at)


def binary_frame(at: Point | None = None) -> Fault:
    """Over HTTP it is an early close."""
    return Fault("binary_frame", at=at)


def connection_limit(at: Point | None = None) -> Fault:
    """The WebSocket has reached its age limit. Over HTTP it is an early close."""
    limit = HttpError(400, "The connection is too old.", code="websocket_connection_limit_reached")
    return Fault("connection_limit", limit, at=at)


def http_error(
    status: int,
    message: str = "",
    *,
    retry_after: float | None = None,
    headers: dict[str, str] | None = None,
    body: str | None = None,
) -> HttpError:
    return HttpError(status, message, retry_after=retry_after, headers=headers or {}, body=body)


def quota_error() -> HttpError:
    return HttpError(429, cause="quota")


def overflow_error() -> HttpError:
    return HttpError(400, cause="overflow")
