"""Runs one call in a thread of its own, so that neither a slow disk nor a flood holds the loop."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sessions_app.text import clip, storable
from sessions_app.tools import REGISTRY, Tool
from sessions_app.tools.context import Context, Memory, ToolError
from sessions_app.tools.sandbox.bounds import Bounds
from sessions_app.values import ToolResult
from workers.tools import specs

logger = logging.getLogger(__name__)

_Action = Callable[[str, dict[str, Any], Context], ToolResult]
# A command is gone well within this. Only a disk that does not answer is left behind.
_CANCEL_SECONDS = 5


async def run(
    name: str,
    input: dict[str, Any],
    *,
    workspace: Path,
    hidden_env: frozenset[str] = frozenset(),
    on_output: Callable[[str], None] = lambda text: None,
    memory: Memory | None = None,
    approved_diff: str = "",
    bounds: Bounds | None = None,
    toolset: Mapping[str, Tool[Any]] = REGISTRY,
) -> ToolResult:
    """Raises only CancelledError, and that once the call's processes are gone.

    `on_output` is called on the loop, and never after this returns.
    """
    loop = asyncio.get_running_loop()

    def forward(text: str) -> None:
        loop.call_soon_threadsafe(on_output, text)

    context = Context(
        workspace,
        hidden_env,
        forward,
        memory=memory or Memory(),
        approved_diff=approved_diff,
        bounds=bounds,
    )
    return await _in_a_thread(partial(_run, toolset), name, input, context)


async def preview(
    name: str,
    input: dict[str, Any],
    *,
    workspace: Path,
    memory: Memory | None = None,
    bounds: Bounds | None = None,
) -> ToolResult:
    """The diff that the call would make, or the failure that it would meet. Nothing is changed."""
    context = Context(
        workspace, frozenset(), lambda text: None, memory=memory or Memory(), bounds=bounds
    )
    return await _in_a_thread(_preview, name, input, context)


async def _in_a_thread(
    action: _Action, name: str, input: dict[str, Any], context: Context
) -> ToolResult:
    loop = asyncio.get_running_loop()
    # The loop's own pool is small: long commands would starve it, and each other.
    thread = ThreadPoolExecutor(1, "tool")
    try:
        work = loop.run_in_executor(thread, _settle, action, name, input, context)
    except RuntimeError as error:
        return ToolResult(False, f"The tool could not start: {error}.", "could not start")
    finally:
        thread.shutdown(wait=False)
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        context.cancelled.set()
        deadline = loop.time() + _CANCEL_SECONDS
        while not work.done() and loop.time() < deadline:
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work], timeout=deadline - loop.time())
        raise


def _settle(action: _Action, name: str, input: dict[str, Any], context: Context) -> ToolResult:
    try:
        _require_runnable(name, input, context)
        result = action(name, input, context)
    except ToolError as error:
        result = ToolResult(False, str(error), error.summary)
    except OSError as error:
        cause = error.strerror or type(error).__name__
        subject = clip(str(input.get("path") or name), 200)
        result = ToolResult(False, f"{subject}: {cause}.", cause.lower())
    except Exception:
        logger.exception("The %s tool raised", name)
        result = ToolResult(False, "The tool failed on an error in Turnwatch.", "internal error")
    return replace(result, output=storable(result.output), diff=storable(result.diff))


def _require_runnable(name: str, input: dict[str, Any], context: Context) -> None:
    if problem := specs.check(name, input, REGISTRY):
        raise ToolError("bad call", problem[1])
    if not context.workspace.is_dir():
        raise ToolError("no workspace", f"The workspace, {context.workspace}, does not exist.")


def _run(
    toolset: Mapping[str, Tool[Any]], name: str, input: dict[str, Any], context: Context
) -> ToolResult:
    if (tool := toolset.get(name)) is None:
        raise ToolError("bad call", f"This session does not have the tool {name}.")
    if tool.run is None:
        raise ToolError("bad call", f"Only a session's runner can run {name}.")
    return tool.run(tool.parse(input), context)


def _preview(name: str, input: dict[str, Any], context: Context) -> ToolResult:
    tool = REGISTRY[name]
    return ToolResult(
        True, "", diff=tool.preview(tool.parse(input), context) if tool.preview else ""
    )
