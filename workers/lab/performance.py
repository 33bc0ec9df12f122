"""Turns a scripted reply into one protocol's events, with its gates and faults in their places."""

import time
from collections.abc import Iterator

from sessions_app.values import Usage
from workers.lab.dialects.base import Block, Encoder, Event
from workers.lab.script import (
    Call,
    Content,
    Mark,
    Point,
    Reasoning,
    Refusal,
    ScriptedReply,
    Stamps,
    Text,
)
from workers.lab.seen import BYTES_PER_TOKEN


class Headers:
    """The response's headers go out here."""


class Beat:
    """A chunk is made next. Pacing waits here, so that a stamp tells when its chunk was sent."""


Cue = Event | Mark | type[Headers] | type[Beat]
_MIDDLES: dict[type[Content], Point] = {
    Reasoning: "in_reasoning",
    Text: "in_text",
    Refusal: "in_text",
    Call: "in_tool_input",
}


def perform(reply: ScriptedReply, encoder: Encoder) -> Iterator[Cue]:
    waiting = [part for part in reply.parts if isinstance(part, Mark) and part.at]

    def reach(point: Point | None) -> list[Mark]:
        due: list[Mark] = [mark for mark in waiting if mark.at == point]
        waiting[:] = [mark for mark in waiting if mark.at != point]
        return due

    yield from reach("before_headers")
    yield Headers
    yield from reach("after_headers")
    yield from () if reply.bare else encoder.start(usage_of(reply, encoder))
    yield from reach("before_output")

    block: Block | None = None
    for part in reply.parts:
        if isinstance(part, Mark):
            yield from () if part.at else (part,)
            continue
        part = encoder.as_asked(part)
        if block is None or type(block.part) is not type(part):
            yield from encoder.close(block) if block else ()
            block = encoder.begin(part)
            yield from encoder.open(block)
        size = part.count if isinstance(part, Stamps) else len(part.chunks)
        chunks = _chunks(part)
        yield from _deltas(encoder, block, chunks, half := (size + 1) // 2)
        yield from reach(_MIDDLES.get(type(part)))
        yield from _deltas(encoder, block, chunks, size - half)
        if isinstance(part, Call):
            yield from encoder.close(block)
            block = None
            yield from reach("after_call")
    yield from encoder.close(block) if block else ()

    yield from reach("before_terminal")
    yield from () if reply.bare else encoder.finish(usage_of(reply, encoder))
    yield from reach("after_terminal")
    yield from () if reply.bare else encoder.farewell()


def _chunks(part: Content) -> Iterator[str]:
    if isinstance(part, Stamps):
        return (f"{number}:{time.monotonic_ns() // 1000} " for number in range(part.count))
    return iter(part.chunks)


def _deltas(encoder: Encoder, block: Block, chunks: Iterator[str], count: int) -> Iterator[Cue]:
    for _ in range(count):
        yield Beat
        chunk = next(chunks)
        block.chunks.append(chunk)
        yield from encoder.delta(block, chunk)


def usage_of(reply: ScriptedReply, encoder: Encoder) -> Usage | None:
    if not isinstance(reply.usage, str):
        return reply.usage
    output = sum(len(block.text) // BYTES_PER_TOKEN + 1 for block in encoder.blocks)
    return Usage(input=encoder.seen.tokens, output=output)
