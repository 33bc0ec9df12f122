"""The shell tool. It is not a sandbox: a command can do all that the worker's user can."""

import errno
import os
import shutil

from sessions_app.values import ToolResult
from workers.tools.context import Context, ToolError, system_text
from workers.tools.output import Output
from workers.tools.process import supervise
from workers.tools.specs import Shell

_HIDDEN_PREFIXES = ("TURNWATCH_", "DJANGO_", "CELERY_", "AWS_CONTAINER_")
_HIDDEN = frozenset(
    {
        "DATABASE_URL",
        "PGPASSWORD",
        "REDIS_URL",
        "OPENCODE_PASSWORD",
        "OPENCODE_SERVER_PASSWORD",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
        "AWS_ACCESS_KEY_ID",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AZURE_OPENAI_API_KEY",
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "OPENAI_API_KEY",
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


def shell(call: Shell, context: Context) -> ToolResult:
    output = Output(context.on_output)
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

    text = output.text()
    if ended.left_processes:
        text = _noted(text, "Processes left in the background were stopped.")
    if ended.status == 0:
        return ToolResult(True, text, "exit 0", 0)
    if ended.status is None:
        summary, code = f"timed out after {call.timeout_seconds:g} s", None
    elif ended.status < 0:
        summary, code = f"killed by signal {-ended.status}", 128 - ended.status
    else:
        summary, code = f"exit {ended.status}", ended.status
    return ToolResult(False, _noted(text, summary), summary, code)


def _environment(hidden: frozenset[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in hidden and name not in _HIDDEN and not name.startswith(_HIDDEN_PREFIXES)
    } | _UNATTENDED


def _noted(text: str, note: str) -> str:
    separator = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{separator}[{note}]"
