"""A real model runs a command in the sandbox."""

import pytest

from tests.live.test_tools import PATIENCE_SECONDS, PATIENT_RUNNER
from tests.sandbox.test_turns import run_in_the_sandbox

pytestmark = pytest.mark.live


def test_a_real_model_runs_a_command_in_the_sandbox(new_stack, live_provider, live_model):
    stack = new_stack(providers={"live": live_provider(120)}, runner=PATIENT_RUNNER).up()
    run_in_the_sandbox(stack, f"live/{live_model}", PATIENCE_SECONDS)
