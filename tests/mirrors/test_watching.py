"""The watcher, against a fake server of each version."""

import asyncio
import json
import threading

import pytest
from django.db.models.functions import Now
from msgspec.structs import replace

from sessions_app.mirrors import servers
from sessions_app.mirrors.opencode import client, contact, follower
from sessions_app.mirrors.sources import NoContact
from sessions_app.mirrors.watching import watcher
from sessions_app.mirrors.watching.claim import Claim, ClaimLost
from sessions_app.models import Chunk, Session, WatchedServer
from tests.mirrors.fake_server import PASSWORD
from tests.mirrors.made import V1, V2, attempts_of, import_bytes, parts_of, shown, turns_of
from tests.support.waiting import wait_until

only_v1 = pytest.mark.parametrize("server", [V1], indirect=True)
only_v2 = pytest.mark.parametrize("server", [V2], indirect=True)


def state_becomes(state):
    wait_until(
        lambda: servers.statuses()[0].state == state, lambda: f"{state}: {servers.statuses()}"
    )
    return servers.statuses()[0]


def test_text_streams_and_what_was_seen_outlives_a_kill(server, watching):
    v = server.v
    reply = v.open_reply(v.text(""))
    server.set("ses_1", v.user(), reply, busy=True)
    server.stream("ses_1", reply)
    server.stream("ses_1", reply, "Half ")
    session = shown("ses_1", "running: streaming")
    server.stream("ses_1", reply, "a 🙂" * 20_000)
    whole = "Half " + "a 🙂" * 20_000
    wait_until(lambda: parts_of(session, "text")[0].text == whole, "the text")
    assert turns_of(session)[0].live

    server.go_down()
    assert state_becomes("unreachable").sentence == "opencode on laptop cannot be reached."
    wait_until(lambda: Session.objects.get().status == "unresponsive")

    server.busy, server.is_down = {}, False
    session = shown("ses_1", "aborted: aborted")
    assert (parts_of(session, "text")[0].text, Chunk.objects.count()) == (whole, 0)
    assert session.attention == ["aborted"]

    # The next prompt makes the session busy, but not the reply that was left.
    server.append("ses_1", v.user("Again."), busy=True)
    shown("ses_1", "aborted: aborted; running:")


def test_a_server_that_comes_back_silent_is_tried_again(server, watching, monkeypatch):
    server.go_down()
    state_becomes("unreachable")
    with monkeypatch.context() as impatient:
        impatient.setattr(client, "GREETING_SECONDS", 0.05)
        server.is_silent = True
        gave_up = WatchedServer.objects.filter(cause__startswith="No answer")
        wait_until(gave_up.exists, "the watcher to give up on one request")
    server.is_silent = server.is_down = False
    state_becomes("live")


def test_it_catches_up_with_what_happened_during_a_gap(server, start_watcher):
    v = server.v
    prompt = v.user()
    server.set("ses_1", prompt, v.open_reply(v.text("")), busy=True)
    server.set("ses_2", v.user(), v.open_reply(v.text("")), busy=True)
    stop = start_watcher()
    shown("ses_1", "running: streaming")
    shown("ses_2", "running: streaming")
    stop()
    server.set("ses_1", prompt, v.reply(v.text("Finished meanwhile.")))
    server.set("ses_3", v.user(), v.reply(), parent="ses_1")
    start_watcher()
    assert shown("ses_3", "failed: failed").parent == shown("ses_1", "completed: completed")
    wait_until(lambda: Session.objects.get(external_id="ses_2").status == "running")


def test_a_long_session_is_read_whole_and_then_by_its_tail(server, watching):
    v = server.v
    steps = [v.reply(v.ran(), finish="tool-calls") for _ in range(205)]
    server.set("ses_1", v.user(), *steps, busy=True)
    shown("ses_1", "running:" + " completed[completed]" * 205)
    server.messages_served = 0
    server.append("ses_1", v.reply(v.ran(), finish="tool-calls"), busy=True)
    shown("ses_1", "running:" + " completed[completed]" * 206)
    assert 0 < server.messages_served < len(steps)

    # More than a tail's worth arrives at once, so the tail does not reach what is known.
    more = [v.reply(v.ran(), finish="tool-calls") for _ in range(follower.TAIL)]
    server.append("ses_1", *more, v.reply(v.text("Done.")))
    shown("ses_1", "completed:" + " completed[completed]" * (206 + len(more)) + " completed")


@only_v1
def test_a_prompt_that_has_not_turned_busy_yet_is_not_called_aborted(server, watching, monkeypatch):
    monkeypatch.setattr(follower, "SETTLING_SECONDS", 600.0)
    server.set("ses_1", V1.user())
    shown("ses_1", "running:")
    monkeypatch.setattr(follower, "SETTLING_SECONDS", 0.0)
    server.tell("session.idle", sessionID="ses_1")
    shown("ses_1", "aborted:")


@only_v1
def test_the_cause_of_a_retry_is_kept_though_opencode_forgets_it(server, watching):
    prompt, reply = V1.user(), V1.open_reply(V1.text(""))
    retry = {"type": "retry", "message": "Connection reset by server", "next": 4 * 10**12}
    server.set("ses_1", prompt, reply, busy=retry)
    [turn] = turns_of(shown("ses_1", "waiting: interrupted"))
    assert (turn.waiting_for, turn.retry_at.year) == ("retry", 2096)

    done = V1.reply(V1.text(""), V1.STEP, V1.text("Hi."), id=reply["info"]["id"])
    server.set("ses_1", prompt, done)
    session = shown("ses_1", "completed: (interrupted) completed")
    assert attempts_of(session)[0].error.kind == "transport"


@only_v1
def test_a_prompt_behind_an_open_reply_is_queued(server, watching):
    server.set("ses_1", V1.user(), V1.open_reply(V1.text("")), V1.user("Next."), busy=True)
    assert shown("ses_1", "running: streaming; queued:").state == "running"


def test_a_call_that_never_got_its_approval_did_not_run(server, watching):
    v = server.v
    reply = v.open_reply(v.tool("running"))
    server.ask("ses_1", reply)
    server.set("ses_1", v.user(), reply, busy=True)
    assert shown("ses_1", "waiting: streaming[awaiting_approval]").attention == ["approval"]
    server.append("ses_1", busy=False)
    shown("ses_1", "aborted: aborted[not_run]")


@only_v2
def test_a_wrong_password_is_said_and_a_right_one_mends_it(server, start_watcher, monkeypatch):
    monkeypatch.setenv("LAPTOP_PASSWORD", "wrong-password")
    start_watcher()
    sentence = "opencode on laptop did not accept the password in LAPTOP_PASSWORD."
    assert state_becomes("unauthorized").sentence == sentence
    assert "wrong-password" not in str(WatchedServer.objects.values().get())
    monkeypatch.setenv("LAPTOP_PASSWORD", PASSWORD)
    assert state_becomes("live").version == "2.0.0"


@only_v2
def test_a_server_elsewhere_is_reached_through_the_proxy(
    server, start_watcher, settings, monkeypatch
):
    monkeypatch.setenv("HTTP_PROXY", server.url)  # It answers for any host.
    elsewhere = replace(settings.TURNWATCH.watch[0], url="http://laptop.test:4096")
    settings.TURNWATCH = replace(settings.TURNWATCH, watch=[elsewhere])
    start_watcher()
    assert state_becomes("live").version == "2.0.0"


@only_v2
def test_something_that_is_not_opencode_is_said_to_be(server, start_watcher):
    server.answer = lambda path, query: ["anything"]
    start_watcher()
    assert "is not opencode" in state_becomes("unrecognized").sentence


@only_v2
def test_one_unreadable_session_does_not_end_the_watch(server, watching):
    server.set("ses_bad", V2.user(), V2.reply({"type": "tool"}))
    server.set("ses_1", V2.user(), V2.reply(V2.text("Hi.")))
    shown("ses_1", "completed: completed")
    wait_until(lambda: "1 of its sessions could not be read" in servers.statuses()[0].sentence)


@only_v2
def test_a_session_that_the_server_deleted_stays_as_a_settled_import(server, watching):
    server.set("ses_1", V2.user(), V2.open_reply(V2.text("")), busy=True)
    shown("ses_1", "running: streaming")
    del server.sessions["ses_1"]
    server.tell("session.deleted", sessionID="ses_1")
    assert shown("ses_1", "aborted: aborted").watch == ""


@only_v2
def test_an_import_leaves_a_watched_session_to_its_watcher(server, watching):
    server.set("ses_1", V2.user(), V2.open_reply(V2.text("")), busy=True)
    shown("ses_1", "running: streaming")
    [imported] = import_bytes(json.dumps(server.sessions["ses_1"]).encode())
    assert (Session.objects.get().status, "watched" in imported.remark) == ("running", True)


@only_v2
def test_one_process_watches_and_another_takes_over(server, watching, start_watcher, monkeypatch):
    refused, take = [], Claim.take
    monkeypatch.setattr(watcher.Claim, "take", lambda claim: take(claim) or refused.append(claim))
    start_watcher()
    wait_until(lambda: len(refused) >= 2, "the second watcher to ask twice")
    assert len(server.streams) == 1
    watching()
    server.set("ses_1", V2.user(), V2.reply(V2.text("Hi.")))
    shown("ses_1", "completed: completed")


@only_v2
def test_a_holder_that_went_silent_reads_so_and_loses_its_claim(server):
    frozen, other = Claim("laptop"), Claim("laptop")
    assert frozen.take()
    frozen.confirm_contact([])
    assert (servers.statuses()[0].state, other.take()) == ("live", None)
    WatchedServer.objects.update(held_until=Now() - 2 * watcher.lease_length())
    WatchedServer.objects.update(contact_at=Now() - 2 * watcher.lease_length())
    assert servers.statuses()[0].state == "silent"
    assert other.take()
    with pytest.raises(ClaimLost):
        frozen.renew()


@only_v2
def test_a_watcher_that_is_stopped_while_it_loses_contact_ends(server, settings, monkeypatch):
    failing, stopping = threading.Event(), threading.Event()

    async def lose_contact(self):
        raise NoContact("unreachable", "Gone.")

    async def slow_to_end(self):
        try:
            await asyncio.Future()
        finally:
            failing.set()
            [loop] = (t for t in asyncio.all_tasks() if t.get_coro().__name__ == "_keep_watching")
            await asyncio.to_thread(wait_until, loop.cancelling, "the stop to arrive")

    monkeypatch.setattr(contact.Contact, "_hold", slow_to_end)
    monkeypatch.setattr(contact.Contact, "_beat", lose_contact)
    arguments = [*settings.TURNWATCH.watch, stopping]
    running = threading.Thread(target=watcher.run, args=arguments, daemon=True)
    running.start()
    wait_until(failing.is_set, "contact to be lost")
    stopping.set()
    wait_until(lambda: not running.is_alive(), "the watcher to end")
