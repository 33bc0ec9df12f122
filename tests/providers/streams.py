"""Streams written event by event, for what a well-behaved server would never send."""

import json
import struct
import zlib


def sse(*events):
    lines = (each if isinstance(each, str) else json.dumps(each) for each in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def aws_frame(payload, **headers):
    block = b"".join(
        struct.pack("B", len(name) + 1)
        + f":{name.replace('_', '-')}\x07".encode()
        + struct.pack(">H", len(value))
        + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(block) + len(body), len(block))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + block + body
    return message + struct.pack(">I", zlib.crc32(message))


def frames(protocol, events):
    if protocol == "bedrock":
        return [aws_frame(body, message_type="event", event_type=name) for name, body in events]
    return [sse(event) for event in events]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}, **fields}]}


def block(stage, index, **fields):
    return {"type": f"content_block_{stage}", "index": index, **fields}


def item(stage, index, **fields):
    return {"type": f"response.output_item.{stage}", "output_index": index, "item": fields}


def message_start(**usage):
    return {"type": "message_start", "message": {"usage": usage}}


def message_end(reason="end_turn", **usage):
    delta = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    return [delta, {"type": "message_stop"}]


def terminal(protocol, reason):
    whole = reason in ("completed", "failed", "cancelled")
    response = {"status": reason} if whole else {"incomplete_details": {"reason": reason}}
    return {
        "anthropic": message_end(reason),
        "bedrock": [("messageStop", {"stopReason": reason})],
        "gemini": [candidate(finishReason=reason)],
        "openai-chat": [chunk(reason)],
        "openai-responses": [
            {"type": f"response.{reason if whole else 'incomplete'}", "response": response}
        ],
    }[protocol]


def pending(protocol, arguments='{"command": "ls"}'):
    """Reasoning, text and a call, with no event that closes any of them and no terminal."""
    if protocol == "gemini":
        call = {"functionCall": {"name": "shell", "args": json.loads(arguments)}}
        return [candidate(p) for p in ({"text": "Hm", "thought": True}, {"text": "Hi"}, call)]
    function = {"name": "shell", "arguments": arguments}
    return {
        "anthropic": [
            message_start(),
            block("start", 0, content_block={"type": "thinking"}),
            block("delta", 0, delta={"thinking": "Hm"}),
            block("start", 1, content_block={"type": "text"}),
            block("delta", 1, delta={"text": "Hi"}),
            block("start", 2, content_block={"type": "tool_use", "id": "a", "name": "shell"}),
            block("delta", 2, delta={"partial_json": arguments}),
        ],
        "bedrock": [
            ("messageStart", {}),
            _converse("Delta", 0, delta={"reasoningContent": {"text": "Hm"}}),
            _converse("Delta", 1, delta={"text": "Hi"}),
            _converse("Start", 2, start={"toolUse": {"toolUseId": "a", "name": "shell"}}),
            _converse("Delta", 2, delta={"toolUse": {"input": arguments}}),
        ],
        "openai-chat": [
            chunk(reasoning_content="Hm"),
            chunk(content="Hi"),
            chunk(tool_calls=[{"index": 0, "id": "a", "function": function}]),
        ],
        "openai-responses": [
            _delta("reasoning_summary_text", 0, "Hm"),
            _delta("output_text", 1, "Hi"),
            item("added", 2, type="function_call", call_id="a", name="shell"),
            _delta("function_call_arguments", 2, arguments),
        ],
    }[protocol]


def _converse(stage, index, **fields):
    return f"contentBlock{stage}", {"contentBlockIndex": index, **fields}


def _delta(name, index, text):
    return {"type": f"response.{name}.delta", "output_index": index, "delta": text}
