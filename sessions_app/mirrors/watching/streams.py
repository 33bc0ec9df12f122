"""The text of one session's open parts, on its way to pages and into chunks."""

from dataclasses import dataclass, field
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from sessions_app.doorbell import doorbell
from sessions_app.models import Chunk, Part, Session, Turn


@dataclass
class _Stream:
    # Unknown until the part has a row.
    part_id: UUID | None = None
    unstored: list[str] = field(default_factory=list)
    stored_length: int = 0
    length: int = 0


class Streams:
    """A text whose beginning was missed is not streamed: it shows once the source has stored it."""

    def __init__(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._session_id = ""

    def begin(self, key: str) -> None:
        self._streams.setdefault(key, _Stream())

    def add(self, key: str, text: str) -> None:
        if stream := self._streams.get(key):
            if stream.part_id:
                doorbell().stream([(self._session_id, str(stream.part_id), stream.length, text)])
            stream.unstored.append(text)
            stream.length += len(text)

    def place(self, session_id: UUID, open_parts: dict[str, UUID], ended: set[str]) -> None:
        """Called after each write, with the parts as they now stand."""
        self._session_id = str(session_id)
        self._streams = {key: each for key, each in self._streams.items() if key not in ended}
        for key, stream in self._streams.items():
            if stream.part_id is None and key in open_parts:
                stream.part_id = open_parts[key]
                so_far = "".join(stream.unstored)
                doorbell().stream([(self._session_id, str(stream.part_id), 0, so_far)])

    def take_chunks(self) -> list[Chunk]:
        chunks = []
        for stream in self._streams.values():
            if stream.part_id and stream.length > stream.stored_length:
                text = "".join(stream.unstored)
                chunks.append(Chunk(part_id=stream.part_id, offset=stream.stored_length, text=text))
                stream.unstored, stream.stored_length = [], stream.length
        return chunks


@transaction.atomic
def store(chunks: list[Chunk]) -> None:
    """Under the trees' locks, so that a part which has just ended gets none."""
    parts = Part.objects.filter(pk__in=[chunk.part_id for chunk in chunks], ended_at=None)
    roots = Session.objects.filter(pk__in=parts.values("session__root")).order_by("pk")
    list(roots.select_for_update(no_key=True).values_list("pk"))
    still_open = set(parts.values_list("pk", flat=True))
    Turn.objects.filter(pk__in=parts.values("attempt__turn")).update(progress_at=timezone.now())
    Chunk.objects.bulk_create([c for c in chunks if c.part_id in still_open], ignore_conflicts=True)
