import shutil
import sqlite3
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest
import requests
from django.db import DatabaseError, IntegrityError, OperationalError, connection, transaction
from django.utils import timezone
from playwright.sync_api import expect

from sessions_app import health
from sessions_app.models import Sweeper
from tests.support.fixtures import DEFAULT_DATABASE
from tests.support.stack import health as healthz
from tests.support.waiting import wait_until

only_sqlite = pytest.mark.skipif(DEFAULT_DATABASE != "sqlite", reason="about SQLite's file")


@pytest.fixture
def full_disk(monkeypatch):
    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("wb"))  # noqa: SIM115


@pytest.mark.slow
@only_sqlite
def test_a_full_disk_is_named_while_reads_still_work(admin_client, full_disk):
    response = admin_client.get("/healthz")

    assert response.status_code == 503
    assert response.json()["database"] is False
    assert response.json()["cause"] == "The database's disk is full."
    assert "disk is full" in admin_client.get("/").text


@only_sqlite
def test_a_write_that_finds_no_room_is_named(transactional_db):
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA max_page_count = 1")
    with pytest.raises(DatabaseError) as raised:
        Sweeper.objects.create(name="x" * 10_000_000, ran_at=timezone.now())
    connection.close()

    assert health.cause_of(raised.value) == "The database's disk is full."


@pytest.mark.slow
def test_a_database_that_takes_no_writes_is_named(db):
    with transaction.atomic(), connection.cursor() as cursor:
        sqlite = connection.vendor == "sqlite"
        cursor.execute(
            "PRAGMA query_only = ON" if sqlite else "SET LOCAL transaction_read_only = 1"
        )
        try:
            with pytest.raises(DatabaseError) as raised, transaction.atomic():
                Sweeper.objects.create(name="x", ran_at=timezone.now())
            assert health.cause_of(raised.value) == "The database is read-only."
            assert sqlite or health.report().cause == "The database is read-only."
        finally:
            if sqlite:
                cursor.execute("PRAGMA query_only = OFF")
            transaction.set_rollback(True)


def test_a_fault_of_our_own_is_not_blamed_on_the_database(db):
    with pytest.raises(IntegrityError) as raised, transaction.atomic():
        Sweeper.objects.create(name="x", ran_at=None)

    assert health.cause_of(raised.value) == health.cause_of(KeyError()) == ""


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [(KeyError(), 500, "log has the cause"), (OperationalError(), 503, "not answering")],
)
def test_an_error_page_tells_our_fault_from_the_databases(
    admin_client, monkeypatch, error, status, words
):
    monkeypatch.setattr(health, "report", Mock(side_effect=error))
    admin_client.raise_request_exception = False

    page, toast = (admin_client.get("/", headers=sent) for sent in ({}, {"HX-Request": "true"}))

    assert (page.status_code, words in page.text) == (status, True)
    assert (toast.text.startswith('<div id="toast"'), words in toast.text) == (True, True)


@pytest.mark.slow
def test_a_removed_data_folder_is_named_by_healthz_pages_and_up(new_stack, tabs):
    stack = new_stack("sqlite").up("--no-worker")
    page = tabs.open(stack)
    tabs.allow("503|WebSocket")
    moved = shutil.move(stack.folder.path, stack.path / "elsewhere")

    assert "data folder is gone" in healthz(stack.url).get("cause", "")
    assert page.reload().status == 503
    expect(page.locator("main")).to_contain_text("data folder is gone")
    assert str(stack.path) not in requests.get(f"{stack.url}/healthz").text + page.content()
    wait_until(lambda: f"{stack.folder.database} is gone" in stack.supervisor.log)

    shutil.move(moved, stack.folder.path)
    stack.wait_until_healthy()
    assert page.reload().status == 200


@only_sqlite
def test_commits_ask_macos_for_a_real_flush(db, settings):
    with sqlite3.connect(":memory:") as fresh:
        fresh.executescript(settings.DATABASES["default"]["OPTIONS"]["init_command"])
        assert fresh.execute("PRAGMA fullfsync").fetchone() == (1,)
