"""The shell tool. It is not a sandbox: a command can do all that the worker's user can."""

import errno
import os
import shutil
from typing import Annotated

from msgspec import Meta

from sessions_app.config.vendors import SECRET_VARIABLES
from sessions_app.tools.context import Context, ToolError, system_text
from sessions_app.tools.output import Output
from sessions_app.tools.process import supervise
from sessions_app.tools.tool import Arguments, Tool
from sessions_app.values import ToolResult

_HIDDEN_PREFIXES = ("TURNWATCH_", "DJANGO_", "CELERY_", "AWS_CONTAINER_")
_HIDDEN = SECRET_VARIABLES | frozenset(
    {
        "DATABASE_URL",
        "PGPASSWORD",
        "REDIS_URL",
        "OPENCODE_PASSWORD",
        "OPENCODE_SERVER_PASSWORD",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AZURE_OPENAI_API_KEY",
        "GOOGLE_APPLICATION_CREDENTIALS",
    }
)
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
    if context.bounds:
        raise ToolError("no sandbox", "The sandbox is not available, so nothing was run.")
    output = Output(context.on_output, context.memory.keep_output)
    try:
        ended = supervise(
            [shutil.which("bash") or "/bin/sh", "-c", "--", system_text(call.command, "command")],
            folder=context.workspace,
            env=_environment(context.hidden_env),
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
    if ended.status == 0:
        return ToolResult(True, text, "exit 0", 0, path=output.name)
    if ended.status is None:
        summary, code = f"timed out after {call.timeout_seconds:g} s", None
    elif ended.status < 0:
        summary, code = f"killed by signal {-ended.status}", 128 - ended.status
    else:
        summary, code = f"exit {ended.status}", ended.status
    return ToolResult(False, _noted(text, summary), summary, code, path=output.name)


def _environment(hidden: frozenset[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in hidden and name not in _HIDDEN and not name.startswith(_HIDDEN_PREFIXES)
    } | _UNATTENDED


def _noted(text: str, note: str) -> str:
    separator = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{separator}[{note}]"


TOOL = Tool("shell", Shell, shell, subject="command", always="command")
