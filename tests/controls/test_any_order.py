"""Actions on sets of sessions keep the laws, in any order with all that workers do."""

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from sessions_app import lifecycle
from sessions_app.models import Session
from tests.record.test_state_machine import Lifecycle, pick, picks

ACTIONS = {
    "stop": lambda ids: lifecycle.stop_all(ids, "ada", grace=0),
    "resume": lambda ids: lifecycle.resume_all(dict.fromkeys(ids), "ada"),
    "dismiss": lambda ids: lifecycle.dismiss_all(dict.fromkeys(ids, ""), "ada"),
    "only dismiss": lambda ids: lifecycle.dismiss_all(dict.fromkeys(ids, ""), "ada", False, False),
    "undo": lambda ids: lifecycle.undismiss_all(dict.fromkeys(ids), "ada"),
}


class WithSets(Lifecycle):
    @rule(
        numbers=st.lists(picks, min_size=2, max_size=5),
        actions=st.lists(st.sampled_from([*ACTIONS, "resume"]), min_size=1, max_size=2),
    )
    def act_on_many(self, numbers, actions):
        for action in actions:
            ACTIONS[action]([pick(Session.objects, number).pk for number in numbers])


@pytest.mark.slow
def test_every_run_ends_with_a_clean_audit(record):
    options = settings(
        max_examples=25,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(lambda: WithSets(record)), settings=options)
