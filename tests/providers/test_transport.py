"""Deadlines, cancelling, limits and sockets."""

import random
import socket

import pytest
from msgspec.structs import replace

from tests.providers.caller import request
from tests.providers.streams import chunk, frames, pending, sse
from tests.providers.support import Heard, text
from tests.support.waiting import wait_until
from workers import lab as play
from workers.lab import Rules, reply
from workers.lab.wires import LABEL
from workers.providers import limits
from workers.providers.capture import END_BYTES
from workers.providers.transports import websocket

MIB = 1024 * 1024


@pytest.fixture
def over_socket(lab):
    return lab.provider("openai-responses", "websocket")


@pytest.mark.parametrize("point", ["before_headers", "after_headers", "in_text"])
def test_silence_ends_at_the_deadline(lab, caller, provider, point):
    lab.script("", reply("One two", fault=play.stall(point)))
    failure = caller.send(provider, "Go", idle_timeout_seconds=0.1).failure
    assert (failure.kind, failure.transient) == ("timeout", True)


@pytest.mark.parametrize(
    ("protocol", "ping"),
    [
        ("anthropic", sse({"type": "ping"})),
        ("openai-chat", b": still here\n\n"),
        ("openai-chat", sse(chunk(content=""))),
        ("openai-responses", sse({"type": "keepalive"})),
    ],
)
def test_pings_are_not_progress(lab, caller, protocol, ping):
    lab.script("", reply(play.raw(ping, times=10**9)))
    got = caller.send(lab.provider(protocol), "Go", idle_timeout_seconds=0.2)
    assert got.failure.kind == "timeout"


def test_a_slow_reply_that_keeps_coming_outlasts_the_deadline(lab, caller):
    lab.script("", reply("word " * 50, rate=20))
    assert caller.send(lab.provider(), "Go", idle_timeout_seconds=2).ending == "stop"


@pytest.mark.parametrize("fault", [play.stall, play.reset])
@pytest.mark.parametrize("protocol", ["anthropic", "openai-responses"])
def test_a_link_lost_after_the_terminal_takes_nothing_away(lab, caller, protocol, fault):
    lab.script("", reply("Hi", fault=fault("after_terminal")))
    got = caller.send(lab.provider(protocol), "Go")
    assert (got.ending, text(got), got.exchange.ended_normally) == ("stop", "Hi", False)


def test_cancelling_hangs_up(lab, caller, provider):
    script = lab.script("", reply("One ", play.gate("held"), "two"))
    sending = caller.start(request(provider, "Go", conversation="s1"))
    lab.wait_at("held")
    sending.cancel()
    assert script.wait_for_end(1).hung_up


@pytest.mark.parametrize("error", [RuntimeError, OSError, TimeoutError])
def test_an_error_in_the_listener_is_ours_and_keeps_the_parts(lab, caller, provider, error):
    class Broken(Heard):
        def text_added(self, index, text):
            raise error("oops")

    lab.script("", reply("One two"))
    got = caller.start(request(provider, "Go"), Broken()).result(30)
    assert (got.failure.kind, got.failure.transient, got.socket_failed) == (
        "internal",
        False,
        False,
    )
    assert text(got) == "One "


def test_a_closed_port_is_a_transient_failure(caller, provider):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        got = caller.send(replace(provider, base_url=address), "Go")
    assert (got.failure.kind, got.failure.transient) == ("transport", True)
    assert got.socket_failed == (provider.transport == "websocket")


def test_a_redirect_is_not_followed(lab, caller):
    lab.script("", play.http_error(307, headers={"location": f"{lab.url}/v1/chat/completions"}))
    assert caller.send(lab.provider(), "Go").failure.kind == "invalid_request"
    assert len(lab.requests) == 1


def test_requests_share_a_connection(lab, caller, provider):
    for _ in range(2):
        caller.send(provider, "Go", conversation="s1")
    assert len({seen.connection for seen in lab.requests}) == 1


def test_llama_cpp_gets_a_new_connection_for_each_request(lab, caller, monkeypatch):
    monkeypatch.setitem(LABEL, "server", "llama.cpp")
    lab.script("", reply("One ", play.gate("held"), "two"), reply("Three"))
    heard = Heard()
    first = caller.start(request(lab.provider(), "Go"), heard)
    wait_until(lambda: heard.parts, "the first text")
    lab.release("held")
    assert text(first.result(30)) == "One two"
    assert text(caller.send(lab.provider(), "Go")) == "Three"
    assert len({seen.connection for seen in lab.requests}) == 2


def test_an_endless_line_ends_at_the_frame_limit(lab, caller):
    lab.script("", reply("Hi", play.raw(b"data: "), play.raw(b"x" * MIB, times=10**6)))
    got = caller.send(lab.provider(), "Go")
    assert (got.failure.kind, got.failure.transient, text(got)) == ("limit", False, "Hi")
    assert got.exchange.response_bytes < 20 * MIB
    assert len(got.exchange.response_head) == len(got.exchange.response_tail) == END_BYTES


def test_an_endless_reply_ends_at_the_reply_limit(lab, caller):
    words = random.Random(0).randbytes(MIB // 2).hex()
    lab.script("", reply(play.raw(sse(chunk(content=words)), times=10**6)))
    got = caller.send(lab.provider(), "Go")
    assert got.failure.kind == "limit"
    assert 60 * MIB < len(text(got)) < 64 * MIB


def test_one_frame_over_the_limit_ends_the_attempt(lab, caller, provider, monkeypatch):
    monkeypatch.setattr(limits, "FRAME_BYTES", 50_000)
    lab.script("", reply("x" * 60_000))
    assert caller.send(provider, "Go").failure.kind == "limit"


def test_the_capture_holds_what_crossed_the_wire(lab, caller):
    body = b"".join(frames("openai-chat", pending("openai-chat")))
    lab.script("", play.raw_reply(body, size=7))
    exchange = caller.send(lab.provider(), "Go").exchange
    assert (exchange.status, exchange.request_body) == (200, lab.requests[0].raw_body)
    assert (exchange.response_head, exchange.response_tail) == (body, b"")
    assert 0 < exchange.first_byte_seconds <= exchange.first_output_seconds


@pytest.mark.parametrize("point", ["before_output", "in_text"])
@pytest.mark.parametrize(
    ("fault", "kind", "counted"),
    [
        (play.close, "transport", True),
        (play.reset, "transport", True),
        (play.binary_frame, "protocol", True),
        (play.connection_limit, "transport", True),
        (play.wrapped_error, "unavailable", False),
    ],
)
def test_a_socket_that_failed_is_counted_and_not_used_again(
    lab, caller, over_socket, fault, kind, counted, point
):
    lab.script("", reply("One two", fault=fault(point)), reply("Fine"))
    got, after = (caller.send(over_socket, "Go", conversation="s1") for _ in range(2))
    assert (got.failure.kind, got.failure.transient, got.socket_failed) == (kind, True, counted)
    assert (text(after), after.socket_failed) == ("Fine", False)
    assert len({seen.connection for seen in lab.requests}) == 2


def test_a_socket_belongs_to_one_conversation_and_expires(lab, caller, over_socket, monkeypatch):
    for conversation in ("s1", "s2", "s1"):
        caller.send(over_socket, "Go", conversation=conversation)
    monkeypatch.setattr(websocket, "MAX_AGE_SECONDS", 0)
    caller.send(over_socket, "Go", conversation="s1")
    first, other, again, renewed = (seen.connection for seen in lab.requests)
    assert first == again
    assert len({first, other, renewed}) == 3
    assert not any({"stream", "previous_response_id"} & set(seen.body) for seen in lab.requests)


def test_a_socket_that_closed_while_idle_costs_no_attempt(lab, caller, over_socket):
    lab.script("", reply("Hi", fault=play.close("after_terminal")))
    caller.send(over_socket, "Go", conversation="s1")
    wait_until(lambda: not caller.client._sockets._idle, "the close to be noticed")
    assert caller.send(over_socket, "Go", conversation="s1").ending == "stop"


def test_a_server_with_no_websocket_is_reached_over_sse(lab, caller):
    provider = lab.provider("openai-responses", "websocket", rules=Rules(websocket=False))
    refused = caller.send(provider, "Go")
    assert (refused.failure.transient, refused.socket_failed) == (True, True)
    got = caller.send(provider, "Go", allow_websocket=False)
    assert (got.ending, got.exchange.fallbacks) == ("stop", ["sse_instead_of_websocket"])
