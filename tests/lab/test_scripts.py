import re
import subprocess
import sys
import time
import tomllib
from http.client import IncompleteRead, RemoteDisconnected

import msgspec
import pytest

from sessions_app.config.schema import Config, Provider, Variant
from tests.lab.plain import ask, chat, chat_text, history, opened, post
from workers.lab import (
    PROTOCOLS,
    Answer,
    Lab,
    call,
    close,
    error_event,
    gate,
    http_error,
    provider_toml,
    raw,
    raw_reply,
    reasoning,
    reply,
    reset,
    stall,
    text,
)

TOOLS = history("openai-chat")["tools"]


def test_an_unscripted_prompt_is_told_that_the_reply_is_simulated(lab):
    with opened(lab.provider(), chat("Hello")) as response:
        assert "simulated" in response.headers["server"]
        assert "simulated" in chat_text(response.read().decode())


def test_a_script_answers_in_order_of_arrival_and_repeats_its_last(lab):
    script = lab.script("go", reply("one"), reply("two"))
    assert [ask(lab, "go") for _ in range(3)] == ["one", "two", "two"]
    assert [seen.number for seen in script.requests] == [0, 1, 2]


def test_a_new_script_for_a_marker_starts_afresh(lab):
    for word in ("old", "new"):
        script = lab.script("go", reply(word))
        assert ask(lab, "go") == word
        assert [seen.number for seen in script.requests] == [0]


def test_steps_are_counted_from_the_marker_so_a_retry_gets_the_same_step(lab):
    lab.steps("go", reply("first"), [reply("fails"), reply("works")])
    assert [ask(lab, "go"), ask(lab, "earlier", "reply", "go")] == ["first", "first"]
    assert [ask(lab, "go", "first", "on") for _ in range(3)] == ["fails", "works", "works"]


def test_the_marker_that_comes_latest_in_the_users_text_wins(lab):
    for marker in ("child", "grandchild", "t1", "t10", ""):
        lab.script(marker, reply(marker or "other"))
    assert ask(lab, "t1 then child") == "child"
    assert ask(lab, "child", "grandchild", "t1", "child", "no marker") == "t1"
    assert [ask(lab, word) for word in ("grandchild", "t10", "?")] == ["grandchild", "t10", "other"]


def test_a_summary_answers_requests_without_tools_and_uses_up_no_answer(lab):
    lab.script("go", reply("one"), reply("two"), summary=reply("summary"))
    assert [ask(lab, "go"), ask(lab, "go", tools=TOOLS)] == ["summary", "one"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_function_gets_the_same_view_of_every_protocol(lab, protocol):
    script = lab.script("go", lambda seen: reply(f"Saw-{seen.results[0].text}"))
    assert "Saw-a.py" in post(lab.provider(protocol), history(protocol))[1]
    seen = script.wait_for_end()
    assert (seen.protocol, seen.model, seen.system) == (protocol, "simulated", "Be brief.")
    assert (seen.user_texts, seen.tools, seen.step) == (["go", "more"], ["shell"], 1)
    assert [(made.name, made.input) for made in seen.calls] == [("shell", {"command": "ls"})]
    assert (seen.body, seen.hung_up) == (history(protocol), False)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(lambda seen: seen.results[0], "IndexError"), (reply(finish="pause"), "no finish 'pause'")],
)
def test_a_script_that_cannot_be_played_is_reported(lab, answer, cause):
    lab.script("go", answer)
    assert post(lab.provider(), chat("go"))[0] == 400
    assert cause in lab.rejected[0].rejection


@pytest.mark.parametrize("point", ["in_tool_input", "midway"])
def test_a_fault_that_could_never_happen_is_refused(point):
    with pytest.raises(ValueError, match=point):
        reply("only text", fault=reset(point))


def test_a_script_is_plain_data():
    answer = reply(reasoning("a"), gate("g"), call("shell"), raw(b"\xff"), fault=error_event())
    assert msgspec.json.decode(msgspec.json.encode(answer), type=Answer) == answer


PIECES = ['"role"', "r1", "r2", "t1", "t2", "AAAA", "ZZZZ", '"tool_calls"}', "[DONE]"]


@pytest.mark.parametrize(
    ("point", "sent"),
    [
        ("after_headers", 0),
        ("before_output", 1),
        ("in_reasoning", 2),
        ("in_text", 4),
        ("in_tool_input", 6),
        ("after_call", 7),
        ("before_terminal", 7),
        ("after_terminal", 8),
    ],
)
def test_a_fault_comes_at_its_point(lab, point, sent):
    parts = reasoning("r1", "r2"), text("t1", "t2"), call("shell", command="A" * 30 + "Z" * 30)
    lab.script("go", reply(*parts, fault=close(point)))
    stream = post(lab.provider(), chat("go"))[1]
    assert [piece for piece in PIECES if piece in stream] == PIECES[:sent]


@pytest.mark.parametrize(
    ("fault", "error"), [(reset, ConnectionResetError), (close, RemoteDisconnected)]
)
def test_a_fault_before_the_headers_sends_nothing(lab, fault, error):
    lab.script("go", reply(fault("before_headers")))
    with pytest.raises(error) as caught:
        post(lab.provider(), chat("go"))
    assert caught.type is error


def test_a_reset_is_a_real_one_and_loses_nothing_that_came_before(lab):
    script = lab.script("go", reply(raw(b"x" * 100_000, times=50), "last", reset()))
    received = bytearray()

    def read_all(response):
        while data := response.read1(1 << 16):
            received.extend(data)

    with (
        opened(lab.provider(), chat("go")) as response,
        pytest.raises((ConnectionResetError, IncompleteRead)) as caught,
    ):
        read_all(response)
    assert caught.type is ConnectionResetError
    assert b"x" * 5_000_000 + b"data: " in received
    assert b"last" in received
    assert not script.wait_for_end().hung_up


def test_a_gate_holds_the_stream_until_it_is_released(lab):
    script = lab.script("go", reply("before ", gate("g"), "after"))
    with opened(lab.provider(), chat("go")) as response:
        lab.wait_at("g")
        assert ask(lab, "another request passes")
        assert not script.wait_for().finished
        lab.release("g")
        assert chat_text(response.read().decode()) == "before after"


@pytest.mark.parametrize("mark", [stall(), gate("never")], ids=["stall", "gate"])
def test_a_client_that_hangs_up_is_noticed(lab, mark):
    script = lab.script("go", reply("Hi", mark))
    with opened(lab.provider(), chat("go")):
        script.wait_for()
    assert script.wait_for_end().hung_up


def test_waiting_in_vain_says_for_what(lab):
    with pytest.raises(TimeoutError, match="request 1 for 'go'"):
        lab.script("go", reply()).wait_for(timeout=0)


def test_raw_bytes_and_bodies_go_out_as_they_are(lab):
    lab.script("go", raw_reply("é\u2028".encode(), size=1), http_error(502, body="<html>"))
    assert post(lab.provider(), chat("go")) == (200, "é\u2028")
    assert post(lab.provider(), chat("go")) == (502, "<html>")


def test_bench_chunks_are_numbered_stamped_and_never_early(lab):
    began = time.monotonic_ns() // 1000
    stamps = re.findall(r"(\d+):(\d+) ", ask(lab, "BENCH n=20 rate=200"))
    assert [int(number) for number, _ in stamps] == list(range(20))
    assert began + 90_000 < int(stamps[-1][1]) < time.monotonic_ns() // 1000


def test_a_lab_stops_with_a_stream_still_open_and_can_keep_no_record():
    with Lab(record=False) as lab:
        lab.script("go", reply(gate("never")))
        with opened(lab.provider(), chat("go")) as response:
            lab.wait_at("never")
            assert (response.status, lab.requests) == (200, [])


def test_a_provider_comes_back_the_same_from_its_toml(lab):
    variants = {"a.b": Variant(body={"x": [1.5, True, {"é": 'q"'}]})}
    provider = lab.provider("openai-responses", "websocket", context_window=9, variants=variants)
    config = msgspec.convert(tomllib.loads(provider_toml("my lab", provider)), Config)
    assert config.providers == {"my lab": provider}


def test_the_lab_runs_as_a_program_until_it_is_told_to_stop(pytestconfig):
    command = [sys.executable, "-m", "workers.lab"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as program:
        try:
            url = program.stdout.readline().decode().split()[-1]
            provider = Provider(protocol="openai-chat", base_url=f"{url}/v1")
            assert chat_text(post(provider, chat("BENCH n=1 rate=0"))[1]).startswith("0:")
        finally:
            program.terminate()
    assert program.returncode == 0
