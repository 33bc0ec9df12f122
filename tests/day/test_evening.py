"""Several tasks at once, Run again, and sessions that follow others."""

import pytest

from dashboard.pages.tasks import MAX_TASKS
from sessions_app import actions, sweeper
from sessions_app.models import Event, Session
from tests.profiles.test_form import NEW, filled
from tests.support.record import MODEL, text


def form_of(operator, **typed):
    return filled(operator.get(NEW).one("main")) | {"model": MODEL, "prompt": "One", **typed}


def in_order():
    return list(Session.objects.order_by("created_at"))


@pytest.mark.parametrize("order", ["together", "chained"])
def test_tasks_that_are_sent_twice_are_queued_once(operator, order):
    form = form_of(operator, task=["Two", " ", "Two"], order=order)
    for _ in range(2):
        operator.submit(NEW, 302, **form)

    one, two, three = in_order()
    assert [each.title for each in (one, two, three)] == ["One", "Two", "Two"]
    follows = [one.pk, two.pk] if order == "chained" else [None, None]
    assert [two.after_id, three.after_id] == follows


def test_too_many_tasks_start_none_and_stay_in_the_form(operator):
    page = operator.submit(NEW, 422, **form_of(operator, task=["<b>Go</b>"] * MAX_TASKS))
    assert "Up to 50 tasks" in page.text
    assert [box.text for box in page.one(id="tasks").all("textarea")] == ["<b>Go</b>"] * MAX_TASKS
    assert in_order() == []


def test_run_again_starts_from_the_repository_and_keeps_every_limit(record, operator, source):
    limits = {"tools": ["read"], "deny": ["git push"], "budget_usd": 2.0}
    first = record.start("Tidy\nup", workspace=str(source), isolation="branch", **limits)
    record.stop(first)
    [link] = (a for a in operator.get(first).all("a") if a.text == "Run again")
    page = operator.get(link.attributes["href"].partition("?")[0], again=first.pk).one("main")
    assert page.one(id="id_prompt").text == "Tidy up"

    operator.submit(link.attributes["href"], 302, **filled(page) | {"prompt": "Tidy"})

    _, again = in_order()
    assert (again.repository, again.isolation) == (str(source), "branch")
    assert {name: getattr(again, name) for name in limits} == limits
    operator.get(NEW, 404, again="nonsense")


def test_the_form_queues_behind_a_session_that_it_names(record, operator):
    first = record.start("Add the column")
    page = operator.get(NEW, after=first.pk).one("main")
    operator.submit(f"{NEW}?after={first.pk}", 302, **filled(page) | {"prompt": "Use it"})
    assert in_order()[1].after_id == first.pk
    assert "After Add the column, which is queued" in operator.get("/").one(id="active").text


def test_a_follower_needs_a_person_only_while_the_first_is_stuck(record, operator, viewer):
    first = record.start("Add the column")
    second = record.start("Use the column", after=str(first.pk))

    def needs():
        sweeper.Rounds().sweep()
        return record.fresh(second).attention

    assert needs() == []
    record.drop(first, text("Half"))
    assert needs() == ["after_unmet"]
    row = operator.get("/").one(id=f"need-{second.pk}")
    assert "After Add the column, which was interrupted" in row.text
    assert row.buttons == ["Start now", "Cancel"]
    assert viewer.get("/").one(id=f"need-{second.pk}").buttons == []
    assert "That one was interrupted" in viewer.get(second).one(id="verdict").text
    told = Event.objects.count()
    assert (needs(), Event.objects.count()) == (["after_unmet"], told)

    actions.resume(first.pk, "admin")
    assert needs() == []
    Session.objects.filter(pk=first.pk).delete()
    assert needs() == ["after_unmet"]
    actions.release(second.pk, "admin")
    assert record.fresh(second).attention == []
