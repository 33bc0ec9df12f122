import json

import pytest
from msgspec.structs import replace

from sessions_app import actions
from sessions_app.config.schema import Webhook
from sessions_app.models import WebhookMessage
from tests.support.record import call, task, text


@pytest.fixture(autouse=True)
def hooks(record, settings):
    usual = Webhook(url="http://127.0.0.1:1/")
    finished = Webhook(url="http://127.0.0.1:2/", events=["finished"])
    settings.TURNWATCH = replace(settings.TURNWATCH, webhooks=[usual, finished])


def messages(port):
    stored = WebhookMessage.objects.filter(host=f"127.0.0.1:{port}").order_by("pk")
    return [json.loads(message.body) for message in stored]


def test_a_tree_is_told_of_once_after_its_last_prompt_and_its_check(record):
    root = record.start("Fix tokens", check="make test", check_retries=0)
    actions.submit_prompt(root.pk, "And the docs.", "admin")
    record.reply(root, task("Look"))
    record.reply(record.children(root)[0], text("Seen."))
    record.reply(root, text("Fixed."))
    record.run_tool(root)
    record.reply(root, text("Docs <b>done</b>."))
    assert messages(2) == []
    record.run_tool(root, ok=False)
    actions.dismiss(root.pk, "admin")

    [finished] = messages(2)
    assert finished["text"].splitlines() == [
        "“Fix tokens” (admin) completed. The check failed. It cost $0.0180. "
        "It said: “Docs &lt;b&gt;done&lt;/b&gt;.”",
        finished["data"]["url"],
    ]
    facts = [finished["data"][name] for name in ("status", "answer", "check_state", "created_by")]
    assert facts == ["completed", "Docs <b>done</b>.", "failed", "admin"]
    assert [(each["type"], each["data"]["need"]) for each in messages(1)] == [
        ("attention.needed", "check_failed"),
        ("attention.cleared", "check_failed"),
    ]


def test_an_end_short_of_completing_says_so_unless_it_resumes_by_itself(record):
    record.drop(record.start(on_interrupt="resume"), text("Half"))
    record.drop(record.start("Cut"), text("Half"))
    [finished] = messages(2)
    assert finished["text"].startswith("“Cut” (admin) did not complete. The connection")
    assert (finished["data"]["status"], finished["data"]["answer"]) == ("interrupted", None)


def test_a_question_is_quoted_with_the_call_to_answer(record):
    session = record.start("Guide", questions=True)
    record.reply(session, call("ask", question="Sphinx or MkDocs?"))
    [needed] = messages(1)
    assert needed["text"].startswith("“Guide” asks a question: “Sphinx or MkDocs?”\n")
    assert needed["data"]["part_id"] == str(record.calls(session)[0].pk)


def test_a_chat_tool_that_refuses_other_fields_gets_only_the_text(record, settings):
    chat = Webhook(url="http://127.0.0.1:3/", events=["finished"], text_only=True)
    settings.TURNWATCH = replace(settings.TURNWATCH, webhooks=[*settings.TURNWATCH.webhooks, chat])
    record.reply(record.start(), text("Done."))
    [whole] = messages(2)
    assert (messages(3), whole["type"]) == ([{"text": whole["text"]}], "session.finished")
