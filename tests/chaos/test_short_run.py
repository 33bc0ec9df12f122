from contextlib import closing

import pytest

from tests.chaos import figures, verdict
from tests.chaos.plants import plants
from tests.chaos.record import Record
from tests.chaos.run import Chaos
from tests.support.fixtures import DEFAULT_DATABASE
from tests.support.shared import program
from tests.support.stack import Stack

pytestmark = [pytest.mark.database, pytest.mark.slow]


@pytest.fixture(scope="module")
def chaos(_template, tmp_path_factory):
    """Not from `new_stack`, whose closing audit would find what is planted here."""
    program("bwrap")
    with (
        closing(Stack(tmp_path_factory.mktemp("chaos"), _template(DEFAULT_DATABASE))) as stack,
        closing(Chaos(stack, sessions=20, kills=4, seed=23584)) as campaign,
    ):
        campaign.run(webs=1)
        yield campaign


def test_a_short_run_has_no_problem_and_each_check_can_find_one(chaos):
    record = Record(chaos.stack, chaos.jobs)
    found = verdict.findings(chaos, record)
    assert {sentence: things for sentence, things in found.items() if things} == {}
    done = figures.of(chaos, record)
    for row in ("Sessions", "Of those", "Requests", "Kills"):
        assert all(done[row].values()), done[row]
    assert all(done["Runs in the ledger"][kind] for kind in ("command", "MCP", "check"))

    proven = set()
    for sentence in plants(chaos, record):
        before, found = found, verdict.findings(chaos, Record(chaos.stack, chaos.jobs))
        assert set(found[sentence]) - set(before[sentence]), f"Nothing new {sentence}"
        proven.add(sentence)
    assert proven == set(found)
