"""Stores and reads what crossed the wire.

Each request repeats the history before it. Bodies are therefore cut into blocks whose digests
chain, and a session stores each block once: storage grows with its length, not with the square.
"""

import hashlib
import zlib
from collections.abc import Sequence
from uuid import UUID

from sessions_app import sql
from sessions_app.models import Attempt, Capture, RequestBlock
from sessions_app.text import storable, storable_json
from sessions_app.values import Exchange

BLOCK_BYTES = 8 * 1024
MAX_REQUEST_BYTES = 8 * 1024 * 1024


class Digester:
    """Works out the digests of one body after another, from where each leaves the last."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._digests: list[str] = []

    def digests_of(self, body: bytes) -> list[str]:
        shared = 0
        for block in self._blocks:
            if len(block) < BLOCK_BYTES or not body.startswith(block, shared * BLOCK_BYTES):
                break
            shared += 1
        del self._blocks[shared:], self._digests[shared:]
        for start in range(shared * BLOCK_BYTES, min(len(body), MAX_REQUEST_BYTES), BLOCK_BYTES):
            self._blocks.append(body[start : start + BLOCK_BYTES])
            chained = "".join(self._digests[-1:]).encode() + self._blocks[-1]
            self._digests.append(hashlib.blake2b(chained, digest_size=16).hexdigest())
        return self._digests.copy()


def store(attempt: Attempt, exchange: Exchange, digests: Sequence[str] | None = None) -> None:
    """It replaces an earlier capture of the same attempt."""
    if digests is None:
        digests = Digester().digests_of(exchange.request_body)
    _store_blocks(attempt.session_id, exchange.request_body, digests)
    capture = Capture(
        attempt_id=attempt.pk,
        transport=exchange.transport,
        url=storable(exchange.url),
        request_headers=storable_json(exchange.request_headers),
        request_bytes=len(exchange.request_body),
        last_block=digests[-1] if digests else "",
        status=exchange.status,
        response_headers=storable_json(exchange.response_headers),
        request_id=storable(exchange.request_id),
        response_head=zlib.compress(exchange.response_head, 1),
        response_tail=zlib.compress(exchange.response_tail, 1),
        response_bytes=exchange.response_bytes,
        ended_normally=exchange.ended_normally,
        first_byte_seconds=exchange.first_byte_seconds,
    )
    fields = [field.name for field in Capture._meta.concrete_fields if not field.primary_key]
    sql.insert([capture], sql.overwriting("attempt_id", fields))


def load(attempt: Attempt) -> Exchange | None:
    capture = Capture.objects.filter(attempt=attempt).first()
    if capture is None:
        return None
    return Exchange(
        transport=capture.transport,
        url=capture.url,
        request_headers=capture.request_headers,
        request_body=_load_blocks(attempt, capture.last_block),
        status=capture.status,
        response_headers=capture.response_headers,
        request_id=capture.request_id,
        response_head=zlib.decompress(capture.response_head),
        response_tail=zlib.decompress(capture.response_tail),
        response_bytes=capture.response_bytes,
        ended_normally=capture.ended_normally,
        first_byte_seconds=capture.first_byte_seconds,
        first_output_seconds=attempt.first_output_seconds,
        fallbacks=attempt.fallbacks,
    )


def _store_blocks(session_id: UUID, body: bytes, digests: Sequence[str]) -> None:
    new = [
        (
            session_id,
            digests[at],
            digests[at - 1] if at else "",
            zlib.compress(body[at * BLOCK_BYTES : (at + 1) * BLOCK_BYTES]),
        )
        for at in range(_count_stored(session_id, digests), len(digests))
    ]
    sql.insert_values(RequestBlock, ("session_id", "digest", "previous", "data"), new)


def _count_stored(session_id: UUID, digests: Sequence[str]) -> int:
    """A block is stored with all before it, so this looks from the end, ever further back."""
    end, reach = len(digests), 4
    while end:
        start = max(0, end - reach)
        clause = f"WHERE session_id = %s AND digest {sql.one_of(digests[start:end])}"
        if found := sql.values(RequestBlock, ("digest",), clause, session_id, *digests[start:end]):
            return start + len(found)
        end, reach = start, min(4 * reach, sql.IDS_PER_STATEMENT)
    return 0


def _load_blocks(attempt: Attempt, digest: str) -> bytes:
    blocks = RequestBlock.objects.filter(session_id=attempt.session_id)
    previous = dict(blocks.values_list("digest", "previous"))
    chain = []
    while digest:
        chain.append(digest)
        digest = previous[digest]
    data = dict(blocks.filter(digest__in=chain).values_list("digest", "data"))
    return b"".join(zlib.decompress(data[key]) for key in reversed(chain))
