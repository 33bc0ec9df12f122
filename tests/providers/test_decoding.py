"""Terminals, boundaries and quirks, with no network."""

import json

import pytest

from sessions_app.values import Usage
from tests.providers.streams import (
    aws_frame,
    block,
    candidate,
    chunk,
    frames,
    item,
    message_end,
    message_start,
    pending,
    sse,
    terminal,
)
from tests.providers.support import PROTOCOLS, calls, read, text
from workers.providers.reply import Charge

# In the order of PROTOCOLS.
STOP_REASONS = {
    "stop": (
        "end_turn tool_use stop_sequence",
        "end_turn",
        "STOP",
        "stop tool_calls eos end_turn STOP",
        "completed",
    ),
    "length": (
        "max_tokens server_timeout",
        "max_tokens",
        "MAX_TOKENS TOO_MANY_TOOL_CALLS",
        "length max_tokens",
        "max_output_tokens max_messages reasoning_deadline_exceeded",
    ),
    "context_full": ("model_context_window_exceeded",) * 2 + ("", "model_length", ""),
    "continue": ("pause_turn compaction", "", "CONTINUATION", "", "steered"),
    "safety": (
        "refusal",
        "content_filtered",
        "SPII LANGUAGE",
        "content_filter sensitive content_filter:OTHER",
        "content_filter",
    ),
    "bad_generation": (
        "schema_enforcement_failed",
        "malformed_tool_use",
        "MALFORMED_RESPONSE",
        "malformed_function_call function_call_filter:MALFORMED_FUNCTION_CALL",
        "",
    ),
    None: (
        "novel",
        "novel",
        "OTHER PUP_LIMITED_DISABLED",
        "novel aborted abort repetition",
        "novel failed cancelled",
    ),
}
BARRED = {"safety": "blocked", "bad_generation": "malformed", None: "stream_dropped"}
STREAMS_ARGUMENTS = [protocol for protocol in PROTOCOLS if protocol != "gemini"]


def ended(protocol, events, ending="stop"):
    reason = STOP_REASONS[ending][PROTOCOLS.index(protocol)].split()[0]
    return read(protocol, *frames(protocol, events + terminal(protocol, reason)))


def fragment(arguments="", name=None, **keys):
    return chunk(tool_calls=[{**keys, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    ("protocol", "reason", "ending"),
    [
        (protocol, reason, ending)
        for ending, row in STOP_REASONS.items()
        for protocol, reasons in zip(PROTOCOLS, row, strict=True)
        for reason in reasons.split()
    ],
)
def test_every_terminal_settles_the_pending_parts(protocol, reason, ending):
    got = read(protocol, *frames(protocol, pending(protocol) + terminal(protocol, reason)))
    assert (got.ending, got.raw_finish, got.usage) == (ending, reason, None)
    assert [part.text or part.input for part in got.parts] == ["Hm", "Hi", {"command": "ls"}]
    assert got.parts[2].not_run == BARRED.get(ending)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_stream_cut_anywhere_before_its_terminal_is_incomplete(protocol):
    body = b"".join(frames(protocol, pending(protocol)))
    assert {read(protocol, body[:at]).failure.kind for at in range(len(body) + 1)} == {"incomplete"}


@pytest.mark.parametrize("protocol", STREAMS_ARGUMENTS)
@pytest.mark.parametrize(
    ("arguments", "ending", "reason"),
    [
        ('{"command": "rm -r /tmp/x', "length", "truncated"),
        ("", "length", "truncated"),
        ('{"command": "ls"', "stop", "malformed"),
        ('{"n": NaN}', "stop", "malformed"),
        ('{"n": 1e999}', "stop", "malformed"),
        ('{"n": 1, "n": 2}', "stop", "malformed"),
        ('["ls"]', "stop", "malformed"),
        pytest.param('{"n":' * 100 + "1" + "}" * 100, "stop", "malformed", id="deep"),
        pytest.param("[" * 20_000, "stop", "malformed", id="bottomless"),
    ],
)
def test_bad_arguments_are_never_repaired(protocol, arguments, ending, reason):
    (call,) = calls(ended(protocol, pending(protocol, arguments), ending))
    assert (call.input, call.not_run) == (None, reason)
    assert (call.raw_input, call.input_bytes) == (arguments, len(arguments))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_input_keeps_nul_and_loses_lone_surrogates(protocol):
    (call,) = calls(ended(protocol, pending(protocol, r'{"command": "a\u0000\ud83d"}')))
    assert call.input == {"command": "a\0\ufffd"}


def test_a_surrogate_pair_split_over_two_deltas_is_rejoined():
    deltas = [chunk(content=piece) for piece in ("a\ud83d", "\ude42\0", "\ude42b\ud83d")]
    assert text(ended("openai-chat", deltas)) == "a🙂\ufffd\ufffdb\ufffd"


@pytest.mark.parametrize("newline", ["\n", "\r", "\r\n"])
def test_only_cr_and_lf_end_a_line(newline):
    words = "a\u2028b\u2029c\x85d"
    delta = json.dumps({"type": "response.output_text.delta", "delta": words}, ensure_ascii=False)
    lines = [f"\ufeffdata:{delta}", "", ": ping", "", "event: odd", "data: not json", "", "id: 1"]
    lines += ['data: {"type":', 'data: "response.completed"}', "", ""]
    body = newline.join(lines).encode()
    for chunks in ([body], [bytes([byte]) for byte in body]):
        got = read("openai-responses", *chunks)
        assert (text(got), got.ending) == (words, "stop")


A, B = '{"p":1}', '{"p":2}'
CALL_IDENTITY = {
    "index always 0": ([fragment(A, "f", index=0, id="a"), fragment(B, "f", index=0, id="b")], 2),
    "no index": ([fragment(A, "f", id="a"), fragment(B, "f", id="b")], 2),
    "no index or id": ([fragment(A, "f"), fragment(B, "f")], 2),
    "one id": ([fragment(A, "f", index=0, id="a"), fragment(B, "f", index=1, id="a")], 2),
    "interleaved": (
        [fragment("", "f", index=n, id=str(n)) for n in (0, 1)]
        + [fragment(B, index=1), fragment(A, index=0)],
        2,
    ),
    "repeated at the close": ([fragment(A, "f", index=0, id="a")] * 2, 1),
    "repeated elsewhere": (
        [fragment(A, "f", index=0, id="a"), fragment(A, "f", index=1, id="a")],
        1,
    ),
    "empty fragment": ([fragment(A, "f", index=0, id="a"), fragment(index=1)], 1),
    "legacy": ([chunk(function_call={"name": "f"}), chunk(function_call={"arguments": A})], 1),
}


@pytest.mark.parametrize(("events", "count"), CALL_IDENTITY.values(), ids=CALL_IDENTITY)
def test_each_chat_call_settles_once(events, count):
    got = calls(ended("openai-chat", events))
    assert [(c.name, c.input, c.not_run) for c in got] == [
        ("f", {"p": n + 1}, None) for n in range(count)
    ]


@pytest.mark.parametrize(
    ("protocol", "order"),
    [
        ("anthropic", [1, 2]),
        ("anthropic", [0, 0]),
        ("anthropic", [0, 1, 1]),
        ("anthropic", [0, 3, 1]),
        ("anthropic", [0, 2]),
        ("anthropic", [0, 1, 7, 8, 2]),
        ("bedrock", [0, 0]),
        ("bedrock", [0, 3, 3]),
        ("bedrock", [0, 4]),
        ("bedrock", [0, 5, 2]),
    ],
)
def test_a_missing_repeated_or_late_boundary_breaks_the_protocol(protocol, order):
    events = pending(protocol) + terminal(protocol, "end_turn")
    assert read(protocol, *frames(protocol, [events[n] for n in order])).failure.kind == "protocol"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_repeated_terminal_changes_nothing(protocol):
    reason = STOP_REASONS["stop"][PROTOCOLS.index(protocol)].split()[0]
    events = pending(protocol) + terminal(protocol, reason)
    got = read(protocol, *frames(protocol, events + events[-1:]))
    assert (got.ending, len(got.parts)) == ("stop", 3)


def test_a_bedrock_frame_with_any_byte_changed_fails_its_checksum():
    frame = aws_frame({}, message_type="event", event_type="messageStart")
    for at in range(len(frame)):
        damaged = frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :]
        assert read("bedrock", damaged).failure.kind == "protocol"


def test_an_empty_block_and_a_bare_signature_are_not_output():
    events = [
        message_start(),
        block("start", 0, content_block={"type": "redacted_thinking", "data": "x"}),
        block("start", 1, content_block={"type": "text", "text": ""}),
    ]
    failed = read(
        "anthropic", sse(*events, {"type": "error", "error": {"type": "overloaded_error"}})
    )
    assert (failed.parts, failed.failure.kind, failed.failure.transient) == (
        [],
        "unavailable",
        True,
    )
    done = ended("anthropic", [*events, block("delta", 1, delta={"text": "Hi"})])
    assert [(part.replay, part.text) for part in done.parts] == [
        ({"redacted": "x"}, ""),
        ({}, "Hi"),
    ]


def test_an_incomplete_block_is_not_run_and_its_index_is_used_again():
    after = [
        block("stop", 2, incomplete=True),
        block("start", 2, content_block={"type": "fallback"}),
    ]
    got = ended("anthropic", pending("anthropic") + after)
    assert (got.ending, got.parts[2].input, got.parts[2].not_run) == ("stop", None, "truncated")


def spent(kind, given, output, model=""):
    return {"type": kind, "input_tokens": given, "output_tokens": output, "model": model}


ITERATIONS = {
    "advisor": (
        [
            spent("message", 100, 4),
            spent("advisor_message", 7, 3, "opus"),
            spent("message", 101, 6),
        ],
        [Charge(Usage(7, output=3), "opus")],
        107,
    ),
    "compaction": (
        [spent("compaction", 1800, 35), spent("message", 201, 10)],
        [Charge(Usage(1800, output=35))],
        211,
    ),
    "declined at once": (
        [spent("message", 9, 0), spent("fallback_message", 201, 10, "b")],
        [],
        211,
    ),
    "declined midway": (
        [spent("message", 9, 2, "a"), spent("fallback_message", 201, 10, "b")],
        [Charge(Usage(9, output=2), "a")],
        211,
    ),
}


@pytest.mark.parametrize(("iterations", "extra", "context"), ITERATIONS.values(), ids=ITERATIONS)
def test_iterations_are_billed_but_are_not_context(iterations, extra, context):
    end = message_end(input_tokens=201, output_tokens=10, iterations=iterations)
    got = read("anthropic", sse(message_start(input_tokens=500), *end))
    assert got.charges == [Charge(Usage(201, output=10), iterations[-1]["model"]), *extra]
    assert got.context_tokens == context


def test_split_usage_overwrites_and_is_not_summed():
    start = message_start(input_tokens=10, cache_read_input_tokens=1000, output_tokens=1)
    end = message_end(input_tokens=None, cache_read_input_tokens=1000, output_tokens=50)
    assert read("anthropic", sse(start, *end)).usage == Usage(10, 1000, 0, 50)


def test_the_responses_terminal_completes_what_the_events_left_out():
    call = {"type": "function_call", "call_id": "a", "name": "shell"}
    output = [
        {"type": "message", "content": [{"text": "Hi there"}]},
        {**call, "arguments": A},
        {**call, "call_id": "b", "arguments": B},
    ]
    end = {"type": "response.completed", "response": {"output": output}}
    got = read("openai-responses", sse(*pending("openai-responses", '{"p"'), end))
    assert [part.text or part.input for part in got.parts] == ["Hm", "Hi there", {"p": 1}, {"p": 2}]


def test_a_responses_call_announced_twice_is_one_call():
    call = {"type": "function_call", "call_id": "a", "name": "shell", "arguments": A}
    events = [item("added", 0, **call), item("done", 0, **call), item("done", 1, **call)]
    assert [each.input for each in calls(ended("openai-responses", events))] == [{"p": 1}]


def test_a_blocked_prompt_is_a_safety_outcome_with_its_reason():
    got = read("gemini", sse({"promptFeedback": {"blockReason": "JAILBREAK"}}))
    assert (got.ending, got.raw_finish, got.parts) == ("safety", "JAILBREAK", [])


def test_gemini_arguments_that_never_finish_are_not_run():
    partial = [{"jsonPath": "$.command", "stringValue": "rm -r /tm"}]
    call = {"name": "shell", "partialArgs": partial, "willContinue": True}
    assert calls(ended("gemini", [candidate({"functionCall": call})]))[0].input is None


@pytest.mark.parametrize("protocol", ["gemini", "openai-chat"])
def test_an_error_after_the_finish_reason_wins(protocol):
    events = terminal(protocol, "STOP" if protocol == "gemini" else "stop")
    assert read(protocol, sse(*events, {"error": {"code": 503}})).failure.kind == "unavailable"


@pytest.mark.parametrize(
    ("thought", "signed"), [("a\0", False), ("a\ud83d", False), ("é\ufffd", True)]
)
def test_thinking_that_had_to_be_altered_loses_its_signature(thought, signed):
    thinking = {"type": "thinking", "thinking": thought, "signature": "sig"}
    got = ended("anthropic", [message_start(), block("start", 0, content_block=thinking)])
    assert bool(got.parts[0].replay) == signed


def test_a_reply_cannot_have_parts_without_end():
    many = [fragment("{}", "f", index=n, id=str(n)) for n in range(10_001)]
    assert ended("openai-chat", many).failure.kind == "limit"
