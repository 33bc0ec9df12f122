from contextlib import closing
from datetime import timedelta

import pytest
import standardwebhooks
from django.db import connection, transaction
from django.utils import timezone
from msgspec.structs import replace

from sessions_app import actions, archive, catalog
from sessions_app.config.schema import Webhook
from sessions_app.models import WebhookMessage
from sessions_app.webhooks import sending
from tests.support.record import call, task, text
from tests.support.waiting import wait_until
from tests.webhooks.receiver import Receiver
from workers.lab import http_error

SECRET = "whsec_" + "c2VjcmV0" * 4


@pytest.fixture
def receiver():
    with closing(Receiver()) as opened:
        yield opened


@pytest.fixture
def hook(record, receiver, settings, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    settings.TURNWATCH = replace(
        settings.TURNWATCH, webhooks=[Webhook(url=receiver.url, secret_env="HOOK_SECRET")]
    )
    return settings.TURNWATCH.webhooks[0]


def send_all(hook):
    """Skips every wait between tries."""
    while WebhookMessage.objects.filter(state="pending").update(next_try_at=timezone.now()):
        assert sending.send_next(hook)


def interrupt_and_dismiss(record):
    session = record.start()
    record.drop(session, text("Half"))
    actions.dismiss(session.pk, "admin")


def test_a_deep_approval_is_told_once_and_cleared_once(record, hook, receiver):
    root = record.start("Fix the flaky test", approvals="ask")
    record.reply(root, task("Bisect"))
    [child] = record.children(root)
    record.reply(child, call("shell", command="git bisect reset"))
    send_all(hook)
    actions.approve(receiver.messages[0]["data"]["part_id"], "admin")
    send_all(hook)
    needed, cleared = receiver.messages
    assert (needed["type"], cleared["type"]) == ("attention.needed", "attention.cleared")
    assert needed["text"].splitlines() == [
        "“Bisect” in “Fix the flaky test” is waiting for approval of shell: git bisect reset",
        f"http://127.0.0.1:8000/sessions/{child.pk}/",
    ]
    assert (cleared["data"]["need"], cleared["data"]["root_id"]) == ("approval", str(root.pk))


def test_what_needs_nobody_sends_nothing(record, hook):
    record.reply(record.start(), text("Done."))
    record.drop(record.start(on_interrupt="resume"), text("Half"))
    record.drop(record.start())
    assert not WebhookMessage.objects.exists()


def test_a_message_is_stored_with_its_change_or_not_at_all(record, hook):
    session = record.start()
    with transaction.atomic():
        record.drop(session, text("Half"))
        assert "secret-path" not in str(WebhookMessage.objects.values().get())
        transaction.set_rollback(True)
    assert not WebhookMessage.objects.exists()


@pytest.mark.parametrize(
    ("secret", "key"), [(SECRET, SECRET), ("not base64!", b"not base64!")], ids=["whsec", "plain"]
)
def test_the_reference_library_verifies_the_signature(
    record, hook, receiver, monkeypatch, secret, key
):
    monkeypatch.setenv("HOOK_SECRET", secret)
    record.drop(record.start("Grüße"), text("Half"))
    send_all(hook)
    assert standardwebhooks.Webhook(key).verify(*receiver.requests[0])["data"]["title"] == "Grüße"


def test_a_title_cannot_link_or_call_a_channel(record, hook, receiver):
    title = "<!channel> @all [here](http://127.0.0.1)"
    record.drop(record.start(title), text("Half"))
    send_all(hook)
    [message] = receiver.messages
    assert [mark for mark in ("<", "@all", "](") if mark in message["text"]] == []
    assert message["data"]["title"] == title


def test_retries_keep_the_id_and_hold_back_later_messages(record, hook, receiver):
    receiver.answers = [(429, {"Retry-After": "600"}), (None, {}), (503, {})]
    interrupt_and_dismiss(record)
    assert [sending.send_next(hook), sending.send_next(hook)] == [True, False]
    due = WebhookMessage.objects.earliest("pk").next_try_at
    assert due > timezone.now() + timedelta(seconds=300)
    send_all(hook)
    types = [message["type"] for message in receiver.messages]
    assert types == ["attention.needed"] * 4 + ["attention.cleared"]
    assert len({headers["webhook-id"] for _, headers in receiver.requests}) == 2


@pytest.mark.parametrize(
    ("status", "age_days", "tries"), [(400, 0, 3), (307, 0, 3), (503, 1, 1)], ids=str
)
def test_retries_end_and_the_next_message_goes(record, hook, receiver, status, age_days, tries):
    receiver.answers = [(status, {"Location": receiver.url})] * tries
    interrupt_and_dismiss(record)
    WebhookMessage.objects.update(created_at=timezone.now() - timedelta(days=age_days))
    send_all(hook)
    ends = WebhookMessage.objects.order_by("pk").values_list("state", "tries", "last_result")
    assert list(ends) == [("failed", tries, f"HTTP {status}"), ("delivered", 1, "HTTP 204")]


@pytest.mark.django_db(transaction=True)
def test_nothing_else_is_sent_while_one_process_is_sending(record, hook, receiver):
    rivals = []
    receiver.on_request = lambda: (rivals.append(sending.send_next(hook)), connection.close())
    interrupt_and_dismiss(record)
    send_all(hook)
    assert (rivals, len(receiver.requests)) == ([False, False], 2)


@pytest.mark.slow
def test_stored_messages_wait_for_real_processes_that_can_sign_them(new_stack, receiver):
    hooks = [{"url": receiver.url, "secret_env": "HOOK_SECRET"}]
    stack = new_stack(webhooks=hooks).start()
    stack.lab.script("Hello", http_error(401))
    session = stack.api.run("Hello")
    stack.api.act(session, "dismiss")
    assert receiver.requests == [], "neither process has the secret"

    stack.env["HOOK_SECRET"] = SECRET
    receiver.answers = [(503, {})]
    stack.add_web(wait=False)
    stack.add_worker(wait=False)
    wait_until(lambda: stack.query("WebhookMessage.objects.filter(state='delivered').count()") == 2)
    messages = [standardwebhooks.Webhook(SECRET).verify(*sent) for sent in receiver.requests]
    assert [(message["type"], message["data"]["need"]) for message in messages] == [
        *[("attention.needed", "failed")] * 2,
        ("attention.cleared", "failed"),
    ]


def test_pruning_a_session_clears_its_need(record, hook, receiver):
    session = record.start()
    record.drop(session, text("Half"))
    archive.prune([session.pk], timezone.now())
    send_all(hook)
    assert [m["type"] for m in receiver.messages] == ["attention.needed", "attention.cleared"]


def test_the_demo_is_labelled_as_simulated(record, hook, receiver):
    session = record.start(model=catalog.DEMO_MODEL)
    record.lose_worker(session)
    send_all(hook)
    assert receiver.messages[0]["text"].startswith("(Simulated)")
