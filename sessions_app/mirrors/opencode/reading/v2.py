"""Reads opencode 2.x, where messages are flat and each request has its own."""

from collections import Counter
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
    Call,
    Claim,
    Entry,
    Idle,
    Prompt,
    StoredReply,
    Text,
    Transcript,
)
from sessions_app.values import Failure
from sessions_app.vocabulary import PartType, Purpose


class _Error(Struct):
    type: str = ""
    message: str = ""
    status: int | None = None

    def failure(self) -> Failure:
        return failure_from(self.message, self.type, self.status)


class _Retry(Struct):
    at: Time
    error: _Error | None = None


class _Model(Struct):
    id: str = ""
    provider: str = field(name="providerID", default="")
    variant: str | None = None


class _Header(Struct):
    time: Times
    # 2.0 left both out of the lines that it logged.
    id: Id = ""
    type: str = ""


class _Prompt(Struct):
    text: str
    files: list[Json] | None = None
    metadata: Json | None = None
    # Set on items of the inbox alone.
    delivery: str | None = None


class _Idle(Struct):
    outcome: str = ""
    error: _Error | None = None


class _Request(Struct):
    model: _Model = field(default_factory=_Model)
    error: _Error | None = None
    tokens: Tokens | None = None
    cost: Dollars | None = None


class _Assistant(_Request, kw_only=True):
    content: list[Json]
    finish: str | None = None
    raw_finish: str | None = field(name="rawFinish", default=None)
    retry: _Retry | None = None


class _Compaction(_Request):
    status: str = "completed"
    summary: str = ""


class _Text(Struct):
    text: str
    time: Json | None = None


class _ToolTimes(Struct):
    ran: Time | None = None
    completed: Time | None = None


class _State(Struct):
    status: str
    input: Any = None
    content: list[Json] | None = None
    error: _Error = field(default_factory=_Error)
    metadata: Json | None = None


class _Tool(Struct):
    name: str
    state: _State
    id: str = ""
    executed: bool | None = None
    time: _ToolTimes = field(default_factory=_ToolTimes)


def read(info: Any, messages: list[Any]) -> Transcript:
    transcript = Transcript(generation=2, entries=[], **shapes.session_fields(info))
    for number, stored in enumerate(messages, 1):
        with shapes.within(f"message {number}"):
            transcript.entries += _entries(stored)
    return transcript


def text_key(message_id: str, type: str, ordinal: int) -> str:
    """Texts have no ids. Events count them by type within their message."""
    return f"{message_id}/{type}/{ordinal}"


def _entries(stored: Json) -> Iterator[Entry]:
    header = checked(stored, _Header)
    key, time = header.id or f"at-{header.time.created}", header.time
    match header.type or ("assistant" if "content" in stored else "user"):
        case "assistant":
            yield _reply(key, time, checked(stored, _Assistant))
        case "compaction":
            yield _compaction(key, time, checked(stored, _Compaction))
        case "user" | "synthetic":
            prompt = checked(stored, _Prompt)
            yield Prompt(
                key=key,
                text=prompt.text,
                created=time.created,
                synthetic=header.type == "synthetic",
                after_restart=(prompt.metadata or {}).get("notice") == "restart",
                queued=prompt.delivery is not None,
            )
            for index, file in enumerate(prompt.files or []):
                yield shapes.other(f"{key}/file/{index}", {**file, "type": "file"})
        case "idle":
            idle = checked(stored, _Idle)
            error = _Error("aborted") if idle.outcome == "interrupted" else idle.error or _Error()
            yield Idle(time.created, None if idle.outcome == "succeeded" else error.failure())
        case _:
            yield shapes.other(key, stored)


def _request(key: str, time: Times, request: _Request, items: list[Text | Call]) -> StoredReply:
    return StoredReply(
        key=key,
        message_id=key,
        items=items,
        started=time.created,
        ended=time.completed,
        model=shapes.model_name(request.model.provider, request.model.id),
        variant=request.model.variant or "",
        failure=request.error.failure() if request.error else None,
        usage=shapes.usage_of(request.tokens),
        cost=request.cost,
    )


def _reply(key: str, time: Times, message: _Assistant) -> StoredReply:
    reply = _request(key, time, message, list(_items(key, message)))
    reply.finish, reply.raw_finish = message.finish or "", message.raw_finish or ""
    if message.retry:
        reply.retry_at = message.retry.at
        reply.failure = reply.failure or (message.retry.error or _Error()).failure()
    return reply


def _compaction(key: str, time: Times, message: _Compaction) -> StoredReply:
    reply = _request(key, time, message, [Text(key, PartType.TEXT, message.summary)])
    reply.purpose = Purpose.COMPACTION
    if message.status != "running":
        reply.ended = time.completed or time.created
        reply.finish = "stop" if message.status == "completed" else "error"
    return reply


def _items(message_id: str, message: _Assistant) -> Iterator[Text | Call]:
    seen: Counter[str] = Counter()
    for number, item in enumerate(message.content, 1):
        type = shapes.string(item, "type")
        key = text_key(message_id, type, seen[type])
        seen[type] += 1
        with shapes.within(f"part {number}"):
            if type == "tool":
                yield _call(key, checked(item, _Tool))
            elif type in ("text", "reasoning"):
                # Text is stored only when it ends.
                stored = checked(item, _Text)
                ended = bool(stored.text or message.finish or (stored.time or {}).get("completed"))
                yield Text(key, PartType(type), stored.text, ended=ended)
            else:
                yield shapes.other(key, item)


def _call(key: str, tool: _Tool) -> Call:
    state, metadata = tool.state, tool.state.metadata or {}
    claim = _claim(tool, metadata)
    given = state.input if isinstance(state.input, dict) else {}
    pieces = [shapes.string(c, "text") or f"[{c.get('type')}]" for c in state.content or []]
    files = metadata.get("files")
    changed = [file for file in files if isinstance(file, dict)] if isinstance(files, list) else []
    return Call(
        key=key,
        call_id=tool.id,
        name=shapes.TOOL_NAMES.get(tool.name, tool.name),
        claim=claim,
        input=given or (None if claim == Claim.NEVER_BEGAN else {}),
        output="\n".join(pieces),
        error=state.error.message,
        diff="".join(shapes.string(file, "patch") for file in changed),
        exit_code=shapes.integer(metadata, "exit"),
        child=shapes.string(metadata, "sessionID"),
        surely_began="shellID" in metadata or "sessionID" in metadata,
        started=tool.time.ran,
        ended=tool.time.completed,
    )


def _claim(tool: _Tool, metadata: Json) -> Claim:
    error = tool.state.error
    if tool.state.status == "completed":
        if metadata.get("timeout") is True:
            return Claim.TIMED_OUT
        killed = metadata.get("signal") or metadata.get("exit", 0) is None
        return Claim.KILLED if killed else Claim.RETURNED
    refusal = refusal_in(error.message)
    if tool.time.ran is None and not tool.executed:
        return refusal or (Claim.MALFORMED if error.type.startswith("tool.") else Claim.NEVER_BEGAN)
    if tool.state.status != "error":
        return Claim.OPEN
    if error.type == "permission.rejected":
        return Claim.BLOCKED if error.message.startswith("Permission denied: ") else Claim.DENIED
    cut = error.type == "aborted" or error.type.startswith("provider.")
    return refusal or (Claim.CUT if cut else Claim.RAISED)
