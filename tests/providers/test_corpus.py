"""Recorded traffic from the real services."""

import json
import random
import re

import msgspec
import pytest

from sessions_app.vocabulary import ErrorKind, PartType
from tests.providers.support import PROTOCOLS, calls, read, text
from tests.support.shared import SHARED, shared_path
from workers.providers import wire_json
from workers.providers.errors import classify

# Law 4: a stream with no terminal is never passed off as complete, whatever it delivered.
NO_TERMINAL = {
    "huggingface-only-done",
    "huggingface-tool-call-no-id-no-finish",
    "openrouter-repeated-tool-name-no-finish",
    "snowflake-reasoning-details-no-finish",
}
# By a word in the recording's name; every other one is a bad request.
ERROR_KINDS = {
    "context-overflow": ErrorKind.CONTEXT_OVERFLOW,
    "invalid-key": ErrorKind.AUTH,
    "401-": ErrorKind.AUTH,
    "403-": ErrorKind.AUTH,
    "credits-depleted": ErrorKind.QUOTA,
    "429-": ErrorKind.RATE_LIMIT,
    "output-limit": ErrorKind.LIMIT,
    "tool-use-failed": ErrorKind.EMPTY,
    "500-": ErrorKind.UNAVAILABLE,
    "502-": ErrorKind.UNAVAILABLE,
}
HINTS = {"429-per-minute-quota": 48, "429-azure-rate-limit": 1, "500-huggingface-retry-after": 2}


def recordings(folder):
    """With no recordings there is still one case, so that their absence is reported."""
    found = sorted((SHARED / "wire" / folder).glob("*/*.json"))
    return [f"{path.parent.name}/{path.stem}" for path in found] or ["none"]


def load(name):
    path = shared_path(f"wire/corpus/{name}.json")
    protocol = path.parent.name
    body = path.with_suffix(".eventstream" if protocol == "bedrock" else ".sse").read_bytes()
    expected = json.loads(path.read_text())
    # The recordings count reasoning in tags as text.
    if tagged := re.match(r"(?s)<(think|thinking)>\s*(.*?)(?:</\1>\s*(.*))?\Z", expected["text"]):
        expected |= {"reasoning": tagged[2], "text": tagged[3] or ""}
    return protocol, body, expected


def observed(reply):
    return {
        "text": text(reply),
        "refusal": text(reply, PartType.REFUSAL),
        "reasoning": text(reply, PartType.REASONING),
        "tool_calls": [
            {"name": call.name, "input": call.input}
            | ({"raw_input": call.raw_input} if call.input is None else {})
            for call in calls(reply)
        ],
        "raw_finish": reply.raw_finish,
        # The first charge is the provider's total; the recordings leave iterations out.
        "usage": msgspec.to_builtins(reply.charges[0].usage) if reply.charges else None,
        "error": bool(reply.failure) and reply.failure.kind is not ErrorKind.INCOMPLETE,
    }


@pytest.mark.parametrize("name", recordings("corpus"))
def test_a_recording_gives_its_expected_result_however_it_is_split(name):
    protocol, body, expected = load(name)
    reply = read(protocol, body)
    whole = observed(reply)
    assert whole == {key: expected[key] for key in whole}
    assert bool(reply.failure) == (expected["error"] or name.split("/")[1] in NO_TERMINAL)

    single_bytes = (body[at : at + 1] for at in range(len(body)))
    assert observed(read(protocol, *single_bytes)) == whole
    for at in random.Random(name).sample(range(len(body)), 5):
        assert observed(read(protocol, body[:at], body[at:])) == whole


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_protocol_has_recordings(protocol):
    assert len(list(shared_path(f"wire/corpus/{protocol}").glob("*.json"))) > 30


@pytest.mark.parametrize("name", sorted(NO_TERMINAL))
def test_lenient_finish_takes_done_as_the_end(name):
    protocol, body, _ = load(f"openai-chat/{name}")
    reply = read(protocol, body, lenient_finish=True)
    assert reply.failure is None
    assert not any(call.not_run for call in calls(reply))
    assert read(protocol, body.replace(b"[DONE]", b""), lenient_finish=True).failure


@pytest.mark.parametrize("name", recordings("errors"))
def test_a_recorded_error_gets_its_kind(name):
    recorded = json.loads(shared_path(f"wire/errors/{name}.json").read_text())
    body = wire_json.loose(recorded["body"].encode())
    failure = classify(body, recorded["status"], recorded["headers"])
    kinds = (kind for word, kind in ERROR_KINDS.items() if word in name)
    assert failure.kind == next(kinds, ErrorKind.INVALID_REQUEST)
    assert failure.transient == (failure.kind in ("rate_limit", "unavailable", "empty"))
    assert bool(failure.quote) == ("html" not in name)
    assert failure.retry_after == HINTS.get(name.split("/")[1])
