from sessions_app.models import Session
from sessions_app.prepared import prepared


def test_the_released_decorator_still_gives_fresh_rows(record):
    titles = prepared(lambda ids: Session.objects.filter(pk__in=ids).values_list("title"))
    session = record.start(title="Old")
    assert (titles([session.pk]), titles([])) == ([("Old",)], [])
    Session.objects.update(title="New")
    assert titles([session.pk]) == [("New",)]
