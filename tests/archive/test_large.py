"""Exports that are too large to hold in memory, played with small ones and lowered thresholds."""

import asyncio
import io
import json
import tracemalloc
import zlib
from functools import partial
from random import Random

import pytest
from django.test import AsyncRequestFactory
from twisted.internet.testing import StringTransport
from twisted.web.http import HTTPChannel, Request

from dashboard.api import backpressure
from dashboard.imports.pacing import with_paced_downloads
from sessions_app import archive, importing
from sessions_app.archive import batches, downloads, spooling
from sessions_app.importing import files, text
from sessions_app.models import RequestBlock, Session
from sessions_app.refusals import Invalid, TooLarge
from tests.archive.test_damage import ATTEMPT, with_value
from tests.archive.trees import as_read, eventful_tree
from tests.mirrors.made import import_bytes


@pytest.fixture(autouse=True)
def every_export_is_large(monkeypatch):
    monkeypatch.setattr(files, "WHOLE_EXPORT_BYTES", 100)
    monkeypatch.setattr(downloads, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(text, "MAX_BYTES", 100)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def keys_reversed(content):
    def turned(pairs):
        return dict(pairs[:1] + pairs[:0:-1])

    return json.dumps(json.loads(content, object_pairs_hook=turned), indent=2).encode("utf-8-sig")


@pytest.mark.parametrize("save", [bytes, keys_reversed])
def test_it_comes_back_the_same_though_it_is_over_the_limit_for_other_files(record, save):
    root = eventful_tree(record)
    before, content = as_read(root), save(archive.export(root.pk))
    batches.erase([root.pk])
    assert len(importing.import_stream(Pipe(content), "pipe", "importer")) == 3
    assert as_read(root) == before


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("version", 2, "has version 2"),
        (f"{ATTEMPT}.parts.1.index", -1, "$.sessions[0].turns[0].attempts[0].parts[1].index"),
        ("sessions.1.events.2", 5, "$.sessions[1].events[2]"),
        (f"{ATTEMPT}.capture.last_block", "f" * 32, "last_block"),
        ("sessions.0.turns", {"a": {"attempts": []}}, "$.sessions[0].turns"),
        (f"{ATTEMPT}.carry", json.loads("[" * 200 + "]" * 200), "nests deeper"),
    ],
    ids=["version", "part", "event", "link", "shape", "depth"],
)
def test_damage_is_named_by_its_place(db, path, value, named):
    with pytest.raises(Invalid) as refusal:
        import_bytes(json.dumps(with_value(path, value)).encode())
    assert named in str(refusal.value)
    assert not Session.objects.exists()


def test_a_file_that_is_cut_or_has_an_endless_row_is_refused(record, monkeypatch):
    content = archive.export(record.start().pk)
    with pytest.raises(Invalid, match="Before byte 500: the file is cut short"):
        import_bytes(content[:500])
    monkeypatch.setattr(spooling, "MAX_ROW_BYTES", 100_000)
    with pytest.raises(TooLarge, match="One of its rows"):
        import_bytes(b'{"format": "turnwatch", "title": "' + b"a" * 10**6)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_neither_the_download_nor_the_import_holds_all_of_it(record, tmp_path):
    session, path = record.start(), tmp_path / "export.json"
    data = zlib.compress(Random(0).randbytes(8000))
    RequestBlock.objects.bulk_create(
        RequestBlock(session=session, digest=str(number), data=data) for number in range(4000)
    )

    async def save(response):
        with path.open("wb") as file:
            async for piece in response:
                file.write(piece)

    def download():
        response = archive.download(AsyncRequestFactory().get("/"), [session.pk])
        asyncio.run(save(response))
        assert path.stat().st_size == int(response["Content-Length"])

    assert peak_bytes(download) < path.stat().st_size / 3
    batches.erase([session.pk])
    assert peak_bytes(lambda: importing.import_file(path, "importer")) < path.stat().st_size / 3
    assert RequestBlock.objects.count() == 4000


@pytest.mark.parametrize(("header", "sent"), [(b"Content-Disposition", 2), (b"Content-Type", 6)])
def test_a_download_goes_no_further_than_its_reader(monkeypatch, header, sent):
    monkeypatch.setattr(backpressure, "PATIENCE_SECONDS", 0)
    transport, channel, messages = StringTransport(), HTTPChannel(), []
    channel.makeConnection(transport)

    async def fill_the_buffer(request, message):
        messages.append(message)
        if message.get("body"):
            channel.pauseProducing()

    async def django(scope, receive, send):
        await send({"type": "http.response.start", "headers": [(header, b"")]})
        for _ in range(5):
            await send({"type": "http.response.body", "body": b"piece", "more_body": True})

    send = partial(fill_the_buffer, Request(channel))  # As Daphne binds it.
    asyncio.run(with_paced_downloads(django)({}, None, send))
    assert (len(messages), transport.disconnected) == (sent, sent == 2)
