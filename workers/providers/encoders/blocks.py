"""What Anthropic and Bedrock share: messages that are lists of blocks."""

from collections.abc import Callable
from typing import NamedTuple

from sessions_app.vocabulary import PartType
from workers.providers.history import Answer, History
from workers.providers.request import Called, Said
from workers.providers.wire_json import Json


class Blocks(NamedTuple):
    text: Callable[[str], Json]
    reasoning: Callable[[Said], Json]
    call: Callable[[Called], Json]
    result: Callable[[Called], Json]


def messages(history: History, blocks: Blocks) -> list[Json]:
    built: list[Json] = []
    for turn in history.turns:
        if isinstance(turn, Answer):
            built.append({"role": "assistant", "content": _answer(turn, blocks)})
            continue
        content = [*map(blocks.result, turn.results), *map(blocks.text, turn.texts)]
        built.append({"role": "user", "content": content})
        if turn.notes:
            built.append({"role": "system", "content": [*map(blocks.text, turn.notes)]})
    return built


def cache_points(built: list[Json]) -> list[list[Json]]:
    """The end of this request, and the end of the last one, which may be too far back to find."""
    return [message["content"] for message in built if message["role"] == "user"][-2:]


def _answer(answer: Answer, blocks: Blocks) -> list[Json]:
    said = [part for part in answer.said if part.type is not PartType.REASONING or _signed(part)]
    # A message may not end on thinking, and nothing but calls may follow a call.
    while said and said[-1].type is PartType.REASONING and not answer.calls:
        said.pop()
    content = [
        blocks.reasoning(part) if part.type is PartType.REASONING else blocks.text(part.text)
        for part in said
    ]
    return [*content, *map(blocks.call, answer.calls)]


def _signed(part: Said) -> bool:
    return bool(part.replay.get("signature") or part.replay.get("redacted"))
