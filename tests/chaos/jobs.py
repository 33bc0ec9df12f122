"""What each session is asked to do, and what its person does with it. The seed fixes all of it."""

import random
from dataclasses import dataclass, field
from itertools import islice

from tests.support.stack import MODELS

# Where a session works, and what becomes of its branch. Each run of 30 sessions has all of these.
_PLACES = [
    *[("scratch", "")] * 25,
    ("checkout", ""),
    *(("clone", decision) for decision in ("keep", "merge", "discard", "leave")),
]


@dataclass
class Step:
    # "command", "MCP" or "write".
    kind: str
    # Unique in the run. It names the step in the ledger, and is the name of the file that it makes.
    mark: str
    is_slow: bool = False
    # What else a command does to the files: "edit", "delete" or "commit".
    extra: str = ""

    @property
    def file(self):
        return f"work/{self.mark}"


@dataclass
class Task:
    """What one model is asked: a root session's, or a subagent's."""

    name: str
    steps: list[Step]
    children: list["Task"]

    @property
    def prompt(self):
        return f"JOB {self.name};"

    def tree(self):
        yield self
        for child in self.children:
            yield from child.tree()


@dataclass
class Job:
    task: Task
    place: str
    decision: str
    options: dict
    has_setup: bool
    has_check: bool
    # The check fails until the model has taken this step, which it does only when told.
    fix: Step | None
    # Its person discards it if it is cut, and does not repeat a Keep that got no answer.
    gives_up: bool

    # The rest is what the operator saw.
    id: str = ""
    workspace: str = ""
    source: str = ""
    was_abandoned: bool = False
    # The files at the start and at rest, each as git's mode and id.
    before: dict = field(default_factory=dict)
    after: dict = field(default_factory=dict)
    base_commit: str = ""
    # The review that the API has confirmed, and its answer. None if no answer came.
    review: str | None = ""
    answer: dict = field(default_factory=dict)

    @property
    def name(self):
        return self.task.name

    @property
    def steps(self):
        return [step for task in self.task.tree() for step in task.steps]


def plan(sessions, seed):
    dice = random.Random(seed)
    places = islice(dealt(_PLACES, dice), sessions)
    return [_job(f"s{number}", *place, dice) for number, place in enumerate(places)]


def dealt(cards, dice):
    while True:
        yield from dice.sample(cards, len(cards))


def _job(name, place, decision, dice):
    extras = [""] if place == "scratch" or decision == "merge" else ["", "edit", "delete"]
    task = _task(name, dice.choice([0] * 60 + [1, 1, 2, 3]), extras, dice)
    if place == "clone":
        # So there is always something to keep. Subagents would contend for the clone's index.
        task.steps[0].kind = "command"
        task.steps[0].extra = dice.choice([*extras, "commit"])
    has_check = dice.random() < 0.1
    return Job(
        task,
        place,
        decision,
        options={
            "model": dice.choice(MODELS),
            "isolation": "branch" if place == "clone" else "none",
            "sandbox": dice.choice(["off"] * 7 + ["on"]),
            "approvals": dice.choice(["auto"] * 14 + ["ask"]),
            "on_interrupt": dice.choice(["ask", "resume"]),
            "on_subagent_drop": dice.choice(["report", "wait"]),
        },
        has_setup=place == "clone" and dice.random() < 0.2,
        has_check=has_check,
        fix=Step("command", f"{name}.fix") if has_check and dice.random() < 0.2 else None,
        gives_up=place == "clone" and not task.children and dice.random() < 0.3,
    )


def _task(name, children, extras, dice):
    steps = [
        Step(
            kind=dice.choice(["command", "command", "MCP", "write"]),
            mark=f"{name}.{number}",
            is_slow=dice.random() < 0.5,
            extra=dice.choice(extras),
        )
        for number in range(dice.choice([1] * 7 + [2]))
    ]
    below = [
        _task(f"{name}-{number}", int(children == 3 and number == 0), [""], dice)
        for number in range(children)
    ]
    return Task(name, steps, below)
