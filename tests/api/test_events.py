import json
from itertools import takewhile

import pytest

from dashboard.api.stream import frame
from dashboard.live.stored import Delta
from tests.api.caller import refusal
from tests.support.client import Api
from workers.lab import gate, reply


def until_settled(events):
    return list(takewhile(lambda event: event[0] != "turn.settled", events))


def deltas(events):
    return [(data["offset"], data["text"]) for name, data in events if name == "delta"]


def numbers(events):
    return [data["seq"] for name, data in events if name != "delta"]


def test_no_text_can_break_out_of_its_data_line():
    text = "a\n\nevent: b\r\x85\u2028\u2029é"
    name, data, end = frame(Delta("part", 0, text)).decode().splitlines()
    assert (name, json.loads(data.removeprefix("data: "))["text"], end) == (
        "event: delta",
        text,
        "",
    )


@pytest.mark.parametrize("last_seen", ["x", "-1", "1.5", "999", "9" * 5000], ids=lambda s: s[:5])
def test_a_last_event_id_that_was_never_sent_is_refused(api, record, last_seen):
    path = f"/sessions/{record.start().pk}/events"
    assert refusal(api.send("GET", path, **{"Last-Event-ID": last_seen}))[0] == 422


def test_a_stream_resumes_with_no_gap_or_repeat(stack):
    stack.lab.script("resumed-stream", reply("One ", gate("resumed-stream"), "two"))
    session = stack.api.start("resumed-stream")
    with stack.api.events(session) as events:
        before = []
        while "".join(text for _, text in deltas(before)) != "One ":
            before.append(next(events))
    stack.lab.release("resumed-stream")
    done = stack.api.settled(session)

    with stack.api.events(session, after=numbers(before)[-1]) as events:
        after = until_settled(events)
    assert numbers(before + after) == list(range(1, done["last_event_id"]))
    assert deltas(after) == [(0, "One two")]


def test_a_stream_is_framed_for_browsers_and_proxies(stack):
    session = stack.api.run("framed-stream")
    path = f"/sessions/{session['id']}/events?after={session['last_event_id'] - 1}"
    with stack.api.request("GET", path, stream=True) as response:
        lines = (line.decode() for line in response.iter_lines(chunk_size=None) if line)
        _, number, name, data = (next(lines) for _ in range(4))
    assert (number, name) == (f"id: {session['last_event_id']}", "event: turn.settled")
    assert json.loads(data.removeprefix("data: "))["state"] == "completed"
    headers = [response.headers.get(name) for name in ("Content-Type", "X-Accel-Buffering")]
    assert headers == ["text/event-stream", "no"]


@pytest.mark.slow
def test_a_stream_ends_when_its_token_is_revoked(stack):
    token = stack.cli("token", "viewer").stdout.strip()
    session = stack.api.start(None)
    with Api(stack.url, token).events(session) as events:
        assert next(events)[0] == "session.created"
        stack.cli("token", "--revoke", token)
        assert list(events) == []
