"""Closing the parts of an attempt, and finding a turn's open calls."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from uuid import UUID

from sessions_app import search, sql
from sessions_app.lifecycle.change import Change
from sessions_app.models import Attempt, Chunk, Part, Turn
from sessions_app.text import clip_middle
from sessions_app.tools.context import RESULT_LIMIT
from sessions_app.tools.output import overwritten
from sessions_app.vocabulary import NotRun, PartType, ToolState


def open_parts(turn: Turn, limit: int | None = None) -> list[Part]:
    """In order. They all belong to the turn's last attempt."""
    first = "" if limit is None else f"LIMIT {limit:d}"
    clause = f'WHERE session_id = %s AND ended_at IS NULL ORDER BY "index" {first}'
    return _with_their_attempts(sql.fetch(Part, clause, turn.session_id))


def call_with_id(part_id: UUID) -> Part:
    return _with_their_attempts([sql.get(Part, part_id)])[0]


def drop_chunks(parts: Collection[Part]) -> None:
    """Once their whole text is stored."""
    for batch in sql.batches([part.pk for part in parts]):
        sql.execute(f"DELETE FROM sessions_app_chunk WHERE part_id {sql.one_of(batch)}", *batch)


def _with_their_attempts(parts: list[Part]) -> list[Part]:
    attempts = {pk: sql.get(Attempt, pk) for pk in {part.attempt_id for part in parts}}
    for part in parts:
        part.attempt = attempts[part.attempt_id]
    return parts


def _take_checkpointed_text(parts: list[Part]) -> dict[UUID, str]:
    chunks = Chunk.objects.filter(part__in=parts)
    texts: dict[UUID, list[str]] = defaultdict(list)
    for part_id, text in chunks.order_by("part", "offset").values_list("part_id", "text"):
        texts[part_id].append(text)
    if texts:
        chunks.delete()
    return {part.pk: "".join(texts[part.pk]) for part in parts}


def owed_snapshot(call: Part) -> dict[str, bool]:
    """For a call that ends without one: `files.finishing` takes it once its processes are gone."""
    return {} if call.files is None else {"files_due": True}


def cut_parts(
    change: Change, parts: list[Part], not_run: NotRun, reason: str, latest: Mapping[UUID, str]
) -> None:
    """Settle what was open when the turn was cut, keeping everything that had streamed."""
    streamed = {**_take_checkpointed_text(parts), **latest}
    unstarted = []
    for part in parts:
        if part.type != PartType.TOOL:
            change.update(part, text=streamed[part.pk], ended_at=change.end_of(part))
        elif part.state == ToolState.RUNNING:
            output = clip_middle(overwritten(streamed[part.pk]), RESULT_LIMIT)
            change.move(
                part, ToolState.INTERRUPTED, reason=reason, output=output, **owed_snapshot(part)
            )
        else:
            unstarted.append(part)
    change.move_calls(unstarted, ToolState.NOT_RUN, reason=not_run)
    search.index_parts(part for part in parts if part.type != PartType.TOOL)
    search.index_outputs(parts)
