"""The writer's short cuts store what its long way does."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sessions_app.mirrors import bulk, rows, sources, writer
from sessions_app.mirrors.transcripts.tail import Tail
from sessions_app.models import Event, SearchEntry, Session
from tests.mirrors.claude_code.transcripts import Transcript
from tests.mirrors.codex.runs import rollouts_of, stored

pytestmark = [pytest.mark.usefixtures("audited"), pytest.mark.database]


def caught_up(source, path):
    tail = Tail(sources.registry()[source], path)
    tail.catch_up()
    return tail


def everything():
    events = Event.objects.exclude(type__in=["session.attention", "tool.linked"])
    told = events.exclude(type="session.updated").order_by("session", "seq")
    words = {(e.session_id, word) for e in SearchEntry.objects.all() for word in e.text.split()}
    return stored(), list(told.values_list("session", "type", "turn", "attempt", "data")), words


def test_sessions_stored_in_bulk_are_those_stored_one_by_one():
    paths = [*rollouts_of("subagent-dropped"), *rollouts_of("cut-after-call")]
    for path in paths:
        writer.write(caught_up("codex", path).mirror(None))
    one_by_one = everything()
    Session.objects.all().delete()
    taken = bulk.write_new([caught_up("codex", path).mirror(None) for path in paths])
    assert (len(taken), everything()) == (3, one_by_one)


def test_an_appended_row_costs_the_same_however_long_the_session(tmp_path, monkeypatch):
    digested, digest, costs = [], rows.digest, []
    monkeypatch.setattr(rows, "digest", lambda attempt: digested.append(1) or digest(attempt))
    for steps in (2, 40):
        transcript = Transcript(tmp_path / "claude").prompt()
        for step in range(steps):
            transcript.call(id=str(step), command="true").result(id=str(step))
        tail = caught_up("claude-code", transcript.path)
        writer.write(tail.mirror(None))
        transcript.say()
        tail.catch_up()
        digested.clear()
        with CaptureQueriesContext(connection) as queries:
            writer.write(tail.mirror(None))
        costs.append((len(queries), len(digested)))
        assert Session.objects.get(external_id=transcript.id).attempts.count() == steps + 1
    assert costs[0] == costs[1]


def test_a_session_that_was_deleted_meanwhile_is_written_whole_again():
    tail = caught_up("codex", *rollouts_of("resumed"))
    writer.write(tail.mirror(None))
    before = stored()
    Session.objects.all().delete()
    writer.write(tail.mirror(None))
    assert stored() == before
