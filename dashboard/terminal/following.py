"""Tells a session's events as lines, until the session has nothing left to do."""

import asyncio
from contextlib import aclosing
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from dashboard.live.feed import follow
from dashboard.live.shared import read
from dashboard.live.stored import Delta
from dashboard.terminal import approvals
from dashboard.terminal.screen import Screen
from sessions_app import told
from sessions_app.models import Event, Part, Session, Turn, Worker
from sessions_app.timeline.wording import describe_call
from sessions_app.vocabulary import (
    EventType,
    Finish,
    PartType,
    Purpose,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)

WORKER_POLL_SECONDS = 1
_OPENINGS: dict[str, str] = {
    Purpose.COMPACTION: "Summarizing the older steps, to fit the context window.",
    Purpose.PREPARE: "Turnwatch prepares the workspace.",
    Purpose.SETUP: "Turnwatch runs setup.",
    Purpose.CHECK: "Turnwatch runs the check.",
}


class Follower:
    def __init__(self, session: Session, screen: Screen, actor: str) -> None:
        self._id: UUID = session.pk
        self._url = settings.PUBLIC_URL + session.get_absolute_url()
        self._screen, self._actor = screen, actor
        self._spoken: set[str] = set()
        self._is_compacting = False

    async def run(self) -> None:
        self._screen.remark(f"Session {self._url}")
        helpers = [
            asyncio.create_task(approvals.attend(self._id, self._url, self._screen, self._actor)),
            asyncio.create_task(self._mind_workers()),
        ]
        try:
            await self._narrate()
        finally:
            for helper in helpers:
                helper.cancel()
            self._screen.end_line()

    async def _narrate(self) -> None:
        async with aclosing(follow(self._id)) as batches:
            async for batch in batches:
                for item in batch:
                    if isinstance(item, Delta):
                        self._screen.reply(item.text if item.part_id in self._spoken else "")
                    elif item.type == EventType.TURN_SETTLED and await self._is_last(item):
                        return
                    else:
                        await self._tell(item)

    async def _is_last(self, settled: Event) -> bool:
        """A resume or a queued prompt takes its place in the same transaction."""
        return await read(Session.objects.filter(pk=self._id, current_turn=settled.turn_id).exists)

    async def _tell(self, event: Event) -> None:
        remark, data = self._screen.remark, event.data
        match event.type:
            case EventType.ATTEMPT_STARTED:
                self._tell_of_attempt(data)
            case EventType.PART_STARTED if data["part_type"] in (PartType.TEXT, PartType.REFUSAL):
                self._screen.end_line()
                if not self._is_compacting:
                    self._spoken.add(str(event.part_id))
            case EventType.ATTEMPT_SETTLED if data["error"]:
                remark(data["error"]["message"], "yellow")
            case EventType.ATTEMPT_SETTLED if data["finish"] == Finish.LENGTH:
                remark("The reply was cut short at the token limit.", "yellow")
            case EventType.TURN_WAITING if data["waiting_for"] == WaitingFor.RETRY:
                remark(await read(lambda: _retry_line(event)))
            case EventType.TURN_CREATED if data["trigger"] == Trigger.RESUME:
                remark("Resuming: the step that was cut is taken up again.", "yellow")
            case EventType.TURN_CREATED if data["state"] == TurnState.WAITING:
                remark(f"Waiting for another session to complete. Release it at {self._url}")
            case EventType.TURN_STALLED if data["stalled"]:
                remark("Stalled: the turn is alive, but makes no progress.", "yellow")
            case EventType.TOOL_RUNNING | EventType.TOOL_SETTLED:
                remark(*await read(lambda: _call_line(event)))
            case _:
                pass  # The terminal tells of a few events only, and a new one is not among them.

    def _tell_of_attempt(self, data: dict[str, Any]) -> None:
        self._is_compacting = data["purpose"] == Purpose.COMPACTION
        if data["purpose"] in _OPENINGS:
            self._screen.remark(_OPENINGS[data["purpose"]])
        if data.get("fallback_for") and data["number"] > 1:
            news = f"Asking {data['model']} in place of {data['fallback_for']}."
            self._screen.remark(news, "yellow")

    async def _mind_workers(self) -> None:
        had_worker = True
        while True:
            has_worker = await read(Worker.objects.alive().exists)
            if had_worker and not has_worker:
                advice = "No worker is alive, so this waits. Start one with `turnwatch up`."
                self._screen.remark(advice, "yellow")
            had_worker = has_worker
            await asyncio.sleep(WORKER_POLL_SECONDS)


def _retry_line(event: Event) -> str:
    wake_at = Turn.objects.filter(pk=str(event.turn_id)).values_list("wake_at", flat=True).first()
    seconds = round((wake_at - timezone.now()).total_seconds()) if wake_at else 0
    return f"Trying again in {seconds} s." if seconds > 0 else "Trying again."


def _call_line(event: Event) -> tuple[str, str]:
    call = Part.objects.get(pk=str(event.part_id))
    subject = " ".join(describe_call(call).split())
    if event.type == EventType.TOOL_RUNNING:
        return f"> {subject}", "cyan"
    if call.state == ToolState.NOT_RUN:
        return f"- {subject}: not run, {told.why_not_run(call)}", "dim"
    if call.state == ToolState.INTERRUPTED:
        return f"  {call.name}: started, outcome unknown", "yellow"
    what = subject if call.is_task else call.name
    outcome = f"{call.state} ({call.summary})" if call.summary else call.state
    styles = {ToolState.COMPLETED.value: "dim", ToolState.FAILED.value: "red"}
    return f"  {what}: {outcome}", styles.get(call.state, "yellow")
