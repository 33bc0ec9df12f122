"""The following of a folder. It is the same for every tool, so Claude Code stands for them."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from sessions_app import sweeper
from sessions_app.config.schema import Webhook
from sessions_app.mirrors import servers
from sessions_app.mirrors.transcripts import following, lines
from sessions_app.mirrors.watching.claim import Claim, release_claims_of_the_dead
from sessions_app.models import Session, Turn, WatchedServer, WebhookMessage
from tests.mirrors.claude_code.homes import RECORDED, Transcript, follower_of
from tests.mirrors.claude_code.transcripts import append
from tests.mirrors.made import findings_of, shown
from tests.support.waiting import wait_until

DAY = 24 * 3600
RUNNING = "running: completed[running]"


@pytest.fixture
def alerts(home, settings):
    hook = Webhook(url="http://127.0.0.1:9/")
    settings.TURNWATCH = replace(settings.TURNWATCH, webhooks=[hook])
    return WebhookMessage.objects.all()


def test_a_growing_file_is_shown_and_its_kill_is_noticed(home, live, start_watching):
    start_watching()
    shown(live.id, "running:")
    live.call(command="make")
    shown(live.id, RUNNING)
    live.process.kill()
    assert shown(live.id, "aborted: completed[interrupted]").attention == ["aborted"]
    assert servers.statuses()[0].sentence == f"Watching Claude Code in {home}."


def test_a_folder_that_is_made_later_is_followed(home, start_watching):
    (home / "projects").rmdir()
    start_watching()
    shown(Transcript(home).prompt().say().id, "completed: completed")
    shutil.rmtree(home)
    wait_until(lambda: "There is no folder" in servers.statuses()[0].sentence, "the loss")


def test_a_long_command_is_still_running_however_old_its_file(live, look):
    live.call(command="make")
    os.utime(live.path, (time.time() - DAY,) * 2)
    look()
    assert live.outline == RUNNING


@pytest.mark.parametrize(
    "facts",
    [{"procStart": "1"}, {"procStart": None, "startedAt": 1}, {"sessionId": "another"}],
    ids=["its number was given out again", "the same, without /proc", "another session"],
)
def test_another_process_does_not_keep_a_session_alive(live, look, facts):
    live.call(command="make").note(**facts)
    look()
    assert live.outline == "aborted: completed[interrupted]"


def test_a_session_that_was_opened_again_after_a_kill_stays_aborted(live, look):
    live.call(command="make").note(startedAt=round(time.time() * 1000) + 5000)
    look()
    assert live.outline == "aborted: completed[interrupted]"


def test_a_command_that_starts_before_its_reply_is_stored_is_shown(live, look):
    live.add("api-request", id="r1", querySource="sdk")
    live.add("call-started", toolUseId="c1", name="Bash", input={"command": "rm -r build"})
    look()
    assert live.outline == "running: streaming[running]"
    live.process.kill(), live.process.wait()
    look()
    assert live.outline == "aborted: aborted[interrupted]"
    assert "In doubt: rm -r build" in live.session.current_turn.error_message


def test_a_reply_is_not_the_last_word_while_claude_code_is_busy(live, look):
    look()
    os.utime(live.say("Half").path)
    look()
    assert live.outline == "running: completed"
    live.add("user", isMeta=True, message={"content": "Your response above was cut off."})
    live.say().note(status="idle")
    look()
    assert live.outline == "completed: (interrupted) completed"


def test_what_only_the_process_showed_outlives_it_and_a_restart(live, look, follower, settings):
    live.note(status="idle", startedAt=1, statusUpdatedAt=round(time.time() * 1000) - 3000)
    live.path.unlink()
    live.age = 5
    live.prompt("Stopped with Escape.")
    look()
    live.age = 0
    live.prompt().call(command="rm x").note(status="waiting", waitingFor="permission prompt")
    look()
    assert live.outline == "cancelled:; waiting: completed[awaiting_approval]"
    live.process.kill(), live.process.wait()
    look()
    follower.claim.release("connecting", "")
    live.prompt("Go on.").say()
    follower_of(*settings.TURNWATCH.watch).look({follower.folder})
    assert live.outline == "cancelled:; aborted: completed[not_run]; completed: completed"


def test_only_what_was_appended_is_read_and_a_restart_reads_nothing(
    home, look, follower, settings, monkeypatch
):
    transcript, read = Transcript(home).prompt().say(), []
    look()
    row_in = lines.row_in
    monkeypatch.setattr(lines, "row_in", lambda line: read.append(line) or row_in(line))
    transcript.prompt("More.").say()
    look()
    assert len(read) == 3
    follower.claim.release("connecting", "")
    follower_of(*settings.TURNWATCH.watch).look({follower.folder})
    assert len(read) == 3


def test_a_quiet_folder_costs_no_query(home, look, django_assert_num_queries):
    Transcript(home).prompt().say()
    look()
    with django_assert_num_queries(0):
        look()


@pytest.mark.parametrize("age", [0, DAY], ids=["still followed", "long at rest"])
def test_a_rewritten_file_and_a_deleted_one_lose_nothing(home, look, age):
    transcript = Transcript(home, age).prompt().say()
    look()
    transcript.path.write_bytes(b"")
    transcript.prompt("More.").say()
    look()
    transcript.path.unlink()
    look()
    assert transcript.outline == "completed: completed; completed: completed"
    assert transcript.session.watch == ""


def test_a_file_that_is_deleted_in_mid_turn_follows_its_process_to_the_end(live, look):
    live.call(command="make")
    look()
    live.path.unlink()
    look()
    assert live.outline == RUNNING
    live.process.kill(), live.process.wait()
    look()
    assert (live.outline, live.session.watch) == ("aborted: completed[interrupted]", "")


def test_a_kill_while_turnwatch_was_down_is_news(live, look, follower, settings, alerts):
    live.call(command="make")
    look()
    follower.claim.release("connecting", "")
    live.process.kill(), live.process.wait()
    follower_of(*settings.TURNWATCH.watch).look({follower.folder})
    assert (live.session.attention, alerts.count()) == (["aborted"], 1)


def test_history_arrives_quietly_and_newest_first(home, look, alerts, monkeypatch):
    monkeypatch.setattr(following, "BATCH_FILES", 1)
    old = [Transcript(home, days * DAY).prompt().refused() for days in (3, 1, 2)]
    for each in old:
        os.utime(each.path, (time.time() - each.age,) * 2)
    look()
    assert Session.objects.get().external_id == old[1].id
    look(), look()
    assert [each.session.state for each in old] == ["failed"] * 3
    assert (alerts.count(), Session.objects.needing_a_person().count()) == (0, 0)

    old[0].age = 0
    old[0].prompt("Again.").refused()
    look()
    assert (list(Session.objects.needing_a_person()), alerts.count()) == ([old[0].session], 1)


def test_a_parent_is_flagged_though_its_childs_file_is_missing(home, look, alerts):
    parent = Transcript(home).prompt().call("Agent", description="Help", prompt="Help me.")
    parent.result("API Error: 401. Use SendMessage with to: 'a1'", is_error=True).say()
    look()
    assert (parent.session.attention, alerts.count()) == (["dropped_subagent"], 1)

    child = Transcript(home, parent=parent, agent="a1").prompt("Help me.").refused()
    look()
    assert parent.session.parts.get(type="tool").child == child.session
    assert (parent.session.attention, parent.session.own_attention) == (["dropped_subagent"], "")


def test_a_watched_session_stalls_and_alerts_until_it_goes_on(live, look, alerts, settings):
    live.call(command="make")
    look()
    turn = live.session.current_turn
    later = turn.progress_at.replace(year=turn.progress_at.year - 1, day=1)
    Turn.objects.update(progress_at=later)
    sweeper._flag_stalls(turn.progress_at)
    assert (live.session.attention, alerts.count()) == (["stalled"], 1)
    live.result()
    look()
    sweeper._flag_stalls(turn.progress_at)
    assert live.session.attention == []


def test_unknown_and_damaged_rows_are_passed_over_and_counted(home, look):
    transcript = Transcript(home).prompt().add("hologram").add("assistant", message=7)
    append(transcript.path, b"{oops\n")
    transcript.say()
    look()
    assert transcript.outline == "completed: completed"
    assert "passed over 3 rows" in findings_of(transcript.session)


def test_a_file_that_cannot_be_read_is_counted_and_the_rest_come(home, look, follower, monkeypatch):
    bad, good = (Transcript(home).prompt().say() for _ in range(2))
    opening = Path.open

    def refuse(path, *arguments):
        if path == bad.path:
            raise PermissionError(13, "Permission denied")
        return opening(path, *arguments)

    monkeypatch.setattr(Path, "open", refuse)
    look()
    assert (Session.objects.get(), follower.facts["unreadable_sessions"]) == (good.session, 1)


def test_secrets_are_never_opened_and_nothing_is_written(home, live, look, monkeypatch):
    secrets = [home / ".credentials.json", home / "sessions" / "1.key"]
    for secret in secrets:
        secret.write_text(json.dumps({"token": "secret"}))
    live.path.with_name("link.jsonl").symlink_to(secrets[0])
    before = {path: path.lstat().st_mtime_ns for path in home.rglob("*")}
    opened, opening = set(), Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *a, **k: opened.add(path.resolve()) or opening(path, *a, **k)
    )
    look()
    assert live.path in opened
    assert opened.isdisjoint(secrets)
    assert {path: path.lstat().st_mtime_ns for path in home.rglob("*")} == before


def test_an_aborted_turn_stays_so_when_its_file_is_touched(home, look, alerts):
    transcript = Transcript(home).prompt().call(command="make")
    look()
    os.utime(transcript.add("last-prompt").path)
    look()
    assert (transcript.outline, alerts.count()) == ("aborted: completed[interrupted]", 1)


def test_an_older_versions_reply_with_no_reason_is_taken_as_whole_and_says_so(home, look):
    old, new = Transcript(home), Transcript(home)
    for transcript, version in ((old, "2.0.76"), (new, "2.1.358")):
        transcript.add("user", message={"content": "Hello."}, version=version)
        transcript.add("assistant", message={"id": "m1", "content": "Hi."})
    look()
    assert (old.outline, new.outline) == ("completed: completed", "aborted: aborted")
    assert "taken as whole" in findings_of(old.session)


def test_a_parent_is_flagged_for_a_missing_child_that_failed_in_the_background(home, look):
    recorded = next((RECORDED / "subagent-dropped-in-background").glob("projects/*/*.jsonl"))
    parent = Transcript(home)
    append(parent.path, recorded.read_bytes())
    parent.add("attachment")
    look()
    assert parent.session.attention == ["dropped_subagent"]


def test_a_restart_need_not_wait_for_a_dead_watchers_claim(live, follower):
    held = WatchedServer.objects.get().holder
    WatchedServer.objects.update(holder=held.replace(f":{os.getpid()}:", f":{live.process.pid}:"))
    release_claims_of_the_dead()
    assert Claim("claude").take() is None
    live.process.kill(), live.process.wait()
    release_claims_of_the_dead()
    assert Claim("claude").take()


def test_a_subagents_description_is_not_read_through_a_link(home, look):
    parent = Transcript(home).prompt().say()
    child = Transcript(home, parent=parent, agent="a1").prompt("Its task.").say()
    (private := home / ".credentials.json").write_text('{"description": "private"}')
    child.path.with_suffix(".meta.json").symlink_to(private)
    look()
    assert child.session.title == "Its task."
