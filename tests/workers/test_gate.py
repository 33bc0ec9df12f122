import pytest
from msgspec.structs import replace

from sessions_app.config.schema import Runner
from sessions_app.values import Failure
from sessions_app.vocabulary import Ending, ErrorKind, PartType
from tests.support.record import DROPPED, call, cut_call, reasoning, text
from workers.gate import Situation, judge
from workers.providers.reply import Reply

REFUSAL = replace(text("No."), type=PartType.REFUSAL)
OUTPUTS = [text("Hi"), reasoning("Hm"), REFUSAL, call("shell", command="make"), cut_call("shell")]


def judged(parts=(), ending=None, failure=None, runner=None, **situation):
    return judge(Reply(list(parts), ending, failure), Situation(**situation), runner or Runner())


def summary(verdict):
    return (
        verdict.state,
        verdict.then.name,
        verdict.finish,
        verdict.failure and verdict.failure.kind,
    )


@pytest.mark.parametrize("kind", ErrorKind)
def test_no_failure_of_any_kind_is_sent_again_after_output(kind):
    for part in OUTPUTS:
        verdict = judged(
            [part], failure=Failure(kind, transient=True, retry_after=1), can_compact=True
        )
        assert summary(verdict) == ("interrupted", "END", "", kind)


@pytest.mark.parametrize(
    ("parts", "ending", "situation", "expected"),
    [
        ([text("Hi")], Ending.STOP, {}, ("completed", "END", "stop", None)),
        ([text("Hi")], Ending.LENGTH, {}, ("completed", "END", "length", None)),
        ([call("read", path="a")], Ending.STOP, {}, ("completed", "GO_ON", "tool_calls", None)),
        ([cut_call("shell")], Ending.LENGTH, {}, ("completed", "GO_ON", "length", None)),
        (
            [reasoning("Hm")],
            Ending.LENGTH,
            {"turn_has_substance": True},
            ("failed", "END", "length", "limit"),
        ),
        ([REFUSAL], Ending.STOP, {}, ("completed", "END", "refusal", None)),
        ([text("Hi")], Ending.SAFETY, {}, ("completed", "END", "safety", "safety")),
        ([text("Hi")], Ending.CONTINUE, {}, ("completed", "GO_ON", "", None)),
        ([], Ending.BAD_GENERATION, {}, ("completed", "GO_ON", "", None)),
        ([], Ending.STOP, {}, ("failed", "RETRY", "", "empty")),
        ([], Ending.STOP, {"empty_replies": 2}, ("failed", "END", "", "empty")),
        ([reasoning("Hm")], Ending.STOP, {}, ("failed", "END", "", "empty")),
        ([text(" \n")], Ending.STOP, {}, ("failed", "END", "", "empty")),
        ([], Ending.STOP, {"turn_has_substance": True}, ("completed", "END", "stop", None)),
        (
            [],
            Ending.CONTEXT_FULL,
            {"can_compact": True},
            ("failed", "GO_ON", "", "context_overflow"),
        ),
        ([], Ending.CONTEXT_FULL, {}, ("failed", "END", "", "context_overflow")),
        ([text("Sum")], Ending.STOP, {"is_compaction": True}, ("completed", "GO_ON", "stop", None)),
        (
            [],
            Ending.STOP,
            {"is_compaction": True, "turn_has_substance": True},
            ("failed", "RETRY", "", "empty"),
        ),
        ([], None, {}, ("failed", "RETRY", "", "incomplete")),
    ],
)
def test_each_end_of_a_reply_has_its_meaning(parts, ending, situation, expected):
    assert summary(judged(parts, ending, **situation)) == expected


@pytest.mark.parametrize(
    ("parts", "ending"),
    [([REFUSAL], Ending.STOP), ([], Ending.SAFETY), ([], Ending.BAD_GENERATION)],
)
def test_no_call_runs_from_a_refused_blocked_or_bad_reply(parts, ending):
    assert judged([*parts, call("shell", command="make")], ending).withhold


@pytest.mark.parametrize(("failures", "ceiling"), [(0, 1), (3, 8), (6, 60), (5000, 60)])
def test_the_backoff_doubles_to_a_minute(failures, ceiling):
    assert 0.8 * ceiling <= judged(failure=DROPPED, failures=failures).delay <= ceiling


def test_a_hint_wins_within_the_window_and_ends_the_turn_beyond_it():
    assert judged(failure=replace(DROPPED, retry_after=300)).delay == 300
    verdict = judged(failure=replace(DROPPED, retry_after=86_400))
    assert (verdict.then.name, "longer wait" in verdict.failure.message) == ("END", True)


def test_retries_end_at_either_bound():
    assert judged(failure=DROPPED, failures=1, runner=Runner(max_attempts=3)).then.name == "RETRY"
    assert judged(failure=DROPPED, failures=2, runner=Runner(max_attempts=3)).then.name == "END"
    assert judged(failure=DROPPED, seconds_failing=1800).then.name == "END"


def test_a_ten_minute_outage_costs_at_most_one_backoff_more():
    waited, failures = 0, 0
    while waited < 600:
        verdict = judged(failure=DROPPED, failures=failures, seconds_failing=waited)
        assert verdict.then.name == "RETRY"
        waited, failures = waited + verdict.delay, failures + 1
    assert waited < 660
