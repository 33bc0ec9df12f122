"""Anything that workers, people and sweepers can do, in any order, keeps the laws."""

from contextlib import suppress

import pytest
from django.db import transaction
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from sessions_app import actions, lifecycle, timeline
from sessions_app.models import Part, Session, Turn
from sessions_app.refusals import Conflict
from sessions_app.values import ToolResult
from sessions_app.vocabulary import Ending, NotRun
from tests.support import laws
from tests.support.record import (
    DROPPED,
    OTHER_MODEL,
    UNAUTHORIZED,
    call,
    cut_call,
    reasoning,
    task,
    text,
)

picks = st.integers(0, 20)
PARTS = {
    "text": lambda _: text("Words."),
    "reasoning": lambda _: reasoning("Hm."),
    "shell": lambda _: call("shell", command="make"),
    "read": lambda _: call("read", path="a"),
    "ask": lambda _: call("ask", question="Which?"),
    "cut": lambda _: cut_call("shell", reason=NotRun.TRUNCATED),
    "task": lambda _: task("Child"),
    "continue": lambda session: task(
        "Again", resume=str(session.children.values_list("pk", flat=True).first())
    ),
}
REPLIES = st.lists(st.sampled_from([*PARTS, "task", "text"]), max_size=3)
ENDS = (
    [{}] * 8
    + [{"ending": ending} for ending in Ending]
    + [{"failure": f} for f in (DROPPED, DROPPED, UNAUTHORIZED)]
)


def pick(rows, number):
    rows = list(rows.order_by("pk"))
    return rows[number % len(rows)] if rows else None


def workable():
    idle = ["approval", "question", "subagent"]
    return Session.objects.filter(state__in=["queued", "running", "waiting"]).exclude(
        current_turn__waiting_for__in=idle
    )


class Lifecycle(RuleBasedStateMachine):
    def __init__(self, record):
        super().__init__()
        self.record, self.streams = record, {}
        self.savepoint = transaction.savepoint()

    @initialize(
        approvals=st.sampled_from(["auto", "ask"]),
        on_interrupt=st.sampled_from(["ask", "resume"]),
        on_subagent_drop=st.sampled_from(["report", "wait"]),
        check=st.sampled_from(["make test", ""]),
        fallback_models=st.sampled_from([[OTHER_MODEL], []]),
    )
    def start(self, **policies):
        self.root = self.record.start(questions=True, **policies)
        self.record.reply(self.root, task("A"), task("B"))

    @rule(number=picks, parts=REPLIES, end=st.sampled_from(ENDS), moves=st.integers(1, 4))
    def work(self, number, parts, end, moves):
        for _ in range(moves):
            if session := pick(workable(), number):
                self.move(session, parts, end)

    def move(self, session, parts, end):
        lease = self.record.lease(session)
        if stream := self.streams.pop(lease, None):
            stream.end(**end)
        elif running := session.parts.filter(state="running").first():
            lifecycle.finish_tool(lease, running.pk, ToolResult(len(parts) != 1, "output"))
        elif isinstance(lifecycle.advance(lease), lifecycle.Ask):
            self.streams[lease] = self.record.stream(
                session, *(PARTS[name](session) for name in parts)
            )

    @rule(number=picks)
    def lose_worker(self, number):
        if session := pick(Session.objects.filter(state="running"), number):
            self.record.lose_worker(session)

    @rule(
        number=picks,
        action=st.sampled_from(["resume", "resume", "dismiss", "prompt", "note", "stop"]),
    )
    def operate(self, number, action):
        session = pick(Session.objects, number)
        with suppress(Conflict):
            {
                "resume": lambda: lifecycle.resume(session.pk, "ada"),
                "dismiss": lambda: lifecycle.dismiss(session.pk, "ada"),
                "prompt": lambda: lifecycle.submit_prompt(session.pk, "More.", "ada"),
                "note": lambda: lifecycle.add_note(session.pk, "Mind.", "ada"),
                "stop": lambda: self.record.stop(session),
            }[action]()

    @rule(number=picks, answer=st.sampled_from([lifecycle.approve, lifecycle.deny]))
    def answer(self, number, answer):
        if waiting := pick(Part.objects.filter(state="awaiting_approval"), number):
            answer(waiting.pk, "ada")

    @rule(number=picks)
    def answer_a_question(self, number):
        if waiting := pick(Part.objects.filter(state="awaiting_answer"), number):
            actions.answer(waiting.pk, "ada", "That one.")

    def teardown(self):
        try:
            assert laws.breaches() == []
            if root := getattr(self, "root", None):
                self.record.stop(root)
            assert not Turn.objects.filter(ended_at=None).exists()
            assert laws.breaches() == []
            for session in Session.objects.all():
                assert len(timeline.read(session).turns) == session.turns.count()
        finally:
            transaction.savepoint_rollback(self.savepoint)


@pytest.mark.parametrize("runs", [8, pytest.param(25, marks=pytest.mark.slow)])
def test_every_run_of_the_lifecycle_ends_with_a_clean_audit(record, runs):
    options = settings(
        max_examples=runs,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(lambda: Lifecycle(record)), settings=options)
