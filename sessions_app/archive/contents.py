"""The contents of changed files, which an export carries so that its diffs can be read anywhere."""

import zlib
from collections.abc import Iterator
from typing import Any
from uuid import UUID

import msgspec

from sessions_app import models
from sessions_app.archive import format
from sessions_app.files import git
from sessions_app.files.store import Store
from sessions_app.files.values import CallFiles, FileChange, blob_ids, cause_of
from sessions_app.refusals import Conflict

_BYTES_AT_ONCE = 32 * 1024 * 1024


class Exporter:
    """Gives each content once, with the first session that needs it."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def rows_for(self, session: dict[str, Any]) -> Iterator[dict[str, bytes]]:
        snapshots = session["snapshots"] or {"changes": []}
        needed = blob_ids(msgspec.convert(snapshots["changes"], list[FileChange]))
        calls = models.Part.objects.filter(session=session["id"], files__isnull=False)
        for stored in calls.values_list("files", flat=True).iterator(100):
            files = msgspec.convert(stored, CallFiles)
            needed |= blob_ids([*(files.changes or []), *files.outside])
        needed -= self._given
        self._given |= needed
        store = Store(session["root_id"])
        # Where the snapshots are gone, the rest of the record is still worth having.
        if needed and store.path.is_dir():
            try:
                for _, data in store.blobs(sorted(needed)):
                    yield {"compressed": zlib.compress(data)}
            except git.GitFailed as error:
                raise Conflict(f"The changed files cannot be exported. {error}") from error


def store_contents(export: format.Export) -> None:
    """Git works out each one's id, so a file cannot pass one content off as another."""
    store = Store(export.sessions[0].id)
    try:
        for some in _in_batches(export):
            with store.locked():
                store.add_blobs(some)
    except (git.GitFailed, OSError) as error:
        raise Conflict(f"The export's changed files cannot be stored. {cause_of(error)}") from error


def forget_contents(root_id: UUID) -> None:
    """After an import that failed. A store that has taken snapshots is not the import's."""
    store = Store(root_id)
    if not (store.state().tree or models.Session.objects.filter(pk=root_id).exists()):
        store.remove()


def _in_batches(export: format.Export) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for content in (each for session in export.sessions for each in session.file_contents):
        batch.append(zlib.decompress(content.compressed))
        size += len(batch[-1])
        if size >= _BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
