import json

import pytest
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect

from workers.lab import (
    MODEL,
    Rules,
    binary_frame,
    close,
    connection_limit,
    error_event,
    http_error,
    reply,
    reset,
    stall,
    wrapped_error,
)

CREATE = json.dumps({"type": "response.create", "model": MODEL, "input": "go"})


def socket_to(lab, **options):
    provider = lab.provider("openai-responses", "websocket", **options)
    return connect(provider.base_url.replace("http", "ws") + "/responses", proxy=None)


def read_until(socket, wanted):
    while (event := json.loads(socket.recv(60)))["type"] != wanted:
        pass
    return event


def test_one_socket_carries_replies_and_errors_in_turn(lab):
    script = lab.script("go", reply("Hi"), http_error(429, retry_after=2), reply("Again"))
    with socket_to(lab) as socket:
        for _ in range(3):
            socket.send(CREATE)
        read_until(socket, "response.completed")
        error = read_until(socket, "error")
        last = read_until(socket, "response.completed")
    assert (error["status"], error["error"]["headers"]) == (429, {"retry-after": "2"})
    assert last["response"]["output"][0]["content"][0]["text"] == "Again"
    assert len({(seen.transport, seen.connection) for seen in script.requests}) == 1
    assert (script.wait_for_end(3).transport, script.wait_for(3).hung_up) == ("websocket", False)


@pytest.mark.parametrize(
    ("fault", "frame", "end"),
    [
        (binary_frame(), b"\x00\xff", None),
        (error_event(), '"code":"server_is_overloaded"', None),
        (wrapped_error(error=409), '"status":409', None),
        (connection_limit(), "websocket_connection_limit_reached", ConnectionClosedOK),
        (close(), None, ConnectionClosedOK),
        (reset(), None, ConnectionClosedError),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_fault_follows_the_text_before_it(lab, fault, frame, end):
    script = lab.script("go", reply("Hi", fault))
    with socket_to(lab) as socket:
        socket.send(CREATE)
        assert read_until(socket, "response.output_text.delta")["delta"] == "Hi"
        if frame:
            assert frame in socket.recv(60)
        if end:
            with pytest.raises(end):
                socket.recv(60)
    assert not script.wait_for_end().hung_up


def test_a_hang_up_during_a_stall_is_noticed(lab):
    script = lab.script("go", reply(stall()))
    with socket_to(lab) as socket:
        socket.send(CREATE)
        read_until(socket, "response.in_progress")
    assert script.wait_for_end().hung_up


@pytest.mark.parametrize(
    ("rules", "status"), [(Rules(key="k"), 401), (Rules(websocket=False), 426)]
)
def test_an_upgrade_can_be_refused(lab, rules, status):
    with pytest.raises(InvalidStatus, match=str(status)), socket_to(lab, rules=rules):
        pass
