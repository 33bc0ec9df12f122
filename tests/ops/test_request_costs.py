"""What a request or an open stream costs beside its own work."""

import asyncio
import os
from unittest.mock import Mock
from uuid import uuid4

import pytest
from asgiref.sync import SyncToAsync
from channels.testing import HttpCommunicator
from django.core.asgi import get_asgi_application
from django.core.signals import request_started
from django.db import connection
from django.db.backends.signals import connection_created

from dashboard.api import stream
from dashboard.serving import threads
from tests.support.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def ask():
    """Makes that many requests, one after the other, each of which reads the database."""
    application = threads.with_kept_threads(get_asgi_application())
    headers = [(b"host", b"localhost"), (b"authorization", b"Bearer tw_unknown")]

    async def requests(count):
        for _ in range(count):
            client = HttpCommunicator(application, "GET", "/api/v1/sessions", headers=headers)
            assert (await client.get_response(PATIENCE_SECONDS))["status"] == 401
            await client.wait(PATIENCE_SECONDS)

    yield lambda count: asyncio.run(requests(count))
    request_started.disconnect(threads._let_go_of_a_moved_file)


def test_a_request_visits_its_thread_a_few_times(ask, monkeypatch):
    visits, visit = [], SyncToAsync.__call__

    async def counted(self, *arguments, **options):
        visits.append(self.func)
        return await visit(self, *arguments, **options)

    monkeypatch.setattr(SyncToAsync, "__call__", counted)
    ask(1)

    assert 0 < len(visits) <= 8


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL has a pool")
def test_requests_share_a_connection_until_the_file_is_another(ask, monkeypatch):
    opened = Mock()
    connection_created.connect(opened, weak=False, dispatch_uid="counting")
    try:
        ask(3)
        assert opened.call_count == 1
        monkeypatch.setattr(threads, "Path", lambda _: Mock(stat=lambda: os.stat_result([0] * 10)))
        ask(3)
        assert opened.call_count == 2
    finally:
        connection_created.disconnect(dispatch_uid="counting")


def test_streams_with_one_token_are_checked_together(monkeypatch):
    monkeypatch.setattr(stream, "RECHECK_SECONDS", 0.01)
    answers = {token: Mock(side_effect=[True, False] + [False] * 1000) for token in "ab"}
    checks = [Mock(wraps=answers[token]) for token in "aaab"]

    async def until_all_are_shut_out():
        readers = map(stream.Reader, [uuid4()] * 4, [0] * 4, checks, "aaab")
        async with asyncio.timeout(PATIENCE_SECONDS):
            await asyncio.gather(*map(stream._until_shut_out, readers))

    asyncio.run(until_all_are_shut_out())

    assert [check.called for check in checks] == [True, False, False, True]
