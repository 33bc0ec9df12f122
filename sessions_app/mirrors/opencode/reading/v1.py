"""Reads opencode 1.x, where a message is `{info, parts}` and holds every retry of its step."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from sessions_app.mirrors.opencode.reading import shapes
from sessions_app.mirrors.opencode.reading.failures import failure_from, refusal_in
from sessions_app.mirrors.opencode.reading.shapes import (
    Dollars,
    Id,
    Json,
    Time,
    Times,
    Tokens,
    checked,
)
from sessions_app.mirrors.opencode.reading.transcript import (
    PERSONS_COMMAND,
    Call,
    Claim,
    Entry,
    Prompt,
    StoredReply,
    Text,
    Transcript,
)
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind, PartType, Purpose

_RETRIED = Failure(ErrorKind.INCOMPLETE, sentence="The reply was cut off. Why is unknown.")
_SHELL_NOTE = "<shell_metadata>"


class _Error(Struct):
    name: str = ""
    data: Json = {}


class _Info(Struct):
    id: Id
    role: str
    time: Times
    session_id: Id = field(name="sessionID", default="")
    provider: str = field(name="providerID", default="")
    model: str = field(name="modelID", default="")
    variant: str | None = None
    summary: Any = None
    finish: str | None = None
    error: _Error | None = None
    tokens: Tokens | None = None
    cost: Dollars | None = None


class _Message(Struct):
    info: _Info
    parts: list[Json]


class _Span(Struct):
    start: Time | None = None
    end: Time | None = None


class _Text(Struct):
    text: str
    time: _Span | None = None
    synthetic: bool | None = None


class _State(Struct):
    status: str
    input: Any = None
    raw: str | None = None
    output: str | None = None
    error: str | None = None
    metadata: Json | None = None
    time: _Span = field(default_factory=_Span)


class _Tool(Struct):
    tool: str
    state: _State
    call_id: str = field(name="callID", default="")


class _StepFinish(Struct):
    reason: str | None = None
    tokens: Tokens | None = None
    cost: Dollars | None = None


def read(info: Any, messages: list[Any]) -> Transcript:
    transcript = Transcript(generation=1, entries=[], **shapes.session_fields(info))
    for number, stored in enumerate(messages, 1):
        with shapes.within(f"message {number}"):
            message = checked(stored, _Message)
            transcript.external_id = transcript.external_id or message.info.session_id
            transcript.entries += _entries(message)
    return transcript


def _entries(message: _Message) -> Iterator[Entry]:
    if message.info.role == "assistant":
        yield from _replies(message)
    elif message.info.role == "user":
        yield from _prompt(message)
    else:
        yield shapes.other(message.info.id, {"type": message.info.role, "parts": message.parts})


def _keyed(message: _Message) -> Iterator[tuple[str, Json]]:
    for index, part in enumerate(message.parts):
        yield shapes.string(part, "id") or f"{message.info.id}/{index}", part


def _prompt(message: _Message) -> Iterator[Entry]:
    texts = [checked(part, _Text) for part in message.parts if part.get("type") == "text"]
    typed = [part.text for part in texts if not part.synthetic]
    compacts = any(part.get("type") == "compaction" for part in message.parts)
    if not compacts:
        yield Prompt(
            key=message.info.id,
            text="\n\n".join(typed or [part.text for part in texts]),
            created=message.info.time.created,
            synthetic=bool(texts) and not typed,
        )
    yield from (
        shapes.other(key, part) for key, part in _keyed(message) if part.get("type") != "text"
    )


def _replies(message: _Message) -> list[StoredReply]:
    """Each `step-start` after the first begins another request."""
    info = message.info
    replies, opened = [_reply(info, 0, info.time.created)], False
    for number, (key, part) in enumerate(_keyed(message), 1):
        with shapes.within(f"part {number}"):
            if part.get("type") == "step-start":
                if opened:
                    replies.append(_follow(info, replies))
                opened = True
            else:
                _add(replies[-1], key, part)

    last = replies[-1]
    last.ended = info.time.completed
    last.finish = last.finish or info.finish or ""
    if info.error:
        data = info.error.data
        status = shapes.integer(data, "statusCode")
        last.failure = failure_from(shapes.string(data, "message"), info.error.name, status)
    if len(replies) == 1 and last.usage is None:
        last.usage, last.cost = shapes.usage_of(info.tokens), info.cost
    if not opened and last.ended and not last.finish and _is_a_persons_command(last):
        last.finish = PERSONS_COMMAND
    return replies


def _reply(info: _Info, index: int, started: int) -> StoredReply:
    return StoredReply(
        key=f"{info.id}#{index}",
        message_id=info.id,
        items=[],
        started=started,
        model=shapes.model_name(info.provider, info.model),
        variant=info.variant or "",
        purpose=Purpose.COMPACTION if info.summary is True else Purpose.REPLY,
    )


def _follow(info: _Info, replies: list[StoredReply]) -> StoredReply:
    earlier = replies[-1]
    earlier.ended = earlier.ended or earlier.started
    if not earlier.finish:
        earlier.failure, earlier.retry_at = _RETRIED, earlier.ended
    return _reply(info, len(replies), earlier.ended)


def _add(reply: StoredReply, key: str, part: Json) -> None:
    match part.get("type"):
        case "step-finish":
            end = checked(part, _StepFinish)
            reply.finish = end.reason or "unknown"
            reply.usage, reply.cost = shapes.usage_of(end.tokens), end.cost
        case "text" | "reasoning":
            text = checked(part, _Text)
            span = text.time or _Span()
            _note_times(reply, span.start, span.end)
            ended = span.start is None or span.end is not None
            reply.items.append(Text(key, PartType(part["type"]), text.text, ended=ended))
        case "tool":
            call = _call(key, checked(part, _Tool))
            _note_times(reply, call.started, call.ended)
            reply.items.append(call)
        case _:
            reply.items.append(shapes.other(key, part))


def _note_times(reply: StoredReply, start: int | None, end: int | None) -> None:
    """A retry has no times of its own, so it takes those of its parts."""
    if start and reply.ended is None and not reply.key.endswith("#0"):
        reply.started = max(reply.started, start)
    reply.ended = max(reply.ended or 0, start or 0, end or 0) or None


def _is_a_persons_command(reply: StoredReply) -> bool:
    """A `!command` is stored as a reply that no provider gave, and so has no finish."""
    return [call.name for call in reply.calls] == ["shell"] and len(reply.items) == 1


def _call(key: str, tool: _Tool) -> Call:
    state, metadata = tool.state, tool.state.metadata or {}
    given = state.input if isinstance(state.input, dict) else {}
    if tool.tool == "invalid":
        claim = refusal_in(shapes.string(given, "error")) or Claim.MALFORMED
        name = shapes.string(given, "tool") or tool.tool
        name = shapes.TOOL_NAMES.get(name, name)
        return Call(key=key, call_id=tool.call_id, name=name, claim=claim, input=None)
    name = shapes.TOOL_NAMES.get(tool.tool, tool.tool)
    claim = _claim(name, state, metadata)
    output = state.output if state.output is not None else shapes.string(metadata, "output")
    if claim in (Claim.KILLED, Claim.TIMED_OUT):
        output = output.rpartition(_SHELL_NOTE)[0].removesuffix("\n\n") or shapes.string(
            metadata, "output"
        )
    # A call that never began is stamped only once its whole message is over.
    span = _Span() if claim == Claim.NEVER_BEGAN else state.time
    return Call(
        key=key,
        call_id=tool.call_id,
        name=name,
        claim=claim,
        input=given or (None if claim == Claim.NEVER_BEGAN else {}),
        output=output,
        error=state.error or "",
        diff=shapes.string(metadata, "diff"),
        exit_code=shapes.integer(metadata, "exit"),
        child=shapes.string(metadata, "sessionId"),
        surely_began="output" in metadata or "sessionId" in metadata,
        started=span.start,
        ended=span.end,
    )


def _claim(name: str, state: _State, metadata: Json) -> Claim:
    match state.status:
        case "pending":
            return Claim.NEVER_BEGAN
        case "completed" if name == "shell" and metadata.get("exit", 0) is None:
            note = (state.output or "").rpartition(_SHELL_NOTE)[2]
            return Claim.TIMED_OUT if "exceeding timeout" in note else Claim.KILLED
        case "completed":
            return Claim.RETURNED
        case "error" if metadata.get("interrupted") or state.error == "Tool execution aborted":
            # `raw` survives only on a call that was still pending.
            return Claim.CUT if state.input and state.raw is None else Claim.NEVER_BEGAN
        case "error":
            return refusal_in(state.error or "") or Claim.RAISED
        case _:
            return Claim.OPEN
