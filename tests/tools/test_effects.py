from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.db import connection

from sessions_app.models import Part
from tests.support.record import call, task, text


def test_the_migration_gives_stored_calls_the_effects_that_new_ones_get(record):
    session = record.start()
    names = ("read", "glob", "grep", "shell", "write", "edit", "unheard-of")
    record.reply(session, text("So."), *map(call, names), task("Help"))
    effects = Part.objects.order_by("index").values_list("effect", flat=True)
    expected = ["", *["reads"] * 3, *["changes"] * 4, "delegates"]
    assert list(effects.all()) == expected

    Part.objects.update(effect="")
    migration = import_module("sessions_app.migrations.0004_calls_effects_and_outputs")
    migration.fill_effects(apps, SimpleNamespace(connection=connection))
    assert list(effects.all()) == expected
