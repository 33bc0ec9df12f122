"""A simulated model that works through a list of marks, and a provider that fails at random.

The model asks for a mark again only when it was told that the call did not run. So a mark that
stands twice in a workspace is a command that Turnwatch repeated, or wrongly reported as not run.
"""

import random
import re
from collections import Counter

from workers import lab
from workers.lab import call, reasoning, reply

FAULT_SHARE = 0.12
WORDS_PER_SECOND = 60
_JOB = re.compile(r"JOB (\S+) marks=(\d+) children=(\d+)")
_POINTS = ["before_headers", "before_output", "in_reasoning", "in_text", "before_terminal"]
_CALL_POINTS = ["in_tool_input", "after_call"]


def job(name, marks, children):
    return f"JOB {name} marks={marks} children={children}"


class Model:
    def __init__(self, seed):
        self._seed = seed
        self._requests = Counter()
        self.faults = 0

    def __call__(self, seen):
        name, marks, children = _JOB.findall("\n".join(seen.user_texts))[-1]
        self._requests[name] += 1
        dice = random.Random(f"{self._seed} {name} {self._requests[name]}")
        calls = _next_calls(seen, name, int(marks), int(children), dice)
        parts = [reasoning("Let me see what is left."), f"Working on {name}, as asked.", *calls]
        if dice.random() >= FAULT_SHARE:
            return reply(*parts, rate=WORDS_PER_SECOND)
        self.faults += 1
        if dice.random() < 0.25:
            return lab.http_error(dice.choice([429, 500, 503]))
        fault = dice.choice([lab.reset, lab.close, lab.error_event, lab.binary_frame])
        point = dice.choice(_POINTS + (_CALL_POINTS if calls else []))
        return reply(*parts, fault=fault(point), rate=WORDS_PER_SECOND)


def _next_calls(seen, name, marks, children, dice):
    answered = zip(seen.calls, seen.results, strict=True)
    asked = "\n".join(
        str(c.input) for c, result in answered if not result.text.startswith("Not run")
    )
    for number in range(marks):
        if (mark := f"{name}#{number};") not in asked:
            return [
                call("shell", command=f"echo '{mark}' >> marks; sleep {dice.choice([0, 0, 0.3])}")
            ]
    jobs = [
        job(f"{name}/{n}", 1, children - 2 if children > 2 and n == 0 else 0)
        for n in range(children)
    ]
    return [
        call("task", description="Child", prompt=prompt) for prompt in jobs if prompt not in asked
    ]
