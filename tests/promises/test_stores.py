"""What a release stored opens whole, and the work that it left open can be finished."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from sessions_app import actions, archive
from sessions_app.models import Session
from tests.archive.trees import exported
from tests.support.client import Api, parts, text_of
from tests.support.record import text
from tests.support.stack import environment_for, turnwatch
from workers.lab import reply

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
# Rebuilt from other rows, or only about the processes of the moment.
DERIVED_TABLES = ("sqlite_", "sessions_app_search", "sessions_app_sweeper")
# A running Turnwatch clears these out by age, and the kept stores only grow older.
EXPIRING_TABLES = ("dashboard_signinlink", "sessions_app_webhookmessage")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def kept(request):
    return lambda name: gzip.decompress((request.param / f"{name}.gz").read_bytes())


def connect(stack):
    url = stack.database_url
    return closing(psycopg.connect(url) if url else sqlite3.connect(stack.folder.database))


def put_in_place(store, stack):
    if stack.postgres:
        name = stack.postgres.create_database()
        stack.postgres.execute(store.decode(), name)
        stack.env["DATABASE_URL"] = stack.database_url = stack.postgres.url(name)
    else:
        stack.folder.database.write_bytes(store)


def rows_in(connection):
    """{table: {primary key: {column: value}}}"""
    listing = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    if isinstance(connection, sqlite3.Connection):
        listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    tables = {}
    for (table,) in connection.execute(listing).fetchall():
        if not table.startswith(DERIVED_TABLES):
            cursor = connection.execute(f"SELECT * FROM {table}")
            columns = [column[0] for column in cursor.description]
            rows = [dict(zip(columns, row, strict=True)) for row in cursor]
            key = "id" if "id" in columns else columns[0]
            tables[table] = {row[key]: row for row in rows}
            assert len(tables[table]) == len(rows)
    return tables


def losses(old, new, place=""):
    """Where `new` lacks or contradicts something of `old`. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = (losses(old[key], new.get(key, "nothing"), f"{place}/{key}") for key in old)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        found = (losses(old[n], new[n], f"{place}/{n}") for n in range(len(old)))
    else:
        return [] if old == new else [f"{place}: {old!r:.200} became {new!r:.200}"]
    return [loss for some in found for loss in some]


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_a_released_store_is_migrated_whole_and_its_work_is_finished(new_stack, kept, database):
    stack = new_stack(database, runner={"lease_seconds": 30})
    facts = json.loads(kept(f"{database}.json"))
    api, sessions = Api(stack.url, facts["token"]), facts["sessions"]
    put_in_place(kept(f"{database}.store"), stack)
    with connect(stack) as connection:
        before = rows_in(connection)

    stack.up("--no-worker")

    with connect(stack) as connection:
        lasting = {table: rows for table, rows in before.items() if table not in EXPIRING_TABLES}
        lost = losses(lasting, rows_in(connection))
    lost += losses(sessions, {name: api.session(old) for name, old in sessions.items()})
    assert not lost, "\n".join(lost)
    for word, name in {"aqueduct": "finished", "viaduct": "approval", "Built": "mirror"}.items():
        assert [found["id"] for found in api.get("/sessions", q=word)["items"]] == [
            sessions[name]["id"]
        ]
    if database == "sqlite":
        [backup] = stack.folder.path.glob("*backup*")
        assert str(backup) in stack.supervisor.log
        with closing(sqlite3.connect(backup)) as connection:
            assert rows_in(connection) == before
    finish_the_open_work(stack, api, sessions)


def finish_the_open_work(stack, api, sessions):
    workspace = stack.workspace()
    stack.query("Session.objects.update(workspace=path)", path=workspace)
    stack.query(
        "Turn.objects.filter(waiting_for='retry').update(wake_at=at)", at="2000-01-01T00:00Z"
    )
    scripts = {
        marker: stack.lab.script(marker, reply(f"{marker.lower()} is over."))
        for marker in ("Approval", "Retry", "Interrupted", "Survey", "Parent")
    }
    stack.add_worker()

    [call] = parts(sessions["approval"], "tool")
    api.post(f"/tool-calls/{call['id']}/approve")
    api.act(sessions["interrupted"], "resume")
    api.act(sessions["child"], "resume")

    for name, turns in {"approval": 2, "retry": 1, "interrupted": 2, "parent": 2}.items():
        ended = api.wait_for(sessions[name], lambda now, n=turns: has_completed(now, n))
        assert text_of(ended).endswith(f"{name} is over.")
        assert ended["attention"] == []
    # The approved command ran, and the one that the child had already run did not run again.
    assert (workspace / "marks").read_text() == "ran\n"
    assert "Mind the viaduct." in "".join(scripts["Approval"].requests[-1].user_texts)
    assert "survey is over." in scripts["Parent"].requests[-1].user_texts[-1]


def has_completed(session, turns):
    return [turn["state"] for turn in session["turns"]][turns - 1 :] == ["completed"]


def test_a_store_that_cannot_be_backed_up_is_not_migrated(kept, tmp_path):
    store = tmp_path / "turnwatch.sqlite3"
    store.write_bytes(kept("sqlite.store"))
    with closing(sqlite3.connect(store)) as connection:
        before = rows_in(connection)
        applied = len(before["django_migrations"])
        (tmp_path / f"turnwatch.backup-{applied:04}.sqlite3").mkdir()

        refusal = turnwatch("prepare", env=environment_for(tmp_path), status=1).stderr

        assert "was not migrated, because it could not be copied" in refusal
        assert rows_in(connection) == before
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("name", ["finished", "interrupted", "parent", "mirror"])
def test_a_released_export_of_settled_work_is_imported_whole(record, kept, name):
    document = json.loads(kept("exports.json"))[name]

    root_id, *_ = archive.restore(json.loads(json.dumps(document)), "importer")

    again = exported(Session.objects.get(pk=root_id))
    for session, old in zip(again["sessions"], document["sessions"], strict=True):
        # An import records itself, and tells the model that it has a new workspace.
        del session["events"][len(old["events"]) :], session["notes"][len(old["notes"]) :]
        del old["workspace"], old["last_seq"]
    lost = losses(document["sessions"], again["sessions"])
    assert not lost, "\n".join(lost)


@pytest.mark.parametrize("name", ["approval", "retry", "parent"])
def test_the_open_work_of_a_released_export_can_be_finished(record, kept, name):
    *_, open_id = archive.restore(json.loads(kept("exports.json"))[name], "importer")
    session = Session.objects.get(pk=open_id)
    assert session.needs_person

    actions.resume(session.pk, "admin", model="test/model")
    record.reply(session, text("Done."))

    assert session.turns.get(trigger="resume").state == "completed"
