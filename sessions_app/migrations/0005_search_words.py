from collections.abc import Callable, Iterator
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from django.db import migrations, models

# The index must hold the words that today's code looks for, so today's code makes them.
from sessions_app import search, searchable, triggers

BATCH = 500
# Per model: the fields to load, and what gives their words.
SOURCES: dict[str, tuple[list[str], list[Callable[[Any], list[str]]]]] = {
    "Turn": (
        ["model", "prompt", "error_message", "error_quote"],
        [searchable.of_turn, searchable.of_failure],
    ),
    "Note": (["text"], [searchable.of_note]),
    "Part": (
        ["type", "text", "name", "arguments", "output"],
        [searchable.of_part, searchable.of_output],
    ),
}


def entries(apps: Any) -> Iterator[Any]:
    Entry = apps.get_model("sessions_app", "SearchEntry")
    sessions = apps.get_model("sessions_app", "Session").objects
    for session in sessions.only("title", "model", "workspace").iterator(BATCH):
        text = " ".join(searchable.of_session(session))
        yield Entry(session_id=session.pk, is_title=True, text=text)
    for name, (fields, readers) in SOURCES.items():
        rows = apps.get_model("sessions_app", name).objects.order_by("session_id")
        rows = rows.values_list("session_id", *fields, named=True).iterator(100)
        for session_id, own in groupby(rows, attrgetter("session_id")):
            found = (word for row in own for read in readers for word in read(row))
            for text in search.entry_texts(found):
                yield Entry(session_id=session_id, text=text)


def index_again(apps: Any, schema_editor: Any) -> None:
    connection, stored = schema_editor.connection, apps.get_model("sessions_app", "SearchEntry")
    triggers.drop_text_index(connection)
    stored.objects.all().delete()
    pending = entries(apps)
    while batch := list(islice(pending, BATCH)):
        stored.objects.bulk_create(batch)
    if connection.vendor == "postgresql":
        connection.check_constraints()  # It builds no index while deferred checks are pending.
    triggers.install_text_index(connection)


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0004_calls_effects_and_outputs")]

    operations = [
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("needs_person", True)),
                fields=["-updated_at", "own_attention"],
                name="session_latest_needs",
            ),
        ),
        migrations.RunPython(index_again, migrations.RunPython.noop),
    ]
