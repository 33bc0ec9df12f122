"""On SQLite a plan depends on the statistics alone, so an empty record shows a large one's."""

import pytest
from django.db import connection
from django.utils import timezone

from sessions_app.ids import new_id
from sessions_app.lifecycle.recovery import running_turns
from sessions_app.models import Attempt, Part, Turn

ID, NOW = new_id(), timezone.now()
LOOKUPS = [
    (Attempt.objects.filter(turn=ID, state="completed"), "(turn_id=?)"),
    (Part.objects.filter(attempt__turn=ID, attempt__state="completed"), "(turn_id=?)"),
    (Turn.objects.filter(session__root=ID, state="completed"), "(root_id=?)"),
    (Turn.objects.filter(worker=ID, state="running"), "(state=?)"),
    (running_turns().filter(lease_expires_at__lt=NOW), "(state=?)"),
    (Turn.objects.filter(wake_at__lte=NOW, session__source="native"), "turn_due"),
    (Part.objects.filter(session=ID, ended_at=None), "(session_id=? AND ended_at=?)"),
    (Part.objects.filter(session=ID, files_due=True), "part_files_due"),
]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL gathers its own statistics")
@pytest.mark.parametrize(("rows", "index"), LOOKUPS, ids=range(len(LOOKUPS)))
def test_a_lookup_starts_from_its_narrowest_index(db, rows, index):
    assert index in rows.explain().splitlines()[0]
