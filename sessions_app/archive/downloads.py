"""Exports as HTTP responses.

One is written to a temporary file first, so that a slow reader holds no snapshot of the database
and a refusal can still be an error status.
"""

import asyncio
import zipfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO
from uuid import UUID

from django.core.handlers.asgi import ASGIRequest
from django.http import (
    FileResponse,
    HttpRequest,
    HttpResponse,
    HttpResponseBase,
    StreamingHttpResponse,
)

from sessions_app.archive.exporting import file_name, write_export
from sessions_app.refusals import Conflict

IN_MEMORY_BYTES = 1024 * 1024
_PIECE_BYTES = 256 * 1024


def download(request: HttpRequest, session_ids: Sequence[UUID]) -> HttpResponseBase:
    """One session's tree as JSON, or a zip with a file for each."""
    with ExitStack() as cleanup:
        file = cleanup.enter_context(SpooledTemporaryFile(IN_MEMORY_BYTES))
        try:
            name, content_type = _write(session_ids, file)
        except OSError as error:
            raise Conflict(f"The export's temporary file failed: {error.strerror}.") from None
        size = file.tell()
        file.seek(0)
        headers = {
            "Content-Type": content_type,
            "Content-Length": str(size),
            "Content-Disposition": f'attachment; filename="{name}"',
        }
        if size <= IN_MEMORY_BYTES:
            return HttpResponse(file.read(), headers=headers)
        cleanup.pop_all()
    if isinstance(request, ASGIRequest):
        # Here Django would read a `FileResponse` into memory before it sent any.
        return StreamingHttpResponse(_pieces(file), headers=headers)
    return FileResponse(file, as_attachment=True, filename=name, headers=headers)


def _write(session_ids: Sequence[UUID], file: IO[bytes]) -> tuple[str, str]:
    if len(session_ids) == 1:
        write_export(session_ids[0], file)
        return file_name(session_ids[0]), "application/json"
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as members:
        for pk in session_ids:
            with members.open(file_name(pk), "w", force_zip64=True) as member:
                write_export(pk, member)
    return "turnwatch-sessions.zip", "application/zip"


async def _pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
            yield piece
