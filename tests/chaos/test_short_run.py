import pytest

from tests.chaos.run import Chaos


@pytest.mark.database
@pytest.mark.slow
def test_no_side_effect_repeats_and_no_prompt_is_lost_under_kills(new_stack):
    report = Chaos(new_stack(), sessions=16, kills=4, seed=7).run()
    assert report.problems == []
    assert set(report.kills) == {"worker", "web", "redis"}
    assert min(report.subagents, report.stream_faults, report.side_effects) > 0
