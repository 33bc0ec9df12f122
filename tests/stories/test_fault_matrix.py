"""Every failure, at every point of a reply, on every protocol and transport.

Each cell is a session whose script appends one line to a file. The cells of a test run together.
"""

from dataclasses import dataclass
from functools import partial

import pytest

from tests.stories.props import MARK, call_states, marks, unique
from tests.support.client import attempts
from tests.support.stack import MODELS
from workers import lab
from workers.lab import reasoning, reply

BEFORE_OUTPUT = "before_output"
POINTS = [BEFORE_OUTPUT, "in_reasoning", "in_text", "in_tool_input", "after_call"]
EVERYWHERE = {
    "reset": (lab.reset, {"transport"}),
    "early close": (lab.close, {"incomplete", "transport"}),
    "error event": (lab.error_event, {"unavailable"}),
}
ON_A_SOCKET = {
    "binary frame": (lab.binary_frame, {"protocol"}),
    "connection limit": (lab.connection_limit, {"transport", "unavailable"}),
    "wrapped 408": (partial(lab.wrapped_error, error=408), {"timeout"}),
    "wrapped 409": (partial(lab.wrapped_error, error=409), {"unavailable"}),
    "wrapped 429": (partial(lab.wrapped_error, error=429), {"rate_limit"}),
    "wrapped 500": (partial(lab.wrapped_error, error=500), {"unavailable"}),
    "wrapped 503": (partial(lab.wrapped_error, error=503), {"unavailable"}),
}


@dataclass
class Cell:
    name: str
    kinds: set
    had_output: bool
    tool_ran_first: bool
    script: lab.Script
    session: dict


def start_cells(stack, model, faults):
    whole = (reasoning("Let me think this over."), "I will leave a mark now.", MARK)
    cells = []
    for name, (fault, kinds) in faults.items():
        places = [(point, False) for point in POINTS] + [(BEFORE_OUTPUT, True), ("in_text", True)]
        for point, tool_ran_first in places:
            marker = unique("Matrix")
            if tool_ran_first:
                steps = [
                    reply(*whole),
                    [reply("It is all done.", fault=fault(point)), reply("Done.")],
                ]
            else:
                steps = [[reply(*whole, fault=fault(point)), reply(*whole)], reply("Done.")]
            script = stack.lab.steps(marker, *steps)
            label = f"{model}: {name} {point}{' after a tool' * tool_ran_first}"
            session = stack.api.start(marker, model)
            cells.append(
                Cell(label, kinds, point != BEFORE_OUTPUT, tool_ran_first, script, session)
            )
    return cells


def check_cells(stack, cells):
    for cell in (cell for cell in cells if cell.had_output):
        session = stack.api.settled(cell.session)
        found = session["status"], len(cell.script.requests), marks(session)
        assert found == ("interrupted", 1 + cell.tool_ran_first, cell.tool_ran_first), cell.name
        assert set(call_states(session)[cell.tool_ran_first :]) <= {"not_run"}, cell.name
        stack.api.act(session, "resume")
    for cell in cells:
        session = stack.api.settled(cell.session)
        found = session["status"], len(cell.script.requests), len(attempts(session)), marks(session)
        assert found == ("completed", 3, 3, 1), cell.name
        cut = attempts(session)[cell.tool_ran_first]
        assert cut["state"] == ("interrupted" if cell.had_output else "failed"), cell.name
        assert cut["error"]["kind"] in cell.kinds, cell.name
        assert not any(seen.rejection for seen in cell.script.requests), cell.name


# tests/providers/test_matrix.py breaks every protocol too, without the processes.
@pytest.mark.parametrize(
    "model",
    [pytest.param(m, marks=() if m.startswith("anthropic") else pytest.mark.slow) for m in MODELS],
)
def test_a_broken_stream_is_retried_only_before_output(stack, model):
    faults = EVERYWHERE | (ON_A_SOCKET if model.startswith("websocket") else {})
    check_cells(stack, start_cells(stack, model, faults))


@pytest.mark.slow
def test_a_silent_stream_is_retried_only_before_output(new_stack):
    # The lease is long, since no process dies here and the machine may be slow.
    stack = new_stack(runner={"idle_timeout_seconds": 4, "lease_seconds": 60}).up()
    silence = {"stall": (lab.stall, {"timeout"})}
    check_cells(stack, [cell for model in MODELS for cell in start_cells(stack, model, silence)])


def test_after_three_socket_failures_a_session_uses_sse(stack):
    marker = unique("Fallback")
    broken = reply("Hello.", fault=lab.reset(BEFORE_OUTPUT))
    script = stack.lab.script(
        marker, broken, broken, reply(MARK), broken, broken, broken, reply("Done.")
    )
    session = stack.api.run(marker, "websocket/simulated")
    stack.api.act(session, "turns", prompt="Once more.")
    stack.api.wait_for(session, lambda found: found["turns"][-1]["state"] == "completed")
    assert [seen.transport for seen in script.requests] == ["websocket"] * 6 + ["sse"] * 2
