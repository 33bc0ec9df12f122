"""Law 9 for random histories, and law 1 for random damage."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sessions_app.vocabulary import PartType
from tests.providers.caller import TOOLS, target
from tests.providers.streams import frames, pending, terminal
from tests.providers.support import PROTOCOLS, calls, read
from workers.providers.request import AssistantMessage, Called, Said, SystemNote, UserMessage

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
OWN = "the target's own origin"
FOREIGN = {"signature": "x", "encrypted": "x", "redacted": "eA==", "id": "rs_1"}
STOPS = dict(zip(PROTOCOLS, ["end_turn", "end_turn", "STOP", "stop", "completed"], strict=True))

words = st.sampled_from(["", " \n", "Hi", "\ud83d", "a\0b", "🙂"])
labels = st.sampled_from(["", "a", "shell", "9 lives", "functions.f:0", "é\ud83d", "x" * 200])
kinds = st.sampled_from([PartType.TEXT, PartType.REASONING, PartType.REFUSAL])
inputs = st.none() | st.dictionaries(words, words | st.integers(), max_size=2)


def answers(origin, replay):
    said = st.builds(Said, kinds, words, st.just(replay))
    called = st.builds(Called, labels, labels, inputs, words, st.booleans(), st.just(replay))
    return st.builds(AssistantMessage, st.lists(said | called, max_size=4), st.just(origin))


histories = st.lists(
    st.builds(UserMessage, words)
    | st.builds(SystemNote, words)
    | answers(OWN, {})
    | answers("elsewhere", FOREIGN),
    max_size=7,
)


@settings(seeded, max_examples=80)
@given(
    history=histories,
    system=words,
    tools=st.sampled_from([TOOLS, TOOLS, ()]),
    model=st.sampled_from(["simulated", "claude-opus-5", "gpt-5", "mistral-large", "gemini-3"]),
)
def test_any_history_makes_a_valid_request(lab, caller, provider, history, system, tools, model):
    to = target(provider, model)
    history = [
        AssistantMessage(each.parts, to.origin) if getattr(each, "origin", "") == OWN else each
        for each in history
    ]
    got = caller.send(to, *history, system=system, tools=tools, conversation="one")
    assert got.failure is None, got.failure.cause
    made = [p for each in history for p in getattr(each, "parts", ()) if isinstance(p, Called)]
    assert len(lab.requests[-1].results) == (len(made) if tools else 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@settings(seeded, max_examples=150)
@given(data=st.data())
def test_any_damage_to_a_stream_settles_every_part_once(protocol, data):
    whole = frames(protocol, pending(protocol) + terminal(protocol, STOPS[protocol]))
    body = b"".join(data.draw(st.just(whole) | st.lists(st.sampled_from(whole), max_size=12)))
    start = data.draw(st.integers(0, len(body)))
    lost = data.draw(st.sampled_from([0, 1, 9, len(body)]))
    noise = data.draw(st.binary(max_size=3) | st.sampled_from([b"\n\n", b"null", b"\\ud83d"]))
    got = read(protocol, body[:start], noise, body[start + lost :])
    assert got.ending is None or got.raw_finish
    assert all(call.not_run or call.input is not None for call in calls(got))
