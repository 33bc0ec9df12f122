"""Requests written by the protocols' documents and sent with the standard library."""

import json
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from workers.lab import MODEL

PATHS = {
    "anthropic": "/v1/messages",
    "bedrock": "/model/{model}/converse-stream",
    "gemini": "/v1/models/{model}:streamGenerateContent?alt=sse",
    "openai-chat": "/chat/completions",
    "openai-responses": "/responses",
}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
SKIP = "skip_thought_signature_validator"


def history(protocol):
    """A valid request: the prompt "go", a call to shell with its result, and a second prompt."""
    ls = {"command": "ls"}
    function = {"name": "shell", "arguments": json.dumps(ls)}
    match protocol:
        case "anthropic":
            use = {"type": "tool_use", "id": "c1", "name": "shell", "input": ls}
            result = {"type": "tool_result", "tool_use_id": "c1", "content": "a.py"}
            return {
                "model": MODEL,
                "stream": True,
                "max_tokens": 2000,
                "system": "Be brief.",
                "tools": [{"name": "shell", "input_schema": SCHEMA}],
                "messages": _turns("go", [use], [result, {"type": "text", "text": "more"}]),
            }
        case "bedrock":
            use = {"toolUse": {"toolUseId": "c1", "name": "shell", "input": ls}}
            result = {"toolResult": {"toolUseId": "c1", "content": [{"text": "a.py"}]}}
            spec = {"name": "shell", "inputSchema": {"json": SCHEMA}}
            return {
                "system": [{"text": "Be brief."}],
                "toolConfig": {"tools": [{"toolSpec": spec}]},
                "messages": _turns([{"text": "go"}], [use], [result, {"text": "more"}]),
            }
        case "gemini":
            use = {"functionCall": {"name": "shell", "args": ls}, "thoughtSignature": SKIP}
            result = {"functionResponse": {"name": "shell", "response": {"output": "a.py"}}}
            return {
                "systemInstruction": {"parts": [{"text": "Be brief."}]},
                "tools": [{"functionDeclarations": [{"name": "shell", "parameters": SCHEMA}]}],
                "contents": [
                    {"role": "user", "parts": [{"text": "go"}]},
                    {"role": "model", "parts": [use]},
                    {"role": "user", "parts": [result]},
                    {"role": "user", "parts": [{"text": "more"}]},
                ],
            }
        case "openai-chat":
            use = {"id": "c1", "type": "function", "function": function}
            return chat("go") | {
                "tools": [{"type": "function", "function": {"name": "shell"}}],
                "messages": [
                    {"role": "system", "content": "Be brief."},
                    {"role": "user", "content": "go"},
                    {"role": "assistant", "content": None, "tool_calls": [use]},
                    {"role": "tool", "tool_call_id": "c1", "content": "a.py"},
                    {"role": "user", "content": "more"},
                ],
            }
        case "openai-responses":
            return {
                "model": MODEL,
                "stream": True,
                "instructions": "Be brief.",
                "tools": [{"type": "function", "name": "shell", "parameters": SCHEMA}],
                "input": [
                    {"role": "user", "content": "go"},
                    {"type": "function_call", "call_id": "c1", **function},
                    {"type": "function_call_output", "call_id": "c1", "output": "a.py"},
                    {"role": "user", "content": "more"},
                ],
            }


def _turns(*contents):
    roles = ("user", "assistant")
    return [{"role": roles[i % 2], "content": content} for i, content in enumerate(contents)]


def chat(*turns):
    return {"model": MODEL, "stream": True, "messages": _turns(*turns)}


@contextmanager
def opened(provider, body, model=MODEL, headers=None):
    url = urlsplit(provider.base_url + PATHS[provider.protocol].format(model=model))
    connection = HTTPConnection(url.netloc, timeout=60)
    try:
        connection.request(
            "POST",
            url.path + f"?{url.query}" * bool(url.query),
            json.dumps(body | ({"model": model} if "model" in body else {})).encode(),
            {"anthropic-version": "2026-10-21", **(headers or {})},
        )
        yield connection.getresponse()
    finally:
        connection.close()


def post(provider, body, **options):
    with opened(provider, body, **options) as response:
        return response.status, response.read().decode(errors="replace")


def chat_text(stream):
    events = [json.loads(line[6:]) for line in stream.split("\n") if line.startswith("data: {")]
    return "".join(c["delta"].get("content", "") for e in events for c in e.get("choices", []))


def ask(lab, *turns, **fields):
    return chat_text(post(lab.provider(), chat(*turns) | fields)[1])
