"""A real MCP server that we did not write."""

import psutil
import pytest

from sessions_app import actions
from tests.mcp.conftest import EVERYTHING
from tests.support.waiting import PATIENCE_SECONDS, wait_until
from workers.lab import call, reply

PROTOCOLS = ["anthropic", "bedrock", "gemini", "openai-chat", "openai-responses"]


def started_by_the_worker():
    ours = psutil.Process().children(recursive=True)
    [server] = [p for p in ours if p.name() == "node" and str(EVERYTHING) in p.cmdline()[1]]
    return server


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_its_tools_work_on_every_protocol(rig, set_up, everything, transport):
    set_up(mcp={"all": everything(transport)[0]})
    for protocol in PROTOCOLS:
        calls = call("all__get-sum", a=2, b=3), call("all__get-tiny-image")
        script = rig.lab.steps(protocol, reply(*calls), reply("Done."))
        session = rig.start(protocol, protocol)

        assert [each.state for each in rig.finish(session)] == ["completed"] * 2
        added, image = (result.text for result in script.requests[1].results)
        assert added == "The sum of 2 and 3 is 5."
        assert "[Not shown, since it is not text: image, image/png, 4,0" in image
        assert len(script.requests[0].tools) >= 7 + 12
        assert rig.record.fresh(session).state == "completed"


@pytest.mark.parametrize("transport", ["stdio", pytest.param("http", marks=pytest.mark.slow)])
def test_killed_in_mid_call_its_outcome_is_unknown_and_it_serves_again(
    rig, set_up, everything, transport, operator
):
    server, process = everything(transport, read_only=["echo"])
    set_up(mcp={"all": server})
    long = call("all__trigger-long-running-operation", duration=600, steps=6000)
    script = rig.lab.steps(
        "",
        reply(long),
        reply("It was cut."),
        reply(call("all__echo", message="hi")),
        reply("Done."),
    )
    session = rig.start(approvals="ask")
    [waiting] = rig.finish(session)
    # The server says that this tool only reads, which is not the operator's word.
    assert waiting.state == "awaiting_approval"
    actions.approve(waiting.pk, "ada")
    carried = rig.carry(session)
    wait_until(waiting.chunks.exists, "the server's progress")

    (process or started_by_the_worker()).kill()
    carried.result(PATIENCE_SECONDS)

    [cut] = rig.record.calls(session)
    assert (cut.state, cut.summary) == (
        "interrupted",
        "the MCP server all was lost before it answered",
    )
    assert cut.output.startswith("Progress: 1 of 6000")
    assert "its outcome is unknown" in script.requests[1].results[0].text
    assert "outcome unknown" in operator.get(session).one(data_kind="tool").text

    if process:
        process.start()
    actions.submit_prompt(session.pk, "Again.", "ada")
    assert [(c.state, c.output) for c in rig.finish(session)[1:]] == [("completed", "Echo: hi")]


def test_a_server_gets_only_its_own_variables_and_commands_do_not(
    rig, set_up, everything, monkeypatch
):
    monkeypatch.setenv("TRACKER_TOKEN", "its-own")
    monkeypatch.setenv("OTHER_THING", "not-its-own")
    set_up(mcp={"all": everything("stdio", env=["TRACKER_TOKEN", "PATH"])[0]})
    rig.lab.steps("", reply(call("all__get-env"), call("shell", command="env")), reply("Done."))

    server, command = (each.output for each in rig.finish(rig.start()))

    assert ('"its-own"' in server, "not-its-own" in server, "AWS_" in server) == (
        True,
        False,
        False,
    )
    assert ("TRACKER_TOKEN" in command, "not-its-own" in command) == (False, True)
    assert "\nPATH=" in f"\n{command}"


@pytest.mark.slow
def test_a_server_that_restarted_while_idle_loses_no_call(rig, set_up, everything):
    server, process = everything("http")
    set_up(mcp={"all": server})
    rig.lab.steps("", reply(call("all__echo", message="hi")), reply("Done."))
    assert rig.finish(rig.start())[0].state == "completed"

    process.kill()
    [unsent] = rig.finish(rig.start())
    assert (unsent.state, unsent.summary) == ("failed", "not sent")
    for _ in range(2):
        process.kill()
        process.start()
        assert rig.finish(rig.start())[0].output == "Echo: hi"


@pytest.mark.slow
def test_a_server_that_has_frozen_holds_no_session_for_good(rig, set_up, everything):
    server, process = everything("http", start_seconds=6)
    set_up(mcp={"all": server})
    rig.lab.steps("", reply(call("all__echo", message="hi")), reply("Done."))
    assert rig.finish(rig.start())[0].state == "completed"

    process.freeze()

    [unsent] = rig.finish(rig.start())
    assert "is down: it did not answer within 6 s. The call was not sent" in unsent.output
