"""Builds any state of the record through the lifecycle, with no worker and no provider.

    session = record.start("Fix the build")              # a queued turn
    record.reply(session, text("On it."), call("shell", command="make"))
    record.run_tool(session, "ok")
    record.drop(session, text("Now I"))                  # interrupted

The `record` fixture audits everything at teardown.
"""

import json
from datetime import timedelta
from itertools import count

import pytest
from django.conf import settings as django_settings
from django.utils import timezone
from msgspec.structs import replace

from sessions_app import catalog, lifecycle
from sessions_app.config.schema import Price, Provider
from sessions_app.ids import new_id
from sessions_app.models import Attempt, Session, Turn, Worker
from sessions_app.values import Exchange, Failure, PartDraft, ToolResult, Usage
from sessions_app.vocabulary import Ending, ErrorKind, NotRun, PartType
from tests.support import laws
from workers import gate, planning
from workers.history import Historian
from workers.providers.reply import Reply

MODEL = "test/model"
OTHER_MODEL = "test/other"
USAGE = Usage(input=1000, output=100)
DROPPED = Failure(ErrorKind.TRANSPORT, "ConnectionResetError(104)", transient=True)
RATE_LIMITED = Failure(ErrorKind.RATE_LIMIT, "HTTP 429", transient=True, retry_after=30)
UNAUTHORIZED = Failure(ErrorKind.AUTH, "HTTP 401")
_call_numbers = count(1)


def text(words):
    return PartDraft(0, PartType.TEXT, words)


def reasoning(words):
    return PartDraft(0, PartType.REASONING, words)


def call(name, **arguments):
    call_id, size = f"call_{next(_call_numbers)}", len(json.dumps(arguments))
    return PartDraft(
        0, PartType.TOOL, call_id=call_id, name=name, input=arguments, input_bytes=size
    )


def cut_call(name, raw='{"command": "ma', reason=NotRun.STREAM_DROPPED):
    return replace(call(name), input=None, raw_input=raw, input_bytes=len(raw), not_run=reason)


def task(description, prompt="Do it.", **more):
    return call("task", description=description, prompt=prompt, **more)


class Record:
    """Plays the worker's part. Each method leaves the turn at its next boundary."""

    def __init__(self):
        self.worker = Worker.objects.create(name="test", slots=8)
        self._historians = {}

    def start(self, prompt="Go.", **options):
        options = {"model": MODEL, "actor": "admin", "approvals": "auto", **options}
        return lifecycle.create_session(prompt=prompt, **options)

    def turn(self, session):
        return self.fresh(session).current_turn

    def fresh(self, session):
        return Session.objects.get(pk=session.pk)

    def calls(self, session):
        return list(session.parts.filter(type="tool").order_by("attempt__position", "index"))

    def children(self, session):
        return list(session.children.order_by("pk"))

    def lease(self, session):
        """Claims the current turn if need be, skipping any backoff."""
        turn = self.turn(session)
        if turn.state == "running":
            return lifecycle.Lease(session.root_id, session.pk, turn.pk, turn.fence)
        Turn.objects.filter(pk=turn.pk, wake_at__isnull=False).update(wake_at=timezone.now())
        lease = lifecycle.claim(turn.pk, self.worker.pk)
        assert lease, f"the turn is {turn.state} {turn.waiting_for}"
        return lease

    def advance(self, session):
        """Starts the next call, or parks the turn for its approval or its subagents."""
        return lifecycle.advance(self.lease(session))

    def stream(self, session, *parts):
        """Leaves an attempt open, with these parts stored so far."""
        lease = self.lease(session)
        step = lifecycle.advance(lease)
        assert isinstance(step, lifecycle.Ask), step
        historian = self._historians.setdefault(lease, Historian(session.pk))
        plan = planning.plan(step.session, step.turn, historian=historian)
        assert plan == planning.plan(step.session, step.turn), "what a worker keeps is out of date"
        attempt = lifecycle.start_attempt(lease, plan.asking)
        drafts = [(new_id(), replace(part, index=index)) for index, part in enumerate(parts)]
        for part_id, draft in drafts:
            lifecycle.start_part(lease, attempt, part_id, draft)
        chunks = [(part_id, 0, draft.text) for part_id, draft in drafts if draft.text]
        lifecycle.checkpoint([lifecycle.Checkpoint(lease, chunks)])
        return OpenAttempt(lease, attempt, plan, drafts)

    def reply(self, session, *parts, **how):
        """A whole reply. If it has calls, the first is started or waits for approval."""
        open_attempt = self.stream(session, *parts)
        if open_attempt.end(**how):
            lifecycle.advance(open_attempt.lease)
        return Attempt.objects.get(pk=open_attempt.attempt.pk)

    def drop(self, session, *parts, failure=DROPPED):
        """With parts the turn is interrupted. Without, it waits to retry or fails."""
        return self.reply(session, *parts, failure=failure)

    def run_tool(self, session, output="ok", ok=True, **result):
        """Finishes the running call, or the one that was just approved."""
        lease = self.lease(session)
        running = session.parts.filter(state="running").first() or lifecycle.advance(lease).call
        lifecycle.finish_tool(lease, running.pk, ToolResult(ok, output, **result))
        lifecycle.advance(lease)

    def lapse(self, session):
        """The worker stops renewing, and no sweeper has come yet."""
        past = timezone.now() - timedelta(seconds=1)
        Turn.objects.filter(pk=self.lease(session).turn_id).update(lease_expires_at=past)

    def lose_worker(self, session):
        self.lapse(session)
        lifecycle.expire(self.turn(session).pk, session.root_id, timezone.now())

    def stop(self, session, actor="admin"):
        lifecycle.stop(session.pk, actor, grace=0)


class OpenAttempt:
    def __init__(self, lease, attempt, plan, drafts):
        self.lease, self.attempt, self.plan, self.drafts = lease, attempt, plan, drafts

    def end(
        self,
        ending=Ending.STOP,
        failure=None,
        usage=USAGE,
        exchange=None,
        partial_usage=None,
        context_tokens=None,
    ):
        """Returns whether the turn goes on."""
        usage, ending = (partial_usage, None) if failure else (usage, ending)
        parts = [draft for _, draft in self.drafts]
        reply = Reply(parts, ending, failure, exchange=exchange or Exchange())
        verdict = gate.judge(reply, self.plan.situation_now(), django_settings.TURNWATCH.runner)
        outcome = lifecycle.Outcome(
            parts=self.drafts,
            usage=usage,
            cost_usd=usage and catalog.cost_of(self.attempt.model, usage),
            context_tokens=context_tokens,
            ending=ending or "",
            exchange=exchange,
        )
        return lifecycle.end_attempt(self.lease, self.attempt.pk, outcome, verdict)


@pytest.fixture
def configure(settings):
    """`configure(max_steps=2)` changes the runner's settings; `providers=` adds providers."""

    def change(providers=None, **runner):
        config = settings.TURNWATCH
        settings.TURNWATCH = replace(
            config,
            runner=replace(config.runner, **runner),
            providers={**config.providers, **(providers or {})},
        )

    return change


@pytest.fixture
def record(db, configure):
    prices = {"model": Price(input=3, output=15), "other": Price(input=1, output=5)}
    provider = Provider(
        protocol="openai-chat", models=list(prices), prices=prices, context_window=1_000_000
    )
    configure(providers={"test": provider})
    yield Record()
    assert [str(breach) for breach in laws.breaches()] == []
