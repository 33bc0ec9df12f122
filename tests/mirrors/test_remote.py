"""What people do to a watched session goes to its server."""

import threading

import aiohttp
import pytest
from msgspec.structs import replace

from sessions_app import actions
from sessions_app.mirrors import remote, servers
from sessions_app.mirrors.opencode import http
from sessions_app.models import Handover, Session
from sessions_app.refusals import Conflict, Invalid
from tests.mirrors.made import V1, V2, parts_of, shown, turns_of
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("watching")


def take_prompts(server):
    def on_post(path, body):
        text = body["parts"][0]["text"] if server.is_v1 else body["text"]
        server.append(path.split("/")[2], server.v.user(text), busy=True)

    server.on_post = on_post


def awaiting_approval(server):
    v = server.v
    reply = v.open_reply(v.tool("running"))
    server.ask("ses_1", reply)
    server.set("ses_1", v.user(), reply, busy=True)
    return parts_of(shown("ses_1", "waiting: streaming[awaiting_approval]"), "tool")[0]


def test_a_prompt_goes_to_the_server_and_keeps_the_agent(server):
    v = server.v
    server.set("ses_1", v.user(), v.reply(v.text("Hi.")))
    server.sessions["ses_1"]["info"]["agent"] = "plan"
    session = shown("ses_1", "completed: completed")
    take_prompts(server)
    with pytest.raises(Invalid, match="keeps its model"):
        actions.submit_prompt(session.pk, "More.", "ann", model="other/model")
    turn = actions.submit_prompt(session.pk, "More.", "ann")
    assert (turn.prompt, turn.state, turn.created_by) == ("More.", "running", "ann")
    [(_, body)] = server.posts
    assert body.get("agent") == ("plan" if server.is_v1 else None)


@pytest.mark.parametrize(
    ("act", "decision", "message"),
    [(actions.approve, "once", None), (actions.deny, "reject", "A person denied it.")],
)
def test_an_answer_goes_to_the_server_once(server, act, decision, message):
    call = awaiting_approval(server)

    def on_post(path, body):
        server.permissions = []
        server.tell("permission.replied", sessionID="ses_1", requestID="per_1", reply=decision)

    server.on_post = on_post
    assert act(call.id, "ann").answered_by == "ann"
    with pytest.raises(Conflict, match="not waiting for approval"):
        act(call.id, "bob")
    [(path, body)] = server.posts
    assert path.endswith("/permission/per_1/reply")
    assert (body["reply" if server.is_v1 else "decision"], body.get("message")) == (
        decision,
        message,
    )


@pytest.mark.parametrize("server", [V2], indirect=True)
def test_what_the_server_cannot_do_is_refused_in_our_words(server, settings):
    call = awaiting_approval(server)
    server.on_post = lambda path, body: 404
    with pytest.raises(Conflict, match="answered already"):
        actions.approve(call.id, "ann")
    server.go_down()
    with pytest.raises(Conflict, match="opencode on laptop cannot be reached"):
        actions.approve(call.id, "ann")
    settings.TURNWATCH = replace(settings.TURNWATCH, watch=[])
    with pytest.raises(Conflict, match="no longer watched"):
        actions.approve(call.id, "ann")
    assert servers.status_of(Session.objects.get()).state == "unwatched"


@pytest.mark.parametrize("server", [V1], indirect=True)
def test_stop_reaches_the_children_and_they_are_not_reported_as_dropped(server):
    task = V1.tool("running", "task", metadata={"sessionId": "ses_2"})
    server.set("ses_1", V1.user(), V1.open_reply(task), busy=True)
    server.set("ses_2", V1.user(), V1.open_reply(), busy=True, parent="ses_1")
    parent, _ = shown("ses_1", "waiting: streaming[running]"), shown("ses_2", "running: streaming")

    wait_until(parent.children.exists, "the child to be linked")

    def on_post(path, body):
        id = path.split("/")[2]
        server.sessions[id]["messages"][-1]["info"]["error"] = {"name": "MessageAbortedError"}
        server.append(id)

    server.on_post = on_post
    actions.stop(parent.pk, "ann")
    assert [path for path, _ in server.posts] == ["/session/ses_1/abort", "/session/ses_2/abort"]
    parent.refresh_from_db()
    assert (parent.state, parent.attention, parent.current_turn.stopped_by) == (
        "cancelled",
        [],
        "ann",
    )


def test_a_restarted_subagent_hands_its_result_over_once_even_across_a_gap(
    server, watching, start_watcher
):
    v = server.v
    server.set("ses_1", v.user(), v.reply(v.text("It failed.")))
    server.set("ses_2", v.user(), v.reply(), parent="ses_1")
    wait_until(shown("ses_1", "completed: completed").children.exists, "the child to be linked")
    child = shown("ses_2", "failed: failed")
    take_prompts(server)
    assert actions.resume(child.pk, "ann").resumes == child.current_turn
    with pytest.raises(Conflict, match="nothing to resume"):
        actions.resume(child.pk, "bob")

    watching()
    server.append("ses_2", v.reply(v.text("Twelve tables.")))
    start_watcher()
    parent = shown("ses_1", "completed: completed; running:")
    wait_until(lambda: not Handover.objects.exists(), "the handover to be noted")
    late = turns_of(parent)[1]
    assert (late.trigger, late.prompt.endswith("Twelve tables.")) == ("subagent_result", True)
    assert [path.split("/")[2] for path, _ in server.posts] == ["ses_2", "ses_1"]
    assert parent.attention == []


@pytest.mark.parametrize("server", [V1], indirect=True)
def test_a_stop_that_has_no_effect_in_time_says_so_and_dismisses_nothing(server, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0.1)
    server.set("ses_1", V1.user(), V1.open_reply(), busy=True)
    server.set("ses_2", V1.user(), V1.open_reply(), busy=True, parent="ses_1")
    parent, child = shown("ses_1", "running: streaming"), shown("ses_2", "running: streaming")
    wait_until(parent.children.exists, "the child to be linked")
    with pytest.raises(Conflict, match="opencode took the stop, but 2 sessions are still at work"):
        actions.stop(parent.pk, "ann")
    assert child.turns.get().dismissed_at is None


@pytest.mark.parametrize("server", [V2], indirect=True)
def test_an_order_that_gets_no_answer_is_not_said_to_have_failed(server, monkeypatch):
    server.set("ses_1", V2.user(), V2.open_reply(), busy=True)
    session = shown("ses_1", "running: streaming")
    given_up = threading.Event()

    def hang(path, body):
        given_up.wait(60)

    def impatient(self, path, body, **query):
        monkeypatch.setattr(http, "_REQUEST", aiohttp.ClientTimeout(sock_read=0.5))
        return post(self, path, body, **query)

    server.on_post, post = hang, http.Http.post
    monkeypatch.setattr(http.Http, "post", impatient)
    with pytest.raises(Conflict, match="did not answer, so whether it took this is unknown"):
        actions.stop(session.pk, "ann")
    given_up.set()


@pytest.mark.parametrize("server", [V2], indirect=True)
@pytest.mark.parametrize("status", [400, 504], ids=["refused", "never arrived"])
def test_after_a_restart_that_failed_a_later_answer_stays_with_the_child(server, status):
    server.set("ses_1", V2.user(), V2.reply(V2.text("It failed.")))
    server.set("ses_2", V2.user(), V2.reply(), parent="ses_1")
    wait_until(shown("ses_1", "completed: completed").children.exists, "the child to be linked")
    child = shown("ses_2", "failed: failed")
    server.on_post = lambda path, body: status if "ses_2" in path else 200
    with pytest.raises(Conflict):
        actions.resume(child.pk, "ann")
    assert Handover.objects.exists() == (status == 504)

    server.append("ses_2", V2.user("Typed in opencode."), V2.reply(V2.text("For you alone.")))
    shown("ses_2", "failed: (failed); completed: completed")
    wait_until(lambda: not Handover.objects.exists(), "the watcher to look at what is owed")
    assert [path for path, _ in server.posts] == ["/session/ses_2/prompt"]
