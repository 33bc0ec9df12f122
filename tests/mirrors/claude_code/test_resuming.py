"""Resume and Restart. A small script stands in for the tool's own command."""

import json
import shlex
import sys

import pytest
from msgspec.structs import replace

from sessions_app import actions
from sessions_app.config.schema import Provider, Webhook
from sessions_app.mirrors import remote
from sessions_app.mirrors.transcripts import resuming
from sessions_app.refusals import Conflict
from tests.mirrors.claude_code.homes import Transcript
from tests.pages.visitor import Visitor
from tests.support.waiting import wait_until

NOTES_ITS_START = """
import json, os, sys
with open("starts", "a") as file:
    print(json.dumps({"arguments": sys.argv[1:], "environment": dict(os.environ)}), file=file)
"""
STAND_IN = (sys.executable, "-S", "-c", NOTES_ITS_START)


@pytest.fixture
def with_command(home, settings):
    def configure(*command, **more):
        watch = replace(*settings.TURNWATCH.watch, command=list(command), **more)
        settings.TURNWATCH = replace(settings.TURNWATCH, watch=[watch])

    configure(*STAND_IN)
    return configure


@pytest.fixture
def cut(home, look, monkeypatch):
    """A failed session, which takes up each prompt that the command was started with."""
    transcript = Transcript(home).prompt().refused()
    starts = transcript.workspace / "starts"
    transcript.starts = lambda: list(map(json.loads, starts.read_text().splitlines()))

    def take_up(condition):
        wait_until(lambda: starts.exists() and transcript.starts(), "the command")
        transcript.prompt(transcript.starts()[-1]["arguments"][-3]).say()
        look()

    monkeypatch.setattr(remote, "_wait_until", take_up)
    look()
    return transcript


def test_resume_runs_the_tools_own_command_in_its_folder_once(cut, with_command, home):
    turn = actions.resume(cut.session.pk, "ann")
    with pytest.raises(Conflict, match="nothing to resume"):
        actions.resume(cut.session.pk, "bob")

    [start] = cut.starts()
    assert start["arguments"] == ["-p", turn.prompt, "--resume", cut.id]
    assert start["environment"]["CLAUDE_CONFIG_DIR"] == str(home)
    assert (turn.trigger, turn.created_by, cut.session.state) == ("resume", "ann", "completed")
    prompt = Visitor("operator").get(cut.session).one(data_trigger="resume")
    assert prompt.one("strong").text == "ann"


OURS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY"),
    *("OPENAI_BASE_URL", "OPENAI_PROJECT_ID", "AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY"),
    *("TURNWATCH_SECRET_KEY", "PGPASSWORD", "OPENCODE_PASSWORD", "OUR_KEY", "OUR_HOOK"),
)
THE_PERSONS = ("JAVA_HOME", "SSH_AUTH_SOCK", "CLAUDE_CODE_OAUTH_TOKEN")


@pytest.mark.parametrize("listed", [[], ["ANTHROPIC_API_KEY", "OUR_KEY"]])
def test_it_gets_no_key_secret_or_provider_of_ours_unless_that_is_listed(
    cut, with_command, settings, monkeypatch, listed
):
    with_command(*STAND_IN, env=[*listed, "NOT_SET"])
    settings.TURNWATCH = replace(
        settings.TURNWATCH,
        providers={"ours": Provider(protocol="anthropic", api_key_env="OUR_KEY")},
        webhooks=[Webhook(url="http://127.0.0.1:1", secret_env="OUR_HOOK")],
    )
    for name in (*OURS, *THE_PERSONS):
        monkeypatch.setenv(name, "marked")

    actions.resume(cut.session.pk, "ann")

    [start] = cut.starts()
    given = {name for name, value in start["environment"].items() if value == "marked"}
    assert given == {*THE_PERSONS, *listed}


@pytest.mark.parametrize(
    ("last", "in_command", "added"),
    [
        ("default", [], ["--permission-mode", "default"]),
        ("acceptEdits", [], ["--permission-mode", "acceptEdits"]),
        ("default", ["--permission-mode=auto"], []),
        ("plan", ["--permission-mode", "auto"], ["--permission-mode", "plan"]),
        ("bypassPermissions", [], []),
    ],
)
def test_it_goes_on_in_its_last_permission_mode(cut, with_command, last, in_command, added):
    with_command(*STAND_IN, *in_command)
    cut.add("permission-mode", permissionMode="dontAsk").add("permission-mode", permissionMode=last)
    cut.add("attachment", attachment={"permissionMode": "auto"})

    actions.resume(cut.session.pk, "ann")

    assert cut.starts()[0]["arguments"][:-4] == [*in_command, *added]


def test_it_is_refused_while_the_process_is_alive_and_works_once_that_is_gone(cut, with_command):
    with cut.start_process(status="idle") as process:
        try:
            with pytest.raises(Conflict, match="still has this session open"):
                actions.resume(cut.session.pk, "ann")
        finally:
            process.kill()
    actions.resume(cut.session.pk, "ann")
    assert len(cut.starts()) == 1


def test_a_process_that_has_not_announced_itself_yet_is_not_started_twice(cut, monkeypatch):
    monkeypatch.setattr(resuming, "FAILS_WITHIN_SECONDS", 0)
    waits = ["sh", "-c", "until [ -e done ]; do sleep 0.05; done"]
    resuming.start(waits, cut.session, {})
    try:
        with pytest.raises(Conflict, match="is still running"):
            resuming.start(waits, cut.session, {})
    finally:
        (cut.workspace / "done").touch()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["no-such-program"], "no-such-program cannot be run: No such file"),
        (["sh", "-c", "echo Not logged in >&2; exit 3"], "status 3. It said: Not logged in"),
    ],
)
def test_a_command_that_fails_says_why_and_can_be_tried_again(cut, with_command, command, cause):
    with_command(*command)
    for _ in range(2):
        with pytest.raises(Conflict, match=cause):
            actions.resume(cut.session.pk, "ann")


def test_a_folder_that_has_gone_is_named(cut, with_command):
    cut.workspace.rmdir()
    with pytest.raises(Conflict, match=r"folder is not on this machine: .*my app"):
        actions.resume(cut.session.pk, "ann")


def test_subagents_are_restarted_by_one_order_to_their_root(cut, with_command, home, look):
    children = [Transcript(home, parent=cut, agent=name).prompt().refused() for name in "ab"]
    look()
    ids = [child.session.pk for child in children]

    turns = actions.resume_all(dict.fromkeys(ids), "ann")
    with pytest.raises(Conflict, match="resumed already"):
        actions.resume(ids[0], "bob")

    [start], [turn] = cut.starts(), set(turns.values())
    assert (start["arguments"][-1], turn.session) == (cut.id, cut.session)
    assert [child.id in turn.prompt for child in children] == [True, True]
    assert cut.session.attention == []


def test_without_a_command_the_page_offers_one_to_copy(cut, home):
    page = Visitor("operator").get(cut.session)
    words = ["cd", str(cut.workspace), "&&", f"CLAUDE_CONFIG_DIR={home}", "claude", "--resume"]
    assert shlex.split(page.one(id="pending").one("pre").text) == [*words, cut.id]
    assert "Resume" not in page.buttons
    with pytest.raises(Conflict, match=f"claude --resume {cut.id}"):
        actions.resume(cut.session.pk, "ann")


def test_with_a_command_the_page_offers_resume(cut, with_command):
    page = Visitor("operator").get(cut.session)
    assert ("Resume" in page.buttons, page.all(id="command-to-copy")) == (True, [])
