"""Helpers for reading a stream with no network."""

from sessions_app.config.schema import Provider
from sessions_app.vocabulary import PartType
from workers.providers.errors import ProviderError
from workers.providers.reader import Reader

PROTOCOLS = ["anthropic", "bedrock", "gemini", "openai-chat", "openai-responses"]


class Heard:
    """A listener that keeps what it hears."""

    def __init__(self):
        self.parts = []
        self.pieces = []

    def part_started(self, part):
        assert part.index == len(self.parts)
        self.parts.append(part)
        self.pieces.append([])

    def text_added(self, index, text):
        self.pieces[index].append(text)

    def progressed(self):
        pass


def read(protocol, *chunks, **settings):
    heard = Heard()
    reader = Reader(Provider(protocol=protocol, **settings), heard)
    try:
        for chunk in chunks:
            reader.feed(chunk)
        reader.end_of_body()
        outcome = reader.conclude()
    except ProviderError as error:
        outcome = error.failure
    reply = reader.reply(outcome)
    assert_settled(reply, heard)
    return reply


def assert_settled(reply, heard):
    """Law 1: what was announced is settled once, and nothing of a failed stream may run."""
    assert (reply.ending is None) != (reply.failure is None)
    assert [(p.index, p.type) for p in reply.parts] == [(p.index, p.type) for p in heard.parts]
    for part, pieces in zip(reply.parts, heard.pieces, strict=True):
        assert "".join(pieces) in (part.text, part.text.removesuffix("\ufffd"))
        assert b"\0" not in (part.text + part.name + part.call_id + part.raw_input).encode()
    for call in calls(reply):
        assert call.call_id
        assert call.not_run or (isinstance(call.input, dict) and call.name and not reply.failure)


def calls(reply):
    return [part for part in reply.parts if part.type is PartType.TOOL]


def text(reply, kind=PartType.TEXT):
    return "".join(part.text for part in reply.parts if part.type is kind)
