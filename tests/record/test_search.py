"""A common word is scanned for and a rare one is looked up. Both must find the same sessions."""

import re
from importlib import import_module

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from hypothesis import given, seed, settings, strategies

from sessions_app import actions, search, words
from sessions_app.models import SearchEntry, Session
from tests.support.record import call, text

TITLES = ["Build the app", "Rebuild", "Fix the BUILDER", "app_build", "Schéma 100%", "Other"]


@pytest.mark.parametrize("is_common", [True, False])
@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("build", ["Build the app", "Fix the BUILDER", "app_build"]),
        ("the build", ["Build the app", "Fix the BUILDER"]),
        ("SCHÉ 10", ["Schéma 100%"]),
        ("uild", []),
    ],
)
def test_both_ways_match_the_starts_of_words(record, monkeypatch, is_common, query, found):
    monkeypatch.setattr(search, "_worth_scanning_for", lambda _, sought, __: sought * is_common)
    for title in TITLES:
        record.start(None, title=title)
    assert [s.title for s in search.matching(Session.objects.order_by("pk"), query)] == found


@pytest.mark.parametrize(
    ("query", "scanned", "found"),
    [
        ("always", ["always"], 12),
        ("lately", ["lately"], 6),
        ("once", [], 6),
        ("once lately", [], 0),
        ("always rare", ["always"], 1),
        ("never", [], 0),
    ],
)
def test_a_scan_is_chosen_only_where_it_ends_early(record, monkeypatch, query, scanned, found):
    for name, value in {"_NEWEST_ENTRIES": 16, "_FEW": 2, "_MANY": 5, "_DENSE": 2}.items():
        monkeypatch.setattr(search, name, value)
    for more in ["once rare"] + ["once"] * 5 + ["lately"] * 6:
        search.index(record.start(None).pk, [f"always {more}"])
    sessions = Session.objects.all()

    assert search._worth_scanning_for(sessions, query.split(), wanted=2) == scanned
    assert search.matching(sessions, query, wanted=2).count() == found
    few = sessions.filter(pk=sessions.earliest("pk").pk)
    assert search._worth_scanning_for(few, ["lately"], wanted=2) == ["lately"]


def test_the_migration_indexes_what_is_already_stored(record):
    session = record.start("重构支付模块", title="Café")
    record.reply(session, call("write", path="ledger.py", content="def reconcile(): ..."))
    record.run_tool(session, "Wrote 1 line")
    actions.add_note(session.pk, "Mind the aqueduct.", "ada")
    record.drop(session, text("Halfway"))
    SearchEntry.objects.all().delete()
    search.index(session.pk, ["outdated"])
    [name] = [name for _, name in MigrationLoader(None).disk_migrations if "search_words" in name]
    models_then = MigrationLoader(None).project_state(("sessions_app", name)).apps
    connection.check_constraints()  # PostgreSQL alters no table while its checks are pending.

    migration = import_module(f"sessions_app.migrations.{name}")
    migration.index_again(models_then, connection.schema_editor())

    query = "cafe 支付模块 ledger.py reconcile wrote aqueduct halfway test/model dropped"
    assert list(search.matching(Session.objects.all(), query)) == [session]
    assert not search.matching(Session.objects.all(), "outdated")


@pytest.mark.slow
@seed(7)
@settings(max_examples=200, deadline=None, database=None)
@given(strategies.text(max_size=60))
def test_any_text_finds_itself_and_gives_words_that_need_no_escaping(said):
    stored = words.to_store(said)
    assert all(word and not re.search(r"[\0-/:-@\[-`{-\x7f]", word) for word in stored)
    if "\x1b" not in said:
        assert all(any(s.startswith(word) for s in stored) for word in words.to_find(said))
