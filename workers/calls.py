"""A worker's part in a call: checking what the model asked for, previewing it, and running it."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TypeVar

from django.db.models import QuerySet

from sessions_app import outputs, tool_names, toolsets
from sessions_app.lifecycle import Lease, LeaseLost, RunTool, blocks, steps
from sessions_app.models import Part, Session
from sessions_app.setup import reloading
from sessions_app.tools.context import Kept, Memory
from sessions_app.values import ToolResult
from sessions_app.vocabulary import PartType
from workers import confinement, equipping, mcp, tools
from workers.database import Access
from workers.equipping import equip as equip
from workers.providers.reply import Reply
from workers.recorder import Recorder
from workers.tools.slips import meant_by

logger = logging.getLogger(__name__)
T = TypeVar("T")


def check(reply: Reply, toolset: tools.Toolset | None = None) -> None:
    """Puts slips right, and marks the calls that cannot run. Those stay as the model sent them."""
    for call in reply.parts:
        if call.type == PartType.TOOL and call.input is not None and call.not_run is None:
            meant = meant_by(call.name, call.input, toolset)
            if problem := tools.check(meant.name, meant.input, toolset):
                call.not_run, call.explanation = problem
            else:
                call.name, call.input = meant.name, meant.input
                call.findings = [*call.findings, *meant.findings]


async def preview(step: steps.Preview, lease: Lease, database: Access) -> bool:
    """Returns whether this worker still holds the turn."""
    found = await tools.preview(
        step.call.name,
        step.call.input or {},
        workspace=Path(step.workspace),
        memory=Recorded(step.call, lease, database),
        bounds=await confinement.bounds_for(step.session),
    )
    return await database.write(steps.ask_with_preview, lease, step.call.pk, found)


async def run(step: RunTool, recorder: Recorder, memory: Memory | None = None) -> ToolResult:
    recorder.follow(0, step.call.pk)
    name, input = step.call.name, step.call.input or {}
    on_output = partial(recorder.text_added, 0)
    if tool_names.server_of(name):
        return await mcp.call(name, input, on_output, memory or Memory())
    if isinstance(memory, Recorded):
        await memory.give_nested_instructions(step.session)
    return await tools.run(
        name,
        input,
        workspace=Path(step.workspace),
        hidden_env=reloading.secret_variables(),
        on_output=on_output,
        memory=memory,
        approved_diff=step.call.diff,
        bounds=await confinement.bounds_for(step.session),
        toolset=toolsets.built_in(step.session),
    )


class Recorded(Memory):
    """What a tool may ask of its session's record. Made on the event loop, used in its thread."""

    def __init__(self, call: Part, lease: Lease, database: Access) -> None:
        self._call, self._lease, self._database = call, lease, database
        self._loop = asyncio.get_running_loop()

    def digest_of(self, name: str) -> str:
        digests = self._calls_on(name).exclude(digest="").values_list("digest", flat=True)
        return self._read(digests.first) or ""

    def output_named(self, name: str) -> str | None:
        call = self._read(self._calls_on(name).first)
        return self._read(partial(outputs.whole, call)) if call else None

    def keep_output(self, kept: Kept) -> None:
        write = partial(steps.keep_output, self._lease, self._call.pk, kept)
        self._database.submit(write).add_done_callback(_report)

    async def give_nested_instructions(self, session: Session) -> None:
        await equipping.give_nested_instructions(session, self._call, self._lease, self._database)

    def keep_blocked(self, hosts: list[str]) -> None:
        write = partial(blocks.keep_blocked, self._lease, self._call.pk, hosts)
        self._database.submit(write).add_done_callback(_report)

    def _calls_on(self, name: str) -> QuerySet[Part]:
        calls = Part.objects.filter(session=self._call.session_id, path=Part.path_for(name))
        return calls.order_by("-ended_at")

    def _read(self, read: Callable[[], T]) -> T:
        return asyncio.run_coroutine_threadsafe(self._database.read(read), self._loop).result()


def _report(stored: Future[None]) -> None:
    error = stored.exception()
    if error and not isinstance(error, LeaseLost):
        logger.error("A piece of a command's output was not stored.", exc_info=error)
