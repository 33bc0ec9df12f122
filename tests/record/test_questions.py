import pytest

from sessions_app import actions
from sessions_app.lifecycle.questions import MAX_ANSWER_CHARACTERS
from sessions_app.refusals import Conflict
from tests.api.caller import Caller, refusal
from tests.pages.visitor import Visitor
from tests.support.record import call, task, text
from workers import planning


def ask(question="Sphinx or MkDocs?", options=("Sphinx", "MkDocs")):
    return call("ask", question=question, options=list(options))


def asking(record, question=None):
    session = record.start("Write the guide", questions=True, approvals="ask")
    record.reply(session, question or ask())
    return session, record.calls(session)[0]


def next_request(record, session):
    step = record.advance(session)
    return planning.plan(step.session, step.turn).request


@pytest.mark.parametrize("questions", [True, False])
def test_the_tool_is_offered_only_where_it_was_asked_for(record, questions):
    request = next_request(record, record.start(questions=questions))
    assert ("ask" in [tool.name for tool in request.tools]) == questions


def test_the_turn_holds_no_worker_and_the_model_gets_the_answer_once(record):
    session, question = asking(record)
    turn = record.turn(session)
    assert (turn.waiting_for, turn.lease_expires_at, turn.wake_at) == ("question", None, None)
    assert record.fresh(session).attention == ["question"]

    api, path = Caller.with_role("operator"), f"/tool-calls/{question.pk}/answer"
    assert Caller.with_role("viewer").post(path, {"text": "Sphinx"}).status_code == 403
    assert refusal(api.post(path, {"text": " "})) == (422, "The answer is blank.")
    assert api.post(path, {"text": "x" * (MAX_ANSWER_CHARACTERS + 1)}).status_code == 413
    assert api.post(f"/tool-calls/{question.pk}/approve").status_code == 409
    answered = api.post(path, {"text": "Neither:\nplain files"}).json()
    assert api.post(path, {"text": "Sphinx"}).status_code == 409

    assert (answered["state"], answered["answered_by"]) == ("completed", "the-operator")
    assert record.fresh(session).attention == []
    assert next_request(record, session).messages[-1].parts[0].result == "Neither:\nplain files"


def test_the_calls_of_one_reply_keep_their_order(record):
    session = record.start(questions=True)
    record.reply(session, ask("First?"), call("shell", command="make"), ask("Second?"))
    first, _, second = record.calls(session)
    with pytest.raises(Conflict):
        actions.answer(second.pk, "admin", "Yes")
    actions.answer(first.pk, "admin", "Yes")
    record.run_tool(session)
    assert [c.state for c in record.calls(session)] == ["completed", "completed", "awaiting_answer"]


def test_a_subagents_question_flags_its_ancestors_and_stop_withdraws_it(record):
    root = record.start(questions=True)
    record.reply(root, task("Docs"))
    [child] = record.children(root)
    record.reply(child, ask())
    assert record.fresh(root).attention == ["question"]

    record.stop(root)

    [question] = record.calls(child)
    assert (question.state, question.reason) == ("not_run", "cancelled")
    assert record.fresh(root).attention == []
    with pytest.raises(Conflict):
        actions.answer(question.pk, "admin", "Sphinx")


def test_the_overview_and_the_page_show_it_as_text_and_take_the_answer(record):
    marked_up = "<b>Which</b> one?"
    session, question = asking(record, ask(marked_up, ['"><i>A', "B"]))
    operator, viewer = Visitor("operator"), Visitor("viewer")
    for place, id in (("/", f"need-{session.pk}"), (session, f"part-{question.pk}")):
        shown, read_only = (who.get(place).one(id=id) for who in (operator, viewer))
        assert marked_up in shown.text
        assert marked_up in read_only.text
        assert {'"><i>A', "B", "Answer"} <= set(shown.buttons)
        assert read_only.buttons == []

    viewer.press(f"/tool-calls/{question.pk}/answer/", 403, text="B")
    operator.press(f"/tool-calls/{question.pk}/answer/", text="B")
    record.reply(session, text("B it is."))

    card = viewer.get(session).one(id=f"part-{question.pk}").text
    assert "operator answered: B" in card
    assert "Approved" not in card
