"""Carries streaming text two ways: at once to open pages, and in checkpoints to the database."""

from collections.abc import Callable
from dataclasses import dataclass, field
from uuid import UUID

from sessions_app.doorbell import Delta
from sessions_app.ids import new_id
from sessions_app.lifecycle import Checkpoint, Lease
from sessions_app.values import PartDraft


@dataclass
class _Stream:
    part_id: UUID
    key: str
    pieces: list[str] = field(default_factory=list)
    length: int = 0
    stored_pieces: int = 0
    stored_length: int = 0


class Recorder:
    """Follows one attempt, as its `Listener`, or one running tool. Lives on the event loop."""

    def __init__(
        self,
        lease: Lease,
        publish: Callable[[Delta], None],
        store_part: Callable[[UUID, PartDraft], None] | None = None,
    ) -> None:
        self._lease = lease
        self._session_key = str(lease.session_id)
        self._store_part = store_part
        self._publish = publish
        self._streams: dict[int, _Stream] = {}
        self._offered: list[tuple[_Stream, int, int]] = []
        self._closed = False
        self._has_news = False

    @property
    def needs_checkpoint(self) -> bool:
        behind = any(stream.length > stream.stored_length for stream in self._streams.values())
        return (self._has_news or behind) and not self._closed

    def follow(self, index: int, part_id: UUID) -> None:
        self._streams[index] = _Stream(part_id, str(part_id))

    def part_id(self, index: int) -> UUID:
        return self._streams[index].part_id if index in self._streams else new_id()

    def part_started(self, part: PartDraft) -> None:
        self.follow(part.index, new_id())
        self._has_news = True
        if self._store_part:
            self._store_part(self.part_id(part.index), part)

    def text_added(self, index: int, text: str) -> None:
        stream = self._streams[index]
        self._publish((self._session_key, stream.key, stream.length, text))
        stream.pieces.append(text)
        stream.length += len(text)

    def progressed(self) -> None:
        self._has_news = True

    def offer_checkpoint(self) -> Checkpoint:
        """The same text is offered again unless `checkpoint_stored` follows."""
        self._has_news = False
        fresh = [
            stream for stream in self._streams.values() if stream.length > stream.stored_length
        ]
        self._offered = [(stream, len(stream.pieces), stream.length) for stream in fresh]
        chunks = [(s.part_id, s.stored_length, "".join(s.pieces[s.stored_pieces :])) for s in fresh]
        return Checkpoint(self._lease, chunks)

    def checkpoint_stored(self) -> None:
        for stream, pieces, length in self._offered:
            stream.stored_pieces, stream.stored_length = pieces, length

    def close(self) -> None:
        """The whole text is about to be stored, and no checkpoint may follow it."""
        self._closed = True

    def everything(self) -> dict[UUID, str]:
        return {stream.part_id: "".join(stream.pieces) for stream in self._streams.values()}
