"""What runs all day, or at every start, asks the database little."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.live import stored
from sessions_app import actions, sweeper
from sessions_app.models import Session, Turn, Worker
from sessions_app.timeline import fleet
from tests.support.record import call, task, text

_FRAMING = ("BEGIN", "COMMIT", "SAVEPOINT", "RELEASE")


def test_a_sweeper_with_only_an_approval_open_makes_three_queries(
    record, django_assert_num_queries
):
    record.reply(record.start(approvals="ask"), call("shell", command="make"))
    rounds = sweeper.Rounds()
    rounds.sweep()

    with django_assert_num_queries(3):
        rounds.sweep()
    assert rounds.found_nothing_open
    record.start()
    rounds.sweep()
    assert not rounds.found_nothing_open


def test_the_trust_line_counts_what_the_querysets_do(record):
    parent = record.start(approvals="ask")
    record.reply(parent, task("Look"))
    record.reply(record.children(parent)[0], call("shell", command="make"))
    record.reply(record.start(), text("Done."))
    for _ in range(2):
        actions.submit_prompt(record.start().pk, "Behind the first.", "admin")
    Worker.objects.create(name="stopped", slots=1, stopped_at=parent.created_at)
    Worker.objects.create(
        name="silent", slots=1, heartbeat_at=parent.created_at.replace(year=2001, day=1)
    )

    trust = fleet.trust()

    querysets = Worker.objects.alive(), Turn.objects.due(), Session.objects.needing_a_person()
    counts = [found.count() for found in querysets]
    assert [trust.workers, trust.queue, trust.needs] == counts == [1, 2, 1]


def test_a_prompt_to_an_idle_session_takes_few_queries(record):
    session = record.start()
    record.reply(session, text("Done."))

    with CaptureQueriesContext(connection) as queries:
        actions.submit_prompt(session.pk, "Again.", "admin")

    assert len([q for q in queries if q["sql"].split()[0] not in _FRAMING]) == 11


def test_the_mark_of_rest_moves_for_an_event_that_commits_after_a_later_one(record):
    session = record.start()
    record.reply(session, text("Done."))
    whole, late = stored.mark_of_rest(), session.events.order_by("pk")[1]
    session.events.filter(pk=late.pk).delete()
    before = stored.mark_of_rest()
    late.save()
    assert before not in (None, whole)
    assert stored.mark_of_rest() == whole
