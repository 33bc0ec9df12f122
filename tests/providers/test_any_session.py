"""Law 9 for whole sessions: whatever people and models do, the next request is valid.

A seeded story runs through the real lifecycle, planner, gate and client, and the lab judges each
request. Set TURNWATCH_TEST_STORIES to play more stories than the first.
"""

import os
import random
from contextlib import suppress

import pytest
from django.conf import settings

from sessions_app import lifecycle
from sessions_app.ids import new_id
from sessions_app.refusals import Conflict
from sessions_app.values import Failure, ToolResult
from sessions_app.vocabulary import ErrorKind
from workers import calls, gate, planning
from workers import lab as play
from workers.lab import Rules, call, reasoning, reply

MOVES_IN_A_CHAPTER = 45
MOST_CHAPTERS = 6
SEEDS = range(int(os.environ.get("TURNWATCH_TEST_STORIES", "1")))
TARGETS = {
    "anthropic/claude-opus-5-5": ("anthropic", "sse"),
    "budgeted/claude-haiku-4-5": ("anthropic", "sse"),
    "bedrock/global.anthropic.claude-opus-5-5": ("bedrock", "sse"),
    "gemini/gemini-3.8-flash": ("gemini", "sse"),
    "deepseek/deepseek-v4": ("openai-chat", "sse"),
    "openai/gpt-6-luna": ("openai-responses", "sse"),
    "socket/gpt-6-luna": ("openai-responses", "websocket"),
}
# Each of these shares most of its encoder with another target.
KINDRED = {name for name in TARGETS if name.startswith(("budgeted", "socket"))}
# These have rules of their own, and are met only after a switch of model.
VISITED = {
    "llama/meta.llama4": ("bedrock", "sse"),
    "mistral/mistral-large": ("openai-chat", "sse"),
    "kimi/kimi-k2.5": ("openai-chat", "sse"),
}


class Story:
    def __init__(self, record, lab, caller, model, seed):
        self.record, self.lab, self.caller, self.model = record, lab, caller, model
        self.random = random.Random(f"{model} {seed}")
        self.decks = {}
        self.session = record.start("Begin.", model=model, approvals="ask")

    def draw(self, deck, *cards):
        """Every card comes once before any comes twice, so that a short story meets them all."""
        if not self.decks.get(deck):
            self.decks[deck] = self.random.sample(range(len(cards)), len(cards))
        return cards[self.decks[deck].pop()]

    def move(self):
        if self.draw("note", True, *[False] * 7):
            lifecycle.add_note(self.session.pk, "Mind the tests.", "admin")
        turn = self.record.turn(self.session)
        if turn.ended_at:
            self.speak()
        elif turn.waiting_for == "approval":
            self.answer_approval()
        else:
            self.work(self.next_answer)

    def speak(self):
        if self.draw("resume", True, False):
            with suppress(Conflict):
                return lifecycle.resume(self.session.pk, "admin")
        other = self.random.choice([*TARGETS, *VISITED])
        model = self.draw("model", other, *[self.model] * 4)
        return lifecycle.submit_prompt(self.session.pk, "Next.", "admin", model=model)

    def answer_approval(self):
        waiting = self.session.parts.get(state="awaiting_approval")
        match self.draw("approval", "approve", "approve", "deny", "stop"):
            case "approve":
                lifecycle.approve(waiting.pk, "admin")
            case "deny":
                lifecycle.deny(waiting.pk, "admin", self.draw("reason", "", "Not that."))
            case "stop":
                self.record.stop(self.session)

    def work(self, next_answer):
        lease = self.record.lease(self.session)
        match lifecycle.advance(lease):
            case lifecycle.Ask() as step:
                self.ask(lease, step, next_answer)
            case lifecycle.RunTool() as step:
                self.end_tool(lease, step.call)

    def end_tool(self, lease, running):
        match self.draw("tool", "a.txt", " \n", "failed", "stop", "lost"):
            case "stop":
                self.record.stop(self.session)
            case "lost":
                lifecycle.give_up(lease, Failure(ErrorKind.WORKER_LOST))
            case output:
                lifecycle.finish_tool(lease, running.pk, ToolResult(output != "failed", output))

    def next_answer(self):
        one, two = (call("shell", command=f"echo {self.random.random()}") for _ in range(2))
        return self.draw(
            "answer",
            reply(reasoning("First."), one, reasoning("Second."), two),
            reply(reasoning("First."), "Looking.", call("glob", pattern="*"), "And:", one),
            reply(one),
            reply(reasoning("Easy."), "Done."),
            reply("Done.", reasoning("An afterthought.")),
            reply(reasoning("Long."), one, play.cut_call("shell", command="make all")),
            reply(" ", call("no such tool!", **{"": 1}), play.malformed_call("shell")),
            reply(reasoning("Cut."), "Half", one, fault=play.reset("after_call")),
            reply('<tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>'),
            play.overflow_error(),
        )

    def ask(self, lease, step, next_answer):
        """What `workers.runner` does with one request, less the streaming to pages."""
        plan = planning.plan(step.session, step.turn)
        is_summary = plan.situation.is_compaction
        self.lab.script(
            "", reply(reasoning("In short."), "So far.") if is_summary else next_answer()
        )
        attempt = lifecycle.start_attempt(lease, plan.asking)
        got = self.caller.start(plan.request).result(120)
        assert not self.lab.rejected, self.lab.rejected[0].raw_body
        assert not got.failure or got.failure.kind != "internal", got.failure
        parts = [(new_id(), part) for part in got.parts]
        for part_id, part in parts:
            lifecycle.start_part(lease, attempt, part_id, part)
        calls.check(got)
        outcome = lifecycle.Outcome(parts=parts, ending=got.ending or "", carry=got.carry)
        verdict = gate.judge(got, plan.situation_now(), settings.TURNWATCH.runner)
        lifecycle.end_attempt(lease, attempt.pk, outcome, verdict)

    def not_yet_met(self):
        session = self.session
        rows = {
            "a note": session.notes.filter(attempt__isnull=False),
            "a stop": session.turns.filter(state="cancelled"),
            "a denial": session.parts.filter(reason="denied"),
            "a compaction": session.attempts.filter(purpose="compaction", state="completed"),
            "interleaved reasoning": session.parts.filter(
                text__endswith="Second.", attempt__model=self.model
            ),
        }
        return [what for what, found in rows.items() if not found.exists()]

    def finish(self):
        self.record.stop(self.session)
        lifecycle.submit_prompt(self.session.pk, "Sum up.", "admin", model=self.model)
        while not (turn := self.record.turn(self.session)).ended_at:
            self.work(lambda: reply("All done."))
        return turn


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "model",
    [pytest.param(name, marks=pytest.mark.slow if name in KINDRED else ()) for name in TARGETS],
)
def test_any_session_makes_valid_requests_and_can_go_on(
    record, configure, lab, caller, model, seed
):
    providers = {
        name.partition("/")[0]: lab.provider(*way, rules=Rules(prefix_binding="opus" in name))
        for name, way in (TARGETS | VISITED).items()
    }
    configure(providers)
    story = Story(record, lab, caller, model, seed)

    for _ in range(MOST_CHAPTERS):
        for _ in range(MOVES_IN_A_CHAPTER):
            story.move()
        if not story.not_yet_met():
            break

    assert story.not_yet_met() == []
    assert story.finish().state == "completed"
