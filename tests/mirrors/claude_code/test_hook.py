"""`hook install` and `hook remove`, and the approvals that the hook brings."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.test import AsyncClient, Client

from dashboard.access import tokens
from dashboard.hooks import views
from sessions_app import actions
from sessions_app.mirrors.claude_code import approvals
from sessions_app.models.mirror import ApprovalRequest
from sessions_app.refusals import Conflict
from tests.mirrors.made import parts_of, shown
from tests.pages.visitor import Visitor

ROUTE = "/hooks/claude-code"
ASKING = "waiting: completed[awaiting_approval]"
THEIRS = {"hooks": [{"type": "command", "command": "say hello"}]}
SUGGESTED = {"type": "setMode", "mode": "acceptEdits", "destination": "userSettings"}


def hook(action, *arguments):
    call_command("hook", action, *arguments, stdout=(printed := StringIO()))
    return printed.getvalue()


def install(home):
    """Returns the headers that Claude Code would send."""
    hook("install")
    settings = json.loads((home / "settings.json").read_bytes())
    return settings["hooks"]["PermissionRequest"][-1]["hooks"][0]["headers"]


def question(transcript, name="Bash", **input):
    return {
        "hook_event_name": "PermissionRequest",
        "session_id": transcript.session_id,
        "tool_name": name,
        "tool_input": input,
        "permission_suggestions": [SUGGESTED],
    }


def post(headers, body):
    return Client(enforce_csrf_checks=True).post(ROUTE, body, "application/json", headers=headers)


@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b'{"model":"opus",   "hooks": {}}',
        '\ufeff{\r\n\t"env": {"NAME": "Zo\u00eb \\ud83d"}\r\n}'.encode(),
        json.dumps({"hooks": {"PermissionRequest": [THEIRS], "Stop": [THEIRS]}}).encode(),
    ],
    ids=["no file", "empty", "odd spacing", "saved on Windows", "other hooks"],
)
def test_install_keeps_the_rest_and_remove_restores_every_byte(db, home, content):
    path = home / "settings.json"
    if content is not None:
        path.write_bytes(content)
    before = json.loads(content or "{}")
    install(home), install(home)

    after = json.loads(path.read_bytes())
    ours = after["hooks"]["PermissionRequest"].pop()
    assert after == before | {"hooks": {"PermissionRequest": [], **before.get("hooks", {})}}
    assert ours["hooks"][0]["url"].endswith(ROUTE)
    hook("remove")
    assert (path.read_bytes() if path.exists() else None) == content


@pytest.mark.parametrize(
    ("theirs", "named"),
    [
        ({"disableAllHooks": True}, ["disableAllHooks"]),
        ({"allowedHttpHookUrls": ["https://hooks.example.com/*"]}, ["allowedHttpHookUrls"]),
        ({"allowedHttpHookUrls": ["http://127.0.0.1:*"], "disableAllHooks": False}, []),
    ],
)
def test_install_names_a_setting_that_silences_the_hook(db, home, theirs, named):
    (home / "settings.json").write_text(json.dumps(theirs))
    printed = hook("install", "--url", "http://127.0.0.1:8000")
    assert [key for key in theirs if f'"{key}"' in printed] == named


def test_remove_keeps_what_was_changed_meanwhile_and_a_link_stays_one(db, home, tmp_path):
    real, link = tmp_path / "dotfiles.json", home / "settings.json"
    real.write_text('{"model": "opus"}')
    real.chmod(0o640)
    link.symlink_to(real)
    install(home)
    real.write_text(json.dumps(json.loads(real.read_text()) | {"theme": "dark"}))
    hook("remove")
    assert json.loads(real.read_text()) == {"model": "opus", "theme": "dark"}
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"a": 1,}', "not valid JSON: .* line 1"), ("[]", "an object"), ('{"hooks": []}', "a list")],
)
def test_settings_that_cannot_be_read_are_left_alone(db, home, content, cause):
    (home / "settings.json").write_text(content)
    with pytest.raises(CommandError, match=cause):
        hook("install")
    assert (home / "settings.json").read_text() == content


def test_its_token_opens_nothing_else_and_nothing_else_opens_the_hook(transactional_db, home, live):
    old, headers = install(home), install(home)
    admin = Visitor("admin")
    users = {"Authorization": f"Bearer {tokens.create(admin.user, 'test', '')}"}
    body = question(live, command="make")

    assert Client().get("/api/v1/sessions", headers=headers).status_code == 401
    assert [post(each, body).status_code for each in ({}, old, users)] == [401] * 3
    assert admin.client.post(ROUTE, body, "application/json").status_code == 401
    assert post(headers, "[").status_code == 400
    # Nothing is watching, so nobody could answer.
    assert post(headers, body).json() == {}
    hook("remove")
    assert post(headers, body).status_code == 401


@pytest.fixture
def ask(home, start_watching, monkeypatch):
    """Posts a question as the hook does, and gives the future of its answer."""
    monkeypatch.setattr(views, "POLL_SECONDS", 0.02)
    headers = install(home)
    start_watching()
    with ThreadPoolExecutor() as threads:
        yield lambda body: threads.submit(lambda: post(headers, body).json())
        ApprovalRequest.objects.all().delete()


def test_a_person_approves_denies_and_always_approves(live, ask):
    operator, answers = Visitor("operator"), []
    presses = [("approve", {}), ("deny", {"reason": "No."}), ("approve", {"always": "on"})]
    for number, (verb, data) in enumerate(presses):
        live.call("Write", id=f"c{number}", file_path="a.txt", content="a")
        asked = ask(question(live, "Write", file_path=f"{live.workspace}/a.txt", content="a"))
        session = shown(live.id, f"waiting:{' completed[completed]' * number} {ASKING[9:]}")
        assert session.attention == ["approval"]
        operator.press(f"/tool-calls/{parts_of(session, 'tool')[-1].id}/{verb}/", **data)
        answers.append(asked.result()["hookSpecificOutput"]["decision"])
        live.result(id=f"c{number}")

    assert answers == [
        {"behavior": "allow"},
        {"behavior": "deny", "message": "No."},
        {"behavior": "allow", "updatedPermissions": [SUGGESTED | {"destination": "session"}]},
    ]
    assert not ApprovalRequest.objects.all()


def test_a_question_that_fits_no_call_on_the_page_is_left_to_claude_code(live, ask, monkeypatch):
    monkeypatch.setattr(views, "UNSEEN_SECONDS", 0.3)
    live.call(command="make")
    assert ask(question(live, command="make deploy")).result() == {}
    shown(live.id, "running: completed[running]")


def test_when_claude_code_hangs_up_nothing_is_left_to_answer(live, home, start_watching):
    headers = install(home)
    start_watching()
    live.call(command="make")

    async def hang_up():
        body = question(live, command="make")
        asking = asyncio.create_task(
            AsyncClient().post(ROUTE, body, "application/json", headers=headers)
        )
        session = await asyncio.to_thread(shown, live.id, ASKING)
        asking.cancel()
        await asyncio.wait([asking])
        return session

    call = asyncio.run(hang_up()).parts.get()
    shown(live.id, "running: completed[running]")
    with pytest.raises(Conflict, match="not waiting for approval"):
        actions.approve(call.pk, "ann")


def test_a_call_that_asks_only_in_the_terminal_says_so(live, look):
    live.call(command="make").note(status="waiting", waitingFor="permission prompt")
    look()
    page = Visitor("operator").get(live.session)
    assert (live.outline, "Approve" in page.buttons) == (ASKING, False)
    assert "asking in its own terminal" in page.text


def test_a_subagents_question_goes_to_its_own_session(live, follower):
    posed = approvals.pose(approvals.Question(**question(live, command="ls"), agent_id="a1"))
    assert ApprovalRequest.objects.get(pk=posed).external_id == f"{live.id}:a1"
