"""One table for every protocol and transport, over real sockets, against the strict lab."""

import pytest
from msgspec.structs import replace

from sessions_app.config.schema import Variant
from sessions_app.values import Usage
from tests.providers.caller import answered, target
from tests.providers.support import PROTOCOLS, calls, text
from workers import lab as play
from workers.lab import Rules, call, reasoning, reply
from workers.providers.request import AssistantMessage, Called, Said, SystemNote

LS, PWD = call("shell", command="ls"), call("shell", command="pwd")
FULL = (reasoning("Let me see."), "Looking at it now.", LS)

REPLIES = {
    "text": (reply("Héllo 🙂 there"), "stop", [("text", "Héllo 🙂 there")]),
    "empty": (reply(), "stop", []),
    "reasoning alone": (reply(reasoning("Hm.")), "stop", [("reasoning", "Hm.")]),
    "one call": (reply(LS), "stop", [("tool", {"command": "ls"})]),
    "no arguments": (reply(call("shell")), "stop", [("tool", {})]),
    "parallel calls": (
        reply(LS, PWD),
        "stop",
        [("tool", {"command": "ls"}), ("tool", {"command": "pwd"})],
    ),
    "token limit": (reply("Half", finish="length"), "length", [("text", "Half")]),
    "filtered": (reply("So", LS, finish="safety"), "safety", [("text", "So"), ("tool", "blocked")]),
}
FAULTS = {
    "reset": (play.reset, "transport"),
    "close": (play.close, "incomplete"),
    "error event": (play.error_event, "unavailable"),
    "throttle event": (lambda at: play.wrapped_error(at, 429), "rate_limit"),
}
POINTS = ["before_output", "in_reasoning", "in_text", "in_tool_input", "after_call"]
REFUSALS = {
    "key": (play.http_error(401), "auth", False),
    "bad request": (play.http_error(400), "invalid_request", False),
    "quota": (play.quota_error(), "quota", False),
    "overflow": (play.overflow_error(), "context_overflow", False),
    "408": (play.http_error(408), "timeout", True),
    "409": (play.http_error(409), "unavailable", True),
    "429": (play.http_error(429, retry_after=7), "rate_limit", True),
    "500": (play.http_error(500), "unavailable", True),
    "503": (play.http_error(503), "unavailable", True),
}


@pytest.mark.parametrize(("script", "ending", "parts"), REPLIES.values(), ids=REPLIES)
def test_a_reply_means_the_same(lab, caller, provider, script, ending, parts):
    lab.script("", script)
    got = caller.send(provider, "Go")
    assert (got.failure, got.ending, got.socket_failed) == (None, ending, False)
    shown = [part for part in got.parts if part.text or part.name]
    assert [(p.type, p.text or p.not_run or p.input) for p in shown] == parts


def test_a_refusal_keeps_its_words(lab, caller, provider):
    lab.script("", reply(play.refusal("I will not.")))
    kind = "refusal" if provider.protocol.startswith("openai") else "text"
    assert [(p.type, p.text) for p in caller.send(provider, "Go").parts] == [(kind, "I will not.")]


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize(("fault", "kind"), FAULTS.values(), ids=FAULTS)
def test_a_broken_stream_is_classified_and_not_sent_again(
    lab, caller, provider, fault, kind, point
):
    lab.script("", reply(*FULL, fault=fault(point)))
    got = caller.send(provider, "Go")
    if provider.transport == "websocket" and kind == "incomplete":
        kind = "transport"
    assert (got.failure.kind, got.failure.transient) == (kind, True)
    assert bool(got.parts) == (point != "before_output")
    assert len(lab.requests) == 1
    for cut in calls(got):
        assert cut.not_run == "stream_dropped"
        assert (cut.input is None) == (point == "in_tool_input")


@pytest.mark.parametrize(("error", "kind", "transient"), REFUSALS.values(), ids=REFUSALS)
def test_an_error_response_is_classified(lab, caller, provider, error, kind, transient):
    lab.script("", error)
    failure = caller.send(provider, "Go").failure
    assert (failure.kind, failure.transient) == (kind, transient)
    assert failure.retry_after == error.retry_after
    assert len(lab.requests) == 1


def test_usage_is_counted_once_and_alike(lab, caller, provider):
    written = 0 if provider.protocol == "gemini" else 200
    usage = Usage(10, 1000, written, 50, 0 if provider.protocol == "bedrock" else 20)
    lab.script("", reply("Hi", usage=usage))
    got = caller.send(provider, "Go")
    assert (got.usage, got.context_tokens) == (usage, usage.total)


def test_calls_in_sequence_replay_their_signed_reasoning(lab, caller, provider):
    rules = Rules(prefix_binding=True)
    to = target(lab.provider(provider.protocol, provider.transport, rules=rules))
    lab.script("", reply(*FULL, PWD), reply(reasoning("Again."), LS), reply("Done"))
    history = ["Go"]
    for _ in range(3):
        got = caller.send(to, *history)
        history += [answered(got, to), SystemNote("Mind the time.")]
    last = lab.requests[-1]
    assert (text(got), lab.rejected) == ("Done", [])
    assert [len(each.calls) for each in last.messages if each.calls] == [2, 1]
    assert len(last.results) == 3
    replays = [part.replay for message in history[1:4:2] for part in message.parts]
    proofs = [
        each[key] for each in replays for key in {"signature", "encrypted", "field"} & {*each}
    ]
    assert len(proofs) == 2
    assert all(proof.encode() in last.raw_body for proof in proofs)


def test_a_completed_response_that_spent_every_token_was_cut_short(lab, caller):
    provider = lab.provider("openai-responses", body={"max_output_tokens": 16})
    lab.script("", *(reply("Once", usage=Usage(5, output=spent)) for spent in (16, 15)))
    assert [caller.send(provider, "Go").ending for _ in range(2)] == ["length", "stop"]


@pytest.mark.parametrize("first", PROTOCOLS)
@pytest.mark.parametrize("signed", [True, False])
def test_a_switch_of_provider_leaves_the_reasoning_behind(lab, caller, provider, first, signed):
    before = replace(target(lab.provider(first, rules=Rules())), provider_name="other")
    lab.script("", reply(reasoning("Private.", signed=signed), "On it.", LS, PWD), reply("Done"))
    got = caller.send(provider, "Go", answered(caller.send(before, "Go"), before))
    assert (text(got), lab.rejected) == ("Done", [])
    assert b"Private." not in lab.requests[-1].raw_body
    assert len(lab.requests[-1].results) == 2


@pytest.mark.parametrize("protocol", ["anthropic", "bedrock"])
@pytest.mark.parametrize("change", [{"system": "New."}, {"tools": ()}, {"first": "Summary."}])
def test_thinking_is_dropped_once_what_it_signed_has_changed(lab, caller, protocol, change):
    to = target(lab.provider(protocol, rules=Rules(prefix_binding=True)))
    lab.script("", reply(*FULL), reply(reasoning("Afresh."), "Next"), reply("Done"))
    options = {key: value for key, value in change.items() if key != "first"}
    history = [change.get("first", "Go"), answered(caller.send(to, "Go"), to)]
    history += [answered(caller.send(to, *history, **options), to), "More"]
    got = caller.send(to, *history, **options)
    assert lab.rejected == []
    assert [each for m in lab.requests[-1].messages for each in m.reasoning] == ["Afresh."]
    assert "reasoning_dropped_after_prefix_change" in got.exchange.fallbacks


def test_neighbours_of_every_kind_are_all_delivered(lab, caller, provider):
    said = AssistantMessage([Said("text", "\n\n"), Said("text", "A1")])
    called = AssistantMessage([Called("x", "shell", {}, "R1"), Called("x", "a b", None, "R2")])
    caller.send(provider, said, SystemNote("N1"), "U1", "U2", called, SystemNote("N2"), said, said)
    assert lab.rejected == []
    seen = lab.requests[0]
    assert all(word in seen.raw_body for word in (b"N1", b"N2", b"U1", b"U2"))
    assert [result.text[-2:] for result in seen.results] == ["R1", "R2"]


def test_a_variant_wins_over_the_provider_and_the_defaults(lab, caller, provider):
    deep = Variant({"metadata": {"b": "variant"}}, {"x-tier": "variant", "User-Agent": "mine"})
    provider = replace(
        provider,
        body={"metadata": {"a": "provider", "b": "provider"}},
        headers={"X-Tier": "provider", "x-team": "provider"},
        variants={"deep": deep},
    )
    caller.send(target(provider, variant="deep"), "Go")
    seen = lab.requests[0]
    assert seen.body["metadata"] == {"a": "provider", "b": "variant"}
    sent = [seen.headers[name] for name in ("x-tier", "x-team", "user-agent")]
    assert sent == ["variant", "provider", "mine"]
    assert "no variant named gone" in caller.send(target(provider, variant="gone")).failure.message
