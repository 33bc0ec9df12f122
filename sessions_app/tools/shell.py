"""The shell tool. Without the sandbox, a command can do all that the worker's user can."""

import errno
import shutil
from collections.abc import Callable
from functools import partial, reduce
from typing import Annotated

from msgspec import Meta

from sessions_app.inheritance import environment_without
from sessions_app.tools.context import Context, ToolError, system_text
from sessions_app.tools.output import Output
from sessions_app.tools.process import Ended, supervise
from sessions_app.tools.tool import Arguments, Tool
from sessions_app.values import ToolResult

_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}


class Shell(Arguments, frozen=True):
    """Run a shell command in the workspace and return its output. Each call is a new shell with
    no input and no terminal. Background processes are stopped when the command ends. Of long
    output you get the start and the end, and a name by which to read the rest."""

    command: Annotated[str, Meta(min_length=1)]
    timeout_seconds: Annotated[float, Meta(ge=0.01, le=86_400)] = 120


def shell(call: Shell, context: Context) -> ToolResult:
    output = Output(context.on_output, context.memory.keep_output)
    try:
        ended = _runner(context)(
            [shutil.which("bash") or "/bin/sh", "-c", "--", system_text(call.command, "command")],
            folder=context.workspace,
            env=environment_without(context.hidden_env) | _UNATTENDED,
            seconds=call.timeout_seconds,
            cancelled=context.cancelled,
            on_bytes=output.add,
        )
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        raise ToolError(
            "command too long", "The command is too long. Write it to a file and run that."
        ) from error

    output.flush()
    text = output.text()
    if ended.left_processes:
        text = _noted(text, "Processes left in the background were stopped.")
    text = reduce(_noted, ended.notes, text)
    if ended.status is None:
        summary, code = f"timed out after {call.timeout_seconds:g} s", None
    elif ended.status < 0:
        summary, code = f"killed by signal {-ended.status}", 128 - ended.status
    else:
        summary, code = f"exit {ended.status}", ended.status
    text = text if code == 0 else _noted(text, summary)
    return ToolResult(
        code == 0, text, summary, code, path=output.name, blocked_hosts=ended.blocked_hosts
    )


def _runner(context: Context) -> Callable[..., Ended]:
    if context.bounds is None:
        return supervise
    # Imported here, since every search starts a process that imports the tools.
    from sessions_app.tools.sandbox import launching

    return partial(launching.run, context.bounds, context.memory.keep_blocked)


def _noted(text: str, note: str) -> str:
    separator = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{separator}[{note}]"


TOOL = Tool("shell", Shell, shell, subject="command", always="command")
