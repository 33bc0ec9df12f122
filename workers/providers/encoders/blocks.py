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


def opens_with_thinking(answer: Answer) -> bool:
    return _is_thinking(_sendable(answer)[0])


def _answer(answer: Answer, blocks: Blocks) -> list[Json]:
    """In the order received: a signed block that has moved past a call is rejected."""
    return [_block(part, blocks) for part in _sendable(answer)]


def _block(part: Said | Called, blocks: Blocks) -> Json:
    if isinstance(part, Called):
        return blocks.call(part)
    return blocks.reasoning(part) if _is_thinking(part) else blocks.text(part.text)


def _sendable(answer: Answer) -> list[Said | Called]:
    parts = [part for part in answer.parts if not _is_thinking(part) or _is_signed(part)]
    # A message may not end on thinking.
    while _is_thinking(parts[-1]):
        parts.pop()
    return parts


def _is_thinking(part: Said | Called) -> bool:
    return isinstance(part, Said) and part.type is PartType.REASONING


def _is_signed(part: Said | Called) -> bool:
    return bool(part.replay.get("signature") or part.replay.get("redacted"))
