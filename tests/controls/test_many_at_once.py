"""Stop and Restart on a set of sessions are one decision, wherever they are asked for."""

from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sessions_app import actions, timeline
from sessions_app.models import Session
from tests.api.caller import refusal
from tests.controls.props import cut_session, family, hidden_fields, in_the_admin, out_of_budget
from tests.support.record import task, text


def named(*sessions):
    return [{"id": str(session.pk)} for session in sessions]


@pytest.mark.parametrize("through", ["admin", "api"])
def test_parents_stopped_with_their_children_never_wake(record, api, admin_client, through):
    trees = [family(record, 2), family(record)]
    everyone = [session for tree in trees for session in reversed(tree)]

    if through == "admin":
        assert "Stopped 5 sessions." in in_the_admin(admin_client, "stop", *everyone)
    else:
        results = api.post("/sessions/cancel", {"sessions": named(*everyone)}).json()["results"]
        assert [(r["id"], r["done"]) for r in results] == [(str(s.pk), True) for s in everyone]

    assert set(Session.objects.values_list("state", "needs_person")) == {("cancelled", False)}
    assert not any(root.events.filter(type="turn.queued").exists() for root, *_ in trees)


def test_a_parent_restarted_with_its_children_waits_and_answers_once(record, operator):
    root, first, second = out_of_budget(record)
    preview = operator.get("/sessions/resume/", session=[root.pk, first.pk, second.pk])

    operator.press("/sessions/resume/", **hidden_fields(preview), budget_usd="5")

    record.reply(first, text("First."))
    assert record.turn(root).waiting_for == "subagent"
    record.reply(second, text("Second."))
    asking = record.stream(root, text("Both."))
    asking.end()
    assert all(word in asking.plan.request.messages[-1].text for word in ("First.", "Second."))
    assert [turn.trigger for turn in timeline.read(root).turns] == ["prompt", "resume"]
    assert "waits for 2 restarted subagents" in preview.text
    assert "as a new turn" not in preview.text


@pytest.mark.parametrize(("policy", "state"), [("report", "queued"), ("wait", "waiting")])
def test_a_child_that_drops_again_is_met_by_its_parents_policy(record, api, policy, state):
    root, first, second = out_of_budget(record)
    actions.update_session(root.pk, "ada", on_subagent_drop=policy)
    api.post("/sessions/resume", {"sessions": named(root, first, second), "budget_usd": 5})

    record.reply(first, text("First."))
    record.drop(second, text("Sec"))

    assert record.turn(root).state == state
    actions.dismiss(second.pk, "ada")
    assert record.turn(root).state == "queued"


def test_a_parent_stopped_while_it_waits_keeps_the_results_so_far(record, api):
    root, first, second = out_of_budget(record)
    api.post("/sessions/resume", {"sessions": named(root, first, second), "budget_usd": 5})
    record.reply(first, text("First."))

    record.stop(root)
    actions.resume(root.pk, "ada")

    assert "First." in record.stream(root).plan.request.messages[-1].text


def test_a_resume_that_the_budget_would_end_at_once_is_refused(record, api, admin_client):
    root, *_ = out_of_budget(record)

    page = in_the_admin(admin_client, "resume", root)

    assert ("Resumed" in page, "budget of $0.001 is spent" in page) == (False, True)
    assert api.post(f"/sessions/{root.pk}/resume", {"budget_usd": 0.002}).status_code == 409
    assert (root.turns.count(), record.fresh(root).budget_usd) == (1, 0.001)
    assert api.post(f"/sessions/{root.pk}/resume", {"budget_usd": 5}).status_code == 201


def test_a_script_may_still_resume_first_and_raise_the_budget_afterwards(record, api):
    root, *_ = out_of_budget(record)
    assert api.post(f"/sessions/{root.pk}/resume").status_code == 201
    assert record.fresh(root).budget_usd == 0.001


def test_an_old_admin_page_does_not_resume_a_later_turn(record, admin_client):
    session = cut_session(record)
    shown = record.turn(session).pk
    assert str(shown) in admin_client.get(f"/admin/sessions_app/session/{session.pk}/change/").text
    actions.resume(session.pk, "ada")
    record.drop(session, text("Hm again"))

    assert "nothing to resume" in in_the_admin(admin_client, "resume", session, turn=shown)


def test_the_api_previews_a_set_and_says_what_happened_to_each(record, api):
    cut, stale, finished = cut_session(record), cut_session(record), record.start()
    record.reply(finished, text("Done."))
    asked = [*named(cut, stale, finished), {"id": str(uuid4())}]
    previews = api.get("/sessions/resume", ids=",".join(one["id"] for one in asked)).json()
    assert [one["id"] for one in previews] == [str(cut.pk), str(stale.pk)]
    actions.resume(stale.pk, "ada")
    record.drop(stale, text("Hm again"))
    asked[:2] = [{"id": one["id"], "turn_id": one["preview"]["turn_id"]} for one in previews]

    results = api.post("/sessions/resume", {"sessions": asked}).json()["results"]

    assert [(r["done"], r["status"]) for r in results] == [
        (True, 200),
        *[(False, 409)] * 2,
        (False, 404),
    ]


@pytest.mark.parametrize("verb", ["cancel", "resume", "dismiss", "undismiss"])
def test_too_large_a_set_is_refused_whole(record, api, verb):
    session = record.start()
    asked = [*named(session), *({"id": str(uuid4())} for _ in range(200))]
    status, detail = refusal(api.post(f"/sessions/{verb}", {"sessions": asked}))
    assert (status, "200" in detail, record.fresh(session).state) == (422, True, "queued")


def queries_to_stop(record, session):
    with CaptureQueriesContext(connection) as queries:
        record.stop(session)
    return len(queries)


def test_stop_costs_a_few_queries_for_each_open_subagent_and_none_for_a_finished_one(record):
    few, many = (queries_to_stop(record, family(record, count)[0]) for count in (2, 12))
    assert many - few <= 3 * 10

    root, *finished = family(record, 8)
    for child in finished:
        record.reply(child, text("Done."))
    record.reply(root, task("One more"), task("And another"))
    assert queries_to_stop(record, root) == few
