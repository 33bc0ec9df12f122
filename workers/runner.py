"""The agent loop: carries one claimed turn until it ends, waits or is taken away."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, assert_never
from uuid import UUID

from django.conf import settings

from sessions_app import captures, lifecycle, tools
from sessions_app.files.measuring import Before
from sessions_app.files.surveying import Survey
from sessions_app.lifecycle import Ask, Lease, LeaseLost, Outcome, RunTool, StopRequested
from sessions_app.lifecycle.attempts import start_parts
from sessions_app.lifecycle.steps import Preview, TakeSnapshot
from sessions_app.models import Attempt, Part, Session
from sessions_app.refusals import Refused
from sessions_app.values import Failure, PartDraft
from sessions_app.vocabulary import Approvals, Effect, ErrorKind, PartType, Purpose
from workers import calls, confinement, gate, preparing, pricing
from workers.advancing import Begun, Next, go_on
from workers.batches import Batches
from workers.opening import Opened, Opener
from workers.providers.capture import Wiretap
from workers.providers.reply import Reply
from workers.providers.request import Request
from workers.recorder import Recorder
from workers.snapshots import Follower
from workers.writer import COMMON_LANE

if TYPE_CHECKING:
    from workers.engine import Engine

logger = logging.getLogger(__name__)

# A request that lasts this long is stored once meanwhile, in case its worker is killed.
EARLY_CAPTURE_SECONDS = 3


class TurnRun:
    def __init__(
        self,
        engine: "Engine",
        lease: Lease,
        lane: Hashable = COMMON_LANE,
        begun: Begun | None = None,
    ) -> None:
        self.lease = lease
        # Set while something streams, for the engine's checkpoints.
        self.recorder: Recorder | None = None
        self._engine = engine
        self.database = engine.database.in_lane(lane, lease.root_id)
        self._cut_by = Failure(ErrorKind.CANCELLED)
        self._files = Follower(lease, self.database)
        self._opener = begun.opener if begun else Opener(lease)
        # The parts that have begun, on their way to the writer.
        self._starts: Batches[tuple[UUID, PartDraft]] | None = None
        self._digester = captures.Digester()
        # The files as they are before the call that starts next, or is running.
        self._before: Before | None = None
        self._work = asyncio.create_task(self._loop(begun))

    def interrupt(self, failure: Failure) -> None:
        if not self._work.cancelling():
            self._cut_by = failure
            self._work.cancel()

    async def finished(self) -> None:
        try:
            is_cut = await self._come_to_rest()
        finally:
            await self._files.leave()
        if is_cut and self._files.has_begun:
            await self._files.finish_cut_calls()

    async def _come_to_rest(self) -> bool:
        """Returns whether the turn was cut."""
        try:
            await self._work
            return False
        except LeaseLost:
            logger.warning("Turn %s is no longer this worker's.", self.lease.turn_id)
        except (asyncio.CancelledError, StopRequested):
            await self._give_up(self._cut_by)
        except Refused as refusal:
            await self._give_up(Failure(ErrorKind.INVALID_REQUEST, sentence=str(refusal)))
        except Exception as error:
            logger.exception("Turn %s hit an error of ours.", self.lease.turn_id)
            await self._give_up(Failure(ErrorKind.INTERNAL, type(error).__qualname__))
        return True

    async def _give_up(self, failure: Failure) -> None:
        self.store_starts()
        streamed = self.recorder.everything() if self.recorder else {}
        self.recorder = None
        with suppress(LeaseLost):
            await self.database.write(lifecycle.give_up, self.lease, failure, streamed)

    def store_starts(self) -> None:
        """Ahead of any write that needs the parts' rows."""
        if self._starts:
            self._starts.release()

    async def _loop(self, begun: Begun | None) -> None:
        result: Callable[[], bool | None] | None = None
        while True:
            asked_at = begun.at if begun else time.time()
            step = begun.step if begun else await self._go_on(result)
            begun = None
            self.recorder = self._starts = None
            match step:
                case Ask():
                    result = await self._ask(await self._open(step))
                case Opened():
                    await confinement.require(step.session)
                    result = await self._ask(step)
                case TakeSnapshot(call, workspace, session):
                    await confinement.require(session)
                    result = None
                    self._before = await self._files.before(
                        call.pk, call.name, call.input, workspace
                    )
                case Preview():
                    result = self._before = None
                    if not await calls.preview(step, self.lease, self.database):
                        return
                case RunTool():
                    await self._confirm_lease(asked_at)
                    result = await self._run_tool(step)
                case StopRequested():
                    raise step
                case None:
                    return
                case _:
                    assert_never(step)

    def _go_on(self, result: Callable[[], bool | None] | None) -> asyncio.Future[Next]:
        hand_back = self._engine.draining
        return self.database.write(go_on, self.lease, result, hand_back, self._before, self._opener)

    async def _confirm_lease(self, confirmed_at: float) -> None:
        """A worker that was frozen since it last wrote may have lost the turn, so it asks."""
        while time.time() - confirmed_at > settings.TURNWATCH.runner.lease_seconds / 2:
            confirmed_at = time.time()
            await self.database.write(lifecycle.confirm, self.lease)

    async def _run_tool(self, step: RunTool) -> Callable[[], None]:
        """Returns the write that stores the result."""
        call, before, self._before = step.call, self._before, None
        finish = partial(lifecycle.finish_tool, self.lease, call.pk)
        if call.attempt.purpose == Purpose.PREPARE:
            return partial(finish, await preparing.run(step.session))
        self.recorder = recorder = Recorder(self.lease, self._engine.publish)
        result = await calls.run(step, recorder, calls.Recorded(call, self.lease, self.database))
        recorder.close()
        store: Callable[[], None] = partial(finish, result)
        last = None
        if before and before.part_id == call.pk:
            with self._storing_if_cut(store):
                after = await self._files.after(call, before, result.ok)
            store, last = partial(finish, result, after), after.survey
        if (following := step.following) and following.may_change:
            with self._storing_if_cut(store):
                await self._look_ahead(step.session, following.pk, following, last)
        return store

    async def _look_ahead(
        self, session: Session, part_id: UUID, call: Part | PartDraft, last: Survey | None = None
    ) -> None:
        """Takes the next call's snapshot now, so that one write ends this step and starts that."""
        if session.approvals == Approvals.AUTO or session.grants or session.allow:
            self._before = await self._files.before(
                part_id, call.name, call.input, session.workspace, last, may_be_first=False
            )

    @contextmanager
    def _storing_if_cut(self, store: Callable[[], bool | None]) -> Iterator[None]:
        """A result that is known is kept, whatever ends the turn while a snapshot is taken."""
        self.store_starts()
        try:
            yield
        except BaseException:
            self.database.submit(store)
            raise

    async def _open(self, step: Ask) -> Opened:
        await confinement.require(step.session)
        if step.may_follow_a_cut:
            await self._files.finish_cut_calls(before_going_on=True)
        return await self._opener.open(step, self.database)

    async def _ask(self, step: Opened) -> Callable[[], bool]:
        """One request. Returns the write that ends its attempt."""
        plan, attempt, self._before = step.plan, step.attempt, None
        self._starts = starts = Batches(partial(start_parts, self.lease, attempt), self._store)
        self.recorder = recorder = Recorder(
            self.lease, self._engine.publish, lambda part_id, draft: starts.add((part_id, draft))
        )
        if plan.unsendable:
            reply = Reply(failure=plan.unsendable)
        else:
            reply = await self._send(plan.request, attempt, recorder)
        recorder.close()
        starts.hold()  # A reply that came all at once is stored in one write, with its end.

        calls.check(reply, step.toolset)
        verdict = gate.judge(reply, plan.situation_now(), settings.TURNWATCH.runner)
        cost = await pricing.cost_without_stalling(attempt.model, reply)
        outcome = Outcome(
            parts=[(recorder.part_id(part.index), part) for part in reply.parts],
            usage=reply.usage,
            cost_usd=cost,
            cost_is_lower_bound=reply.usage_is_partial,
            findings=reply.findings,
            context_tokens=reply.context_tokens,
            ending=reply.ending or "",
            raw_finish=reply.raw_finish or "",
            finish_detail=reply.finish_detail,
            carry=reply.carry,
            socket_failed=reply.socket_failed,
            exchange=reply.exchange,
            digests=self._digester.digests_of(reply.exchange.request_body),
        )
        store = partial(lifecycle.end_attempt, self.lease, attempt.pk, outcome, verdict)
        runnable = (p for p in outcome.parts if p[1].type == PartType.TOOL and not p[1].not_run)
        first = None if reply.failure else next(runnable, None)
        if first and tools.effect_of(first[1].name) == Effect.CHANGES:
            with self._storing_if_cut(store):
                await self._look_ahead(step.session, *first)
        return store

    async def _send(self, request: Request, attempt: Attempt, recorder: Recorder) -> Reply:
        capture = Wiretap()
        early: asyncio.TimerHandle

        def store_capture() -> None:
            if capture.exchange.url:
                self._store(lifecycle.store_capture, self.lease, attempt, capture.so_far())

        def store_unless_turns_wait() -> None:
            nonlocal early
            if self._engine.has_turns_waiting:
                early = loop.call_later(EARLY_CAPTURE_SECONDS, store_unless_turns_wait)
            else:
                store_capture()

        loop = asyncio.get_running_loop()
        early = loop.call_later(EARLY_CAPTURE_SECONDS, store_unless_turns_wait)
        try:
            return await self._engine.providers.send(request, recorder, capture)
        except asyncio.CancelledError:
            store_capture()
            raise
        finally:
            early.cancel()

    def _store(self, write: Callable[..., None], *arguments: object) -> None:
        """Not awaited, so that the stream is never held up by the database."""
        self.database.write(write, *arguments).add_done_callback(self._check_stored)

    def _check_stored(self, stored: asyncio.Future[None]) -> None:
        if error := stored.exception():
            self.interrupt(Failure(ErrorKind.INTERNAL, type(error).__qualname__))
