"""Closing the parts of an attempt, and finding a turn's open calls."""

from collections import defaultdict
from collections.abc import Mapping
from uuid import UUID

from django.db.models import QuerySet

from sessions_app.lifecycle.change import Change
from sessions_app.models import Chunk, Part, Turn
from sessions_app.prepared import prepared
from sessions_app.vocabulary import NotRun, PartType, ToolState


def open_parts(turn: Turn) -> list[Part]:
    """They all belong to the turn's last attempt."""
    return sorted(_open_in(turn.session_id), key=lambda part: part.index)


@prepared
def _open_in(session_id: UUID) -> QuerySet[Part]:
    return Part.objects.filter(session=session_id, ended_at=None).select_related("attempt")


def _take_checkpointed_text(parts: list[Part]) -> dict[UUID, str]:
    chunks = Chunk.objects.filter(part__in=parts)
    texts: dict[UUID, list[str]] = defaultdict(list)
    for part_id, text in chunks.order_by("part", "offset").values_list("part_id", "text"):
        texts[part_id].append(text)
    if texts:
        chunks.delete()
    return {part.pk: "".join(texts[part.pk]) for part in parts}


def cut_parts(
    change: Change, parts: list[Part], not_run: NotRun, reason: str, latest: Mapping[UUID, str]
) -> None:
    """Settle what was open when the turn was cut, keeping everything that had streamed."""
    streamed = {**_take_checkpointed_text(parts), **latest}
    for part in parts:
        if part.type != PartType.TOOL:
            change.update(part, text=streamed[part.pk], ended_at=change.now)
        elif part.state == ToolState.RUNNING:
            change.move(part, ToolState.INTERRUPTED, reason=reason, output=streamed[part.pk])
        else:
            change.move(part, ToolState.NOT_RUN, reason=not_run)
