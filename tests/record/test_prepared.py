import pytest

from sessions_app.models import Session, Turn
from sessions_app.prepared import prepared


def turns_of(session_ids, turn_id, since):
    turns = Turn.objects.filter(session__in=session_ids, position__gte=since).order_by("pk")
    return turns.select_related("session") if turn_id is None else turns.filter(pk=turn_id)


def test_a_prepared_query_answers_as_its_queryset_does_for_any_arguments(record):
    ids = [record.start().pk for _ in range(3)]
    turn_id = Turn.objects.get(session=ids[0]).pk
    query = prepared(turns_of)
    cases = [
        (some, turn, since)
        for some in (ids, ids[:1], ids[1:2], [])
        for turn in (None, turn_id, str(turn_id))
        for since in (0, 99)
    ]
    assert [query(*case) for case in cases] == [list(turns_of(*case)) for case in cases]
    assert len(query(ids, None, 0)) == 3


def test_it_is_built_once_and_reads_afresh_each_time(record, django_assert_num_queries):
    built = []

    @prepared
    def title_of(pk):
        built.append(pk)
        return Session.objects.filter(pk=pk).values_list("title", flat=True)

    session = record.start(title="Old")
    assert title_of(session.pk) == ["Old"]
    Session.objects.update(title="New")
    with django_assert_num_queries(1):
        assert title_of(session.pk) == ["New"]
    assert len(built) == 1


def test_related_rows_come_in_the_same_query(record, django_assert_num_queries):
    session = record.start(title="Mine")
    with django_assert_num_queries(1):
        assert prepared(turns_of)([session.pk], None, 0)[0].session.title == "Mine"


def test_arguments_by_name_are_refused():
    with pytest.raises(AssertionError, match="by position"):
        prepared(turns_of)([], None, since=0)
