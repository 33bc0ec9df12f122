"""A simulated model that works through a job's steps, and a provider that fails at random.

The model asks for a step again only when it was told that the call did not run. So a mark that
stands twice in the ledger is a call that Turnwatch repeated, or wrongly reported as not run.
"""

import random
import re
from collections import Counter

from tests.chaos.ledger import SLOW_SECONDS
from workers import lab
from workers.lab import call, reasoning, reply

FAULT_SHARE = 0.12
WORDS_PER_SECOND = 60
_JOB = re.compile(r"JOB (\S+);")
_NOT_RUN = re.compile(r"(Error: )?Not run")
_POINTS = ["before_headers", "before_output", "in_reasoning", "in_text", "before_terminal"]
_CALL_POINTS = ["in_tool_input", "after_call"]


class Model:
    def __init__(self, jobs, ledger, seed):
        self._tasks = {task.name: task for job in jobs for task in job.task.tree()}
        self._fixes = {job.name: job.fix for job in jobs if job.fix}
        self._ledger, self._seed = ledger, seed
        self.requests = Counter()
        self.faults = 0

    def __call__(self, seen):
        name = _JOB.search("\n".join(seen.user_texts))[1]
        self.requests[name] += 1
        dice = random.Random(f"{self._seed} {name} {self.requests[name]}")
        calls = self._next_calls(seen, self._tasks[name])
        parts = [reasoning("Let me see what is left."), f"Working on {name}, as asked.", *calls]
        if dice.random() >= FAULT_SHARE:
            return reply(*parts, rate=WORDS_PER_SECOND)
        self.faults += 1
        if dice.random() < 0.25:
            return lab.http_error(dice.choice([429, 500, 503]))
        fault = dice.choice([lab.reset, lab.close, lab.error_event, lab.binary_frame])
        point = dice.choice(_POINTS + (_CALL_POINTS if calls else []))
        return reply(*parts, fault=fault(point), rate=WORDS_PER_SECOND)

    def _next_calls(self, seen, task):
        answered = zip(seen.calls, seen.results, strict=True)
        asked = "\n".join(str(c.input) for c, result in answered if not _NOT_RUN.match(result.text))
        steps, fix = task.steps, self._fixes.get(task.name)
        # A check that failed comes back with its command, which names the missing file.
        if fix and any(fix.file in text for text in seen.user_texts):
            steps = [*steps, fix]
        for step in steps:
            if step.mark not in asked:
                return [self._call_for(step)]
        prompts = [child.prompt for child in task.children if child.prompt not in asked]
        return [call("task", description="Child", prompt=prompt) for prompt in prompts]

    def _call_for(self, step):
        if step.kind == "MCP":
            return call("notary__note", mark=step.mark, seconds=SLOW_SECONDS * step.is_slow)
        if step.kind == "write":
            return call("write", path=step.file, content=f"{step.mark}\n")
        return call("shell", command=self._ledger.command(step))
