"""Servers that page, hang, die or never start."""

import gzip
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import psutil
import pytest

from sessions_app import actions, tool_names
from sessions_app.config.schema import McpServer
from sessions_app.timeline import SessionView
from sessions_app.tools import guardian
from sessions_app.tools.process import PYTHON
from tests.mcp.conftest import AWKWARD
from tests.support.processes import Port, Process, accepts, is_gone
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers.lab import call, reply
from workers.mcp import keeper, servers, transports

FIND = tool_names.of("t", "issues.find")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def awkward(log, mode="", **settings):
    return McpServer(command=[*AWKWARD, str(log), mode], **settings)


def calls_in(log):
    return [line for line in log.read_text().split() if not line.isdigit()]


def test_every_page_is_offered_under_valid_names_and_calls_are_checked(rig, set_up, log):
    set_up(mcp={"t": awkward(log)})
    key = tool_names.fit("$filter")
    script = rig.lab.steps(
        "",
        reply(
            call(FIND, **{key: "open", "n": "3"}),
            call(FIND, **{key: []}),
            call("t__fail", reason="Kept, since this tool takes any argument."),
            call("t__refuse"),
        ),
        reply("Done."),
    )

    found, malformed, failed, refused = rig.finish(rig.start(protocol="anthropic"))

    assert len(set(script.requests[0].tools[7:])) == 9
    assert found.output == 'issues.find got {"$filter": "open", "n": 3}'
    assert (malformed.state, malformed.reason) == ("not_run", "malformed")
    assert (failed.state, "Kept" in failed.output) == ("failed", True)
    assert (refused.state, refused.output[-14:]) == ("failed", "No such issue.")
    assert calls_in(log) == ["issues.find", "fail", "refuse"]


@pytest.mark.slow
def test_a_large_result_is_cut_for_the_model_and_can_be_paged(rig, set_up, log):
    def page(seen):
        name = json.loads(seen.results[0].text.partition("read ")[2].partition("]")[0])["path"]
        return reply(call("read", path=name, offset=100_000, limit=1))

    set_up(mcp={"t": awkward(log)})
    rig.lab.steps("", reply(call("t__large")), page, reply("Done."))

    large, paged = rig.finish(rig.start())

    assert len(large.output) < 31_000
    assert paged.output.startswith("100000\tline 100000\n")


def test_a_message_past_the_limit_is_not_read_on_either_transport(
    rig, set_up, log, gateway, monkeypatch
):
    monkeypatch.setenv("KEY", "right")
    monkeypatch.setattr(transports, "MAX_MESSAGE_BYTES", 1000)
    gateway.answer = {"content": [{"type": "text", "text": "x" * 1000}]}
    set_up(mcp={"t": awkward(log, "flood"), "g": McpServer(url=gateway.url, api_key_env="KEY")})
    rig.lab.steps("", reply(call("t__large"), call("g__pay")), reply("Done."))
    calls = rig.finish(rig.start())

    assert [(each.state, each.summary) for each in calls] == [
        ("interrupted", "the MCP server t was lost before it answered"),
        ("interrupted", "the MCP server g gave an answer that could not be used"),
    ]


def test_a_call_with_no_answer_is_unknown_and_never_sent_twice(rig, set_up, log):
    set_up(mcp={"t": awkward(log, timeout_seconds=2)})
    rig.lab.steps("", reply(call("t__hang"), call("t__die"), call("t__grow")), reply("Done."))

    calls = rig.finish(rig.start())

    assert [each.state for each in calls] == ["interrupted", "interrupted", "completed"]
    assert calls[0].summary == "the MCP server t gave no answer within 2 s"
    assert calls_in(log) == ["hang", "die", "grow"]
    script = rig.lab.script("later", reply("Done."))

    def offered_later():
        rig.finish(rig.start("later"))
        return "t__grown" in script.requests[-1].tools

    wait_until(offered_later, "the changed list")


def test_a_session_has_only_its_own_servers_and_tools(rig, set_up, log, monkeypatch):
    set_up(mcp={"t": awkward(log), "other": awkward(log)})
    script = rig.lab.steps("", reply(call("other__grow"), call("T__Die")), reply("Done."))

    session = rig.start(tools=["read", "t__fail", "t__typo"])

    assert [each.reason for each in rig.finish(session)] == ["unknown_tool"] * 2
    assert (script.requests[0].tools, calls_in(log)) == (["read", "t__fail"], [])
    assert warnings_of(rig, session) == ["The MCP server t does not have t__typo."]

    monkeypatch.setattr(servers, "MAX_TOOLS_OFFERED", 20)
    script = rig.lab.script("crowded", reply("Done."))
    rig.finish(crowded := rig.start("crowded"))
    assert len(script.requests[0].tools) == 20
    assert "so 5 were left out" in warnings_of(rig, crowded)[0]


def warnings_of(rig, session):
    return SessionView.of(rig.record.fresh(session)).warnings


def test_servers_that_are_down_are_shown_with_their_cause_and_stop_nobody(
    rig, set_up, log, monkeypatch, operator
):
    monkeypatch.setenv("TRACKER_TOKEN", "hunter2")
    causes = {
        "its program, no-such-program, was not found": McpServer(command=["no-such-program"]),
        'it exited, having written "Error: [hidden] has expired"': awkward(
            log, "crash", env=["TRACKER_TOKEN"]
        ),
        "it did not answer within 0.2 s": awkward(log, "silent", start_seconds=0.2),
        "the pages of its list of tools go round in a circle": awkward(log, "circle"),
        "the variable UNSET_KEY is not set": McpServer(
            url="http://127.0.0.1:1", api_key_env="UNSET_KEY"
        ),
    }
    set_up(mcp={f"s{number}": server for number, server in enumerate(causes.values())})
    rig.lab.script("", reply("Done."))

    for session in (with_all := rig.start(), with_none := rig.start(mcp=[])):
        rig.finish(session)
        assert rig.record.fresh(session).state == "completed"

    assert [said.partition(": ")[2][:-1] for said in warnings_of(rig, with_all)] == list(causes)
    assert warnings_of(rig, with_none) == []
    assert "The MCP server s0 was down" in operator.get(with_all).text


@pytest.mark.slow
def test_stop_ends_a_call_that_hangs_and_leaves_the_server_up(rig, set_up, log):
    set_up(mcp={"t": awkward(log)})
    rig.lab.steps("first", reply(call("t__hang")))
    rig.lab.steps("second", reply(call("t__grow")), reply("Done."))
    carried = rig.carry(session := rig.start("first"))
    wait_until(lambda: log.exists() and calls_in(log), "the call")

    actions.stop(session.pk, "ada")
    carried.result(PATIENCE_SECONDS)

    assert rig.record.calls(session)[0].state == "interrupted"
    assert rig.finish(rig.start("second"))[0].state == "completed"
    assert log.read_text().split()[1:] == ["hang", "grow"]


@pytest.mark.slow
def test_a_server_of_the_newest_protocol_works_on_both_transports(rig, set_up, tmp_path):
    command, port = [sys.executable, "-I", str(Path(__file__).with_name("modern.py"))], Port()
    port.release()
    process = Process(
        [*command, str(port.number)], {}, tmp_path / "log", lambda _: accepts(port.number)
    )
    url = f"http://127.0.0.1:{port.number}/mcp"
    issue = {"title": "Crash", "parent": {"title": "Bugs"}}
    rig.lab.steps("", reply(*(call(f"{s}__file_issue", issue=issue) for s in "ab")), reply("Done."))
    try:
        process.start()
        set_up(mcp={"a": McpServer(command=command), "b": McpServer(url=url)})
        calls = rig.finish(rig.start(protocol="gemini"))
    finally:
        process.kill()
    assert [each.output for each in calls] == ["Filed Crash under Bugs."] * 2


class Gateway(BaseHTTPRequestHandler):
    """In front of a server, it wants a key, and gives up on a call that has no `answer`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.methods.append(method := request["method"])
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "g", "version": "1"}}
        result = {
            "initialize": {"protocolVersion": "2025-06-18", **about},
            "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
            "tools/call": self.server.answer,
        }.get(method)
        status = 200 if result else {"tools/call": 504, "server/discover": 400}.get(method, 202)
        status = status if self.headers["Authorization"] == "Bearer right" else 401
        body = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result})
        self.send_response(status)
        self.send_header("Content-Type", "Application/JSON")
        sent = body.encode() if status == 200 else b""
        if "gzip" in self.headers["Accept-Encoding"]:
            self.send_header("Content-Encoding", "gzip")
            sent = gzip.compress(sent)
        self.end_headers()
        self.wfile.write(sent)


@pytest.fixture
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.methods, server.answer = [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_key_is_sent_and_a_gateways_timeout_is_no_answer(
    rig, set_up, gateway, monkeypatch, operator
):
    monkeypatch.setenv("RIGHT", "right\n")
    monkeypatch.setenv("WRONG", "wrong")
    set_up(mcp={k.lower(): McpServer(url=gateway.url, api_key_env=k) for k in ("RIGHT", "WRONG")})
    rig.lab.steps("", reply(call("right__pay")), reply("Done."))
    [paid] = rig.finish(session := rig.start())

    assert (paid.state, gateway.methods.count("tools/call")) == ("interrupted", 1)
    assert warnings_of(rig, session)[0].endswith("it refused the key in WRONG.")


@pytest.mark.slow
def test_the_sdk_is_not_imported_without_a_server():
    start = "import django, sys; django.setup(); import workers.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", start], capture_output=True, check=True).stdout
    assert {b"workers.mcp.servers", b"mcp"} & set(loaded.split()) == {b"workers.mcp.servers"}


def test_a_server_ends_even_if_the_process_that_started_it_is_killed(log):
    scripts = [keeper.__file__, guardian.__file__]
    command = [*PYTHON, *scripts, str(os.getpid()), *awkward(log, "stubborn").command]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as started:
        server = psutil.Process(int(wait_until(lambda: log.exists() and log.read_text())))
        started.kill()
    wait_until(lambda: is_gone(server), "the server to end")


def test_a_server_may_close_its_output_before_it_has_saved_its_work(log):
    server = ["/bin/sh", "-c", 'exec >&-; sleep 0.5; echo saved > "$0"', log]
    subprocess.run([*PYTHON, keeper.__file__, guardian.__file__, str(os.getpid()), *server])
    assert log.read_text() == "saved\n"


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_no_server_outlives_its_worker(new_stack, log, ending):
    # Behind a shell, as behind npx, and deaf to both its input's end and SIGTERM.
    behind = ["/bin/sh", "-c", '"$@"; true', "sh", *awkward(log, "stubborn").command]
    stack = new_stack(mcp={"t": {"command": behind}})
    stack.start()
    wait_until(lambda: log.exists() and log.read_text(), "the server")
    server = psutil.Process(int(log.read_text()))
    wait_until(lambda: "'tools': 9" in str(stack.query("Worker.objects.get().mcp_servers")))

    getattr(stack.workers[0], ending)()

    wait_until(lambda: is_gone(server), "the server to end")
