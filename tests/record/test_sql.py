"""Plain SQL reads and writes what the ORM does, on both databases."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from sessions_app import actions, lifecycle, sql
from sessions_app.ids import new_id
from sessions_app.models import Attempt, Capture, Event, Part, Session, Turn, Worker
from sessions_app.values import Exchange
from tests.support.record import call, text


def typed(row):
    return {name: (value, type(value)) for name, value in vars(row).items() if name != "_state"}


@pytest.fixture
def session(record):
    session = record.start("100% of '%s'")
    exchange = Exchange(request_headers={"a": "b"}, response_head=b"\0")
    record.reply(session, text("On it."), call("read", path="a"), exchange=exchange)
    return session


@pytest.mark.parametrize("model", [Session, Turn, Attempt, Part, Event, Capture])
def test_a_row_is_read_with_the_values_and_types_that_the_orm_gives(session, model):
    by_orm = model.objects.order_by("pk").last()
    assert typed(sql.get(model, by_orm.pk)) == typed(by_orm)


def test_the_lifecycle_takes_ids_as_text(record):
    session = record.start()
    queued = actions.submit_prompt(str(session.pk), "And then.", "admin")
    lease = lifecycle.claim(str(record.turn(session).pk), str(record.worker.pk))
    assert lifecycle.renew(str(record.worker.pk), [lease], draining=True) == {lease.turn_id}
    assert Worker.objects.get().draining
    assert actions.stop(str(session.pk), "admin")
    assert Turn.objects.get(pk=queued.pk).state == "cancelled"


def test_a_missing_row_is_the_models_own_error(db):
    with pytest.raises(Turn.DoesNotExist):
        sql.get(Turn, new_id())


def test_what_is_written_is_found_by_the_orm(session):
    at, seq = timezone.now().replace(microsecond=0), session.events.count() + 1
    sql.insert([Event(session=session, seq=seq, type="%s", data={"a": None}, created_at=at)])
    assert Event.objects.get(created_at=at, data={"a": None}).type == "%s"
    assert sql.values(Event, ("seq",), "WHERE created_at = %s", at) == [[seq]]

    sql.update(
        Session, [session.pk], last_seq=seq, briefing=None, after_id=session.pk, reviewed_at=at
    )
    assert Session.objects.get(briefing__isnull=True, after=session, reviewed_at=at) == session


def test_saving_takes_a_related_row_or_an_expression(session):
    session.after, session.check_retries = session, 5
    sql.save(session, ["after", "check_retries"])
    session.check_retries = F("check_retries") + 1
    sql.save(session, ["check_retries"])
    assert Session.objects.get(after=session).check_retries == 6


def test_the_databases_clock_is_an_aware_time(db):
    assert abs(sql.now() - timezone.now()) < timedelta(minutes=1)
