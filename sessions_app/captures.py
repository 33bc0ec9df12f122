"""Stores and reads what crossed the wire.

Each request repeats the history before it. Bodies are therefore cut into blocks whose digests
chain, and a session stores each block once: storage grows with its length, not with the square.
"""

import hashlib
import zlib

from sessions_app.models import Attempt, Capture, RequestBlock
from sessions_app.text import storable, storable_json
from sessions_app.values import Exchange

BLOCK_BYTES = 8 * 1024
MAX_REQUEST_BYTES = 8 * 1024 * 1024


def store(attempt: Attempt, exchange: Exchange) -> None:
    """It replaces an earlier capture of the same attempt."""
    capture = Capture(
        attempt=attempt,
        transport=exchange.transport,
        url=storable(exchange.url),
        request_headers=storable_json(exchange.request_headers),
        request_bytes=len(exchange.request_body),
        last_block=_store_blocks(attempt, exchange.request_body[:MAX_REQUEST_BYTES]),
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
    Capture.objects.bulk_create(
        [capture], update_conflicts=True, unique_fields=["attempt"], update_fields=fields
    )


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


def _store_blocks(attempt: Attempt, body: bytes) -> str:
    chain: dict[str, tuple[str, bytes]] = {}
    digest = ""
    for start in range(0, len(body), BLOCK_BYTES):
        previous, data = digest, body[start : start + BLOCK_BYTES]
        digest = hashlib.blake2b(previous.encode() + data, digest_size=16).hexdigest()
        chain[digest] = (previous, data)
    blocks = RequestBlock.objects.filter(session_id=attempt.session_id, digest__in=chain)
    known = set(blocks.values_list("digest", flat=True))
    RequestBlock.objects.bulk_create(
        RequestBlock(
            session_id=attempt.session_id, digest=key, previous=previous, data=zlib.compress(data)
        )
        for key, (previous, data) in chain.items()
        if key not in known
    )
    return digest


def _load_blocks(attempt: Attempt, digest: str) -> bytes:
    blocks = RequestBlock.objects.filter(session_id=attempt.session_id)
    previous = dict(blocks.values_list("digest", "previous"))
    chain = []
    while digest:
        chain.append(digest)
        digest = previous[digest]
    data = dict(blocks.filter(digest__in=chain).values_list("digest", "data"))
    return b"".join(zlib.decompress(data[key]) for key in reversed(chain))
