"""Reads `assistant` rows. One reply is several, a block each, and each repeats its usage."""

from sessions_app.mirrors.claude_code import calls, failures
from sessions_app.mirrors.claude_code.conversation import Conversation
from sessions_app.mirrors.claude_code.rows import string, table, usage_of
from sessions_app.mirrors.transcripts.reading import Row
from sessions_app.mirrors.transcripts.story import StoredReply, Text
from sessions_app.vocabulary import ErrorKind, Finish, PartType

_FINISHES = {
    "max_tokens": Finish.LENGTH,
    "model_context_window_exceeded": Finish.LENGTH,
    "refusal": Finish.SAFETY,
    "tool_use": Finish.TOOL_CALLS,
}
# The model of a row that Claude Code wrote itself.
_SYNTHETIC = "<synthetic>"
# Older versions store a cut reply as a whole one, and only these words tell.
_CUT_ABOVE = "The response above may be incomplete."


def model_name(model: str) -> str:
    return f"anthropic/{model}" if model else ""


def read(talk: Conversation, row: Row, key: str, at: int, session: str) -> None:
    message = row["message"]
    if row.get("isApiErrorMessage"):
        _read_error(talk, row, key, at)
        return
    if message.get("model") == _SYNTHETIC:
        return
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    kinds = [block["type"] for block in blocks]
    reply = talk.reply(string(row, "requestRef") or string(message, "id") or key, at)
    reply.model = model_name(string(message, "model")) or reply.model
    reply.heard_at = max(reply.heard_at, at)
    for kind, block in zip(kinds, blocks, strict=True):
        if kind == "tool_use":
            talk.announce(reply, calls.announced(block), at)
        elif text := _text_of(str(kind), block):
            reply.parts.append(text)
    _count_usage(reply, row, session)
    if reason := string(message, "stop_reason"):
        _finish(talk, reply, reason, at)


def _text_of(kind: str, block: Row) -> Text | None:
    if kind in ("text", "thinking", "redacted_thinking"):
        words = string(block, kind)
        return (
            Text(PartType.TEXT if kind == "text" else PartType.REASONING, words) if words else None
        )
    # Such as a search that the provider ran itself.
    return Text(PartType.OTHER, string(block, "name") or kind, kind)


def _count_usage(reply: StoredReply, row: Row, session: str) -> None:
    origin = string(row, "requestSessionId") or string(table(row, "forkedFrom"), "sessionId")
    if origin in ("", session, row.get("sessionId")):
        reply.usage = usage_of(row["message"]) or reply.usage
    elif not reply.findings:
        reply.findings.append(f"This was copied from session {origin}, which counts its usage.")


def _finish(talk: Conversation, reply: StoredReply, reason: str, at: int) -> None:
    if reply.failure:
        return
    reply.raw_finish, reply.finish = reason, _FINISHES.get(reason, Finish.STOP)
    if reply is not talk.last_reply:
        return
    if reply.calls:
        reply.finish = Finish.TOOL_CALLS if reply.finish == Finish.STOP else reply.finish
        talk.go_on()
    elif reason != "tool_use":
        talk.end(at, may_go_on=True)


def _read_error(talk: Conversation, row: Row, key: str, at: int) -> None:
    failure, last = failures.of_error_message(row), talk.last_reply
    was_cut = bool(row.get("streamCutCause") or row.get("truncatedAfterOutput"))
    was_cut |= failure.cause.endswith(_CUT_ABOVE)
    # These two tell again how the reply before them ended.
    is_told = last and (last.finish, failure.kind) in (
        (Finish.SAFETY, ErrorKind.SAFETY),
        (Finish.LENGTH, ErrorKind.LIMIT),
    )
    if not is_told:
        talk.fail(key, at, failure, was_cut)
    # After a whole call, it runs that and asks again.
    has_calls = was_cut and last and any(not call.state for call in last.calls)
    if row["message"].get("stop_reason") != "tool_use" and not has_calls:
        talk.end(at, failure)
