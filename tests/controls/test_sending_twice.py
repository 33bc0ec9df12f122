"""A form or a request that comes twice is carried out once."""

import hashlib
import re

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from dashboard.access import tokens, users
from dashboard.access.roles import Role
from sessions_app import actions, tasks
from sessions_app.models import Session, Worker
from tests.controls.props import hidden_fields
from tests.support.record import MODEL

NEW = {"model": MODEL, "approvals": "ask", "on_interrupt": "ask", "on_subagent_drop": "report"}
KEY = {"Idempotency-Key": "one-press"}


def test_one_new_session_form_starts_one_session_for_each_thing_it_says(operator):
    form = hidden_fields(operator.get("/sessions/new/").one("main")) | NEW
    places = [
        operator.client.post("/sessions/new/", form | {"prompt": prompt}).url
        for prompt in ("Go.", "Go.", "Go elsewhere.")
    ]
    assert (places[0], Session.objects.count()) == (places[1], 2)

    fresh = hidden_fields(operator.get("/sessions/new/").one("main")) | NEW
    operator.client.post("/sessions/new/", fresh | {"prompt": "Go."})
    assert Session.objects.count() == 3


@pytest.mark.parametrize("more", [{}, {"as_note": ""}], ids=["prompt", "note"])
def test_a_follow_up_sent_twice_is_stored_once(record, operator, more):
    session = record.start()
    for _ in range(2):
        answer = operator.client.post(
            f"/sessions/{session.pk}/send/", {"prompt": "More.", **more}, headers=KEY
        )
        assert answer.status_code == 302
    assert session.turns.count() + session.notes.count() == 2


def test_a_refused_form_can_be_sent_again(record, operator, configure, settings):
    path, data = f"/sessions/{record.start().pk}/send/", {"prompt": "Go.", "model": "new/model"}
    assert operator.client.post(path, data, headers=KEY).status_code == 422
    configure(providers={"new": settings.TURNWATCH.providers["test"]})
    assert operator.client.post(path, data, headers=KEY).status_code == 302


@pytest.mark.parametrize(("route", "field"), [("turns", "prompt"), ("notes", "text")])
def test_the_api_takes_an_idempotency_key_for_prompts_and_notes(record, api, route, field):
    path = f"/sessions/{record.start().pk}/{route}"
    first, again = (api.post(path, {field: "More."}, **KEY) for _ in range(2))
    assert (again.status_code, again.json()) == (201, first.json())
    assert api.post(path, {field: "Less."}, **KEY).status_code == 409


def test_the_demo_starts_once_and_says_when_it_cannot(record, operator, monkeypatch):
    sent = []
    monkeypatch.setattr(tasks, "send", lambda *task: sent.append(task))
    monkeypatch.setattr("sessions_app.health.check", lambda: {"redis": True})
    for _ in range(2):
        operator.client.post("/demo/", headers=KEY)
    assert len(sent) == 1

    monkeypatch.setattr("sessions_app.health.check", lambda: {"redis": False})
    assert "Redis is away" in operator.press("/demo/", 409).text
    Worker.objects.all().delete()
    assert "No worker is running" in operator.press("/demo/", 409).text
    assert len(sent) == 1


def test_the_demo_command_says_when_nothing_can_play_it(record, monkeypatch, capsys):
    sent = []
    monkeypatch.setattr(tasks, "send", lambda *task: sent.append(task))
    monkeypatch.setattr("sessions_app.management.commands.demo.WORKER_WAIT_SECONDS", 0)
    monkeypatch.setattr("sessions_app.health.check", lambda: {"redis": True})
    call_command("demo")
    assert (len(sent), capsys.readouterr().err) == (1, "")

    Worker.objects.all().delete()
    call_command("demo")
    assert (len(sent), capsys.readouterr().err[:21]) == (2, "No worker is running.")

    monkeypatch.setattr("sessions_app.health.check", lambda: {"redis": False})
    with pytest.raises(CommandError, match="the demo was not started"):
        call_command("demo")
    assert len(sent) == 2


def test_a_new_token_is_shown_once_after_a_redirect(operator):
    client = operator.client
    form = hidden_fields(operator.get("/account/").one("form", action="/account/tokens/"))

    assert [client.post("/account/tokens/", form).status_code for _ in range(2)] == [302, 302]

    secret = re.search(r"tw_\w{48}", client.get("/account/").text)[0]
    assert tokens.from_header(f"Bearer {secret}") == tokens.usable().get()
    assert secret not in client.get("/account/").text


@pytest.mark.parametrize("path", ["/account/tokens/", "/account/password/"])
def test_going_back_to_a_forms_address_shows_the_account(operator, path):
    assert operator.client.get(path).url == "/account/"


def test_revoking_a_token_twice_says_that_it_is_revoked(operator):
    tokens.create(operator.user, "")
    path = f"/account/tokens/{tokens.usable().get().pk}/revoke/"
    for _ in range(2):
        assert "is revoked" in operator.client.post(path, follow=True).text


def test_enabling_a_person_does_not_revive_their_old_logins(operator):
    other = Client()
    backend = "django.contrib.auth.backends.ModelBackend"
    other.force_login(users.add("kim", Role.VIEWER, ""), backend=backend)

    users.set_active(operator.user, False, "admin")
    users.set_active(operator.user, True, "admin")
    users.set_active(users.find("kim"), True, "admin")

    assert [client.get("/").status_code for client in (operator.client, other)] == [302, 200]


def test_a_key_that_version_1_0_stored_for_a_call_from_python_still_matches(record):
    first = actions.create_session(model=MODEL, actor="ada", idempotency_key="k")
    as_released = hashlib.sha256(ascii((MODEL, None, "", "", "", [])).encode()).hexdigest()
    Session.objects.update(request_digest=as_released)
    assert actions.create_session(model=MODEL, actor="ada", idempotency_key="k") == first
