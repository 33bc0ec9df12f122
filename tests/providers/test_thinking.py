"""A model that thinks for long, while the provider sends only pings."""

import pytest

from sessions_app.config.schema import Provider
from tests.providers.streams import block, candidate, chunk, item, message_start, sse
from tests.providers.support import Heard
from workers import lab as play
from workers.providers.reader import Reader

THINKING = block("start", 1, content_block={"type": "thinking"})
# What opens the thinking, a ping, and what ends the thinking.
STREAMS = {
    "anthropic": ([message_start(), THINKING], {"type": "ping"}, block("stop", 1)),
    "openai-responses": (
        [item("added", 1, type="reasoning")],
        {"type": "keepalive"},
        item("done", 1, type="reasoning"),
    ),
    "openai-chat": ([chunk(reasoning_content="Hm")], chunk(content=""), chunk(content="Hi")),
    "gemini": ([candidate({"text": "Hm", "thought": True})], {}, candidate({"text": "Hi"})),
}


class Counting(Heard):
    signs = 0

    def progressed(self):
        self.signs += 1


def signs_of(reader, heard, data):
    before = heard.signs
    reader.feed(data)
    return heard.signs - before


@pytest.mark.parametrize("protocol", STREAMS)
def test_a_ping_is_progress_only_while_the_model_thinks(protocol):
    opening, ping, closing = STREAMS[protocol]
    heard = Counting()
    reader = Reader(Provider(protocol=protocol), heard)
    reader.feed(sse(*opening))
    assert signs_of(reader, heard, sse(ping)) == 1
    assert signs_of(reader, heard, b": still here\n\n") == 0
    reader.feed(sse(closing))
    assert signs_of(reader, heard, sse(ping)) == 0


def test_silent_thinking_is_a_part_only_once_the_reply_has_output():
    words = block("start", 0, content_block={"type": "text", "text": "Hi"})
    for earlier, types in (([], []), ([words], ["text", "reasoning"])):
        heard = Heard()
        reader = Reader(Provider(protocol="anthropic"), heard)
        reader.feed(sse(message_start(), *earlier, THINKING, {"type": "ping"}, {"type": "ping"}))
        assert [part.type for part in heard.parts] == types


@pytest.mark.parametrize("protocol", ["anthropic", "openai-responses"])
@pytest.mark.parametrize(
    ("pings", "cause"), [(True, "thought for 1.2 seconds"), (False, "No progress for 0.8 seconds")]
)
def test_thinking_has_a_longer_bound_while_pings_come(lab, caller, protocol, pings, cause):
    opening, ping, _ = STREAMS[protocol]
    filler = play.raw(sse(ping) if pings else b": still here\n\n", times=10**9)
    lab.script("", play.ScriptedReply((play.raw(sse(*opening)), filler), bare=True))
    bounds = {"idle_timeout_seconds": 0.8, "thinking_timeout_seconds": 1.2}
    failure = caller.send(lab.provider(protocol), "Go", **bounds).failure
    assert failure.kind == "timeout"
    assert cause in failure.cause
