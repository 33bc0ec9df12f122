import pytest
from django.utils import timezone

from sessions_app.models import Session
from tests.support.record import task, text


def titles(api, **query):
    return [item["title"] for item in api.get("/sessions", **query).json()["items"]]


def test_pages_have_no_gap_or_repeat_when_times_tie_and_sessions_arrive(api, record):
    ids = [str(record.start().pk) for _ in range(5)]
    Session.objects.update(created_at=timezone.now())
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get("/sessions", limit=2, cursor=cursor).json()
        assert all("turns" not in item for item in page["items"])
        seen += [item["id"] for item in page["items"]]
        cursor = page["next"]
        record.start()
    assert seen == sorted(ids, reverse=True)


def test_a_lapsed_lease_is_listed_as_unresponsive_and_not_as_running(api, record):
    record.lease(record.start("Alive"))
    record.lapse(record.start("Silent"))
    record.start("Next")
    listed = [titles(api, status=status) for status in ("running", "unresponsive", "queued")]
    assert listed == [["Alive"], ["Silent"], ["Next"]]


def test_filters_combine_and_empty_ones_are_ignored(api, record):
    parent = record.start("Migrate billing")
    record.reply(parent, task("Survey"))
    record.drop(record.children(parent)[0], text("The ledger is"))
    record.start("Other")
    assert titles(api, attention="true") == ["Survey", "Migrate billing"]
    assert titles(api, attention="false") == ["Other"]
    assert titles(api, attention="true", parent_id="none") == ["Migrate billing"]
    assert titles(api, parent_id=parent.pk) == titles(api, q="ledg") == ["Survey"]
    empty = dict.fromkeys(["status", "attention", "parent_id", "q", "limit", "cursor"], "")
    assert len(titles(api, **empty)) == 3


@pytest.mark.parametrize("rows", [1, 6])
def test_the_list_takes_one_query_besides_the_login_whatever_its_length(
    api, record, django_assert_num_queries, rows
):
    for _ in range(rows):
        record.start()
    titles(api)
    with django_assert_num_queries(1 + 2):
        assert len(titles(api)) == rows
