"""Reads one call. Codex gives a result as plain text, whatever became of the call."""

import re
import shlex
from contextlib import suppress
from typing import Any

import msgspec

from sessions_app.mirrors.codex import edits
from sessions_app.mirrors.codex.shapes import Announced, Work
from sessions_app.mirrors.transcripts.lines import row_in
from sessions_app.mirrors.transcripts.story import Call
from sessions_app.vocabulary import Effect, ErrorKind, NotRun, ToolState

SHELL, PATCH, SCRIPT = "shell", "apply_patch", "exec"
# These start a subagent or give it more work, and return at once.
DELEGATING = ("spawn_agent", "send_input", "followup_task")

_SHELLS = ("exec_command", "shell", "shell_command")
_READING = (
    *("close_agent", "get_goal", "list_agent_models", "list_agents", "list_mcp_resources"),
    *("read_mcp_resource", "request_user_input", "request_user_input_async", "sleep"),
    *("tool_search", "update_plan", "view_image", "wait", "wait_agent", "web_search"),
)
_REFUSALS = {
    NotRun.MALFORMED: re.compile("failed to parse function arguments"),
    NotRun.UNKNOWN_TOOL: re.compile("unsupported (custom tool )?call"),
    NotRun.DENIED: re.compile(
        r"\w+ failed: .{0,60}Rejected\(|(exec command|patch) rejected by user"
        r"|approval policy is \w+; reject"
    ),
    NotRun.BLOCKED: re.compile("patch rejected"),
}
_STOPPED = re.compile(r"(Wall time: .*\n)?aborted( by user.*)?\Z")
_FAILED = re.compile(r"\w+ (verification )?failed\b")
# The lines that Codex puts before an output.
_PREAMBLE = re.compile(r"(?:Chunk ID|Exit code|Wall time|Script )(?:.*\n){1,6}?Output:\n\n?")
_EXIT = re.compile(r"(?:Process exited with code|Exit code:) (-?\d{1,9})")
_GOES_ON = re.compile(r"running with (session|cell) ID (\w+)")


class Result(msgspec.Struct):
    output: str
    exit_code: int | None = None
    has_failed: bool = False
    # Set if the work has not ended: how later calls name it.
    handle: str = ""


def announced(said: Announced, at: int, may_ask: bool) -> Call:
    """`may_ask`: Codex can ask a person about any call, by rules that it does not store."""
    name, given = SHELL if said.name in _SHELLS else said.name, _input(said)
    call = Call(call_id=said.call_id, name=name, effect=Effect.CHANGES, input=given, started_at=at)
    if (said.namespace or "").startswith("mcp"):
        call.name = f"{said.namespace}__{said.name}"
    elif name in DELEGATING:
        call.effect = Effect.DELEGATES
    elif name in _READING or (name == "write_stdin" and not (given or {}).get("chars")):
        call.effect = Effect.READS
    if given is None:
        call.started_at = None
        return call
    if name == SHELL:
        call.input = {
            "command": _command(given.pop("cmd", "") or given.pop("command", "")),
            **given,
        }
    elif name == PATCH:
        patch = str(given.get("input", ""))
        call.input = {"path": ", ".join(edits.paths_in(patch)), "patch": patch}
        call.diff = edits.proposed(patch)
    elif name == SCRIPT:
        call.input = {"command": given.get("input", "")}
    elif call.effect == Effect.DELEGATES:
        about = given.get("task_name") or given.get("message") or given.get("target") or ""
        call.input = {"description": str(about).partition("\n")[0][:200], **given}
    asks = "require_escalated" in str(
        given.get("input" if name == SCRIPT else "sandbox_permissions")
    )
    call.start_is_unsure = asks or (may_ask and call.effect == Effect.CHANGES and name != SCRIPT)
    return call


def result_in(text: str) -> Result:
    preamble = _PREAMBLE.match(text)
    if preamble is None:
        return _wrapped(text) or Result(text, has_failed=bool(_FAILED.match(text)))
    status, going = _EXIT.search(preamble[0]), _GOES_ON.search(preamble[0])
    return Result(
        text[preamble.end() :],
        int(status[1]) if status else None,
        text.startswith(("Script failed", "Script terminated")),
        f"{going[1]} {going[2]}" if going else "",
    )


def handle_of(poll: Call) -> str:
    """The work that this call asks after."""
    kind = {"write_stdin": "session", "wait": "cell"}.get(poll.name)
    return f"{kind} {(poll.input or {}).get(f'{kind}_id')}" if kind else ""


def was_stopped(text: str) -> bool:
    return bool(_STOPPED.match(text[:300]))


def ends_unfinished(call: Call, text: str, at: int) -> bool:
    """Settles a call whose result says that it was refused or stopped."""
    start = text[:300]
    reason = next((reason for reason, words in _REFUSALS.items() if words.match(start)), None)
    if reason:
        call.state, call.reason, call.ended_at = ToolState.NOT_RUN, reason, at
    elif was_stopped(text) and not call.state:
        call.state, call.reason = ToolState.INTERRUPTED, ErrorKind.CANCELLED
        call.summary, call.ended_at = "stopped", at
        if call.effect == Effect.DELEGATES:
            call.state = ToolState.DROPPED
    return bool(reason) or call.state in (
        ToolState.INTERRUPTED,
        ToolState.DROPPED,
        ToolState.NOT_RUN,
    )


def settle(call: Call, result: Result, at: int) -> None:
    has_failed = result.has_failed or bool(result.exit_code)
    call.state, call.reason = (
        (ToolState.FAILED, "error") if has_failed else (ToolState.COMPLETED, "")
    )
    call.output, call.summary, call.ended_at = result.output, "", at
    if call.name == SHELL and result.exit_code is not None:
        call.exit_code, call.summary = result.exit_code, f"exit {result.exit_code}"
    if has_failed:
        call.diff = ""


def settle_by_account(call: Call, work: Work, folder: str, at: int) -> None:
    if work.status == "declined":
        call.state, call.reason, call.ended_at = ToolState.NOT_RUN, NotRun.DENIED, at
        return
    output = work.aggregated_output or (work.stdout or "") + (work.stderr or "") or call.output
    settle(call, Result(output, work.exit_code, work.status == "failed"), at)
    if work.exit_code == -1:
        call.state, call.reason = ToolState.INTERRUPTED, ErrorKind.UNFINISHED
        call.exit_code, call.summary = None, "killed"
    if work.changes and call.state == ToolState.COMPLETED:
        call.diff = edits.made(work.changes, folder)


def unannounced(work: Work, folder: str, started_at: int) -> Call:
    """A script made this call, or a person did. Codex stores it only once it is over."""
    name, given = f"{work.server}__{work.tool}", work.arguments
    if work.command:
        name, given = SHELL, {"command": _command(work.command)}
    elif work.changes:
        paths = sorted(edits.within(folder, path) for path in work.changes)
        name, given = PATCH, {"path": ", ".join(paths)}
    given = given if isinstance(given, dict) else {}
    return Call(
        call_id=work.id, name=name, effect=Effect.CHANGES, input=given, started_at=started_at
    )


def _input(said: Announced) -> dict[str, Any] | None:
    if said.input is not None:
        return {"input": said.input}
    if isinstance(said.arguments, str):
        return row_in(said.arguments.encode() or b"{}")
    return dict(said.arguments or {})


def _command(given: Any) -> str:
    if not isinstance(given, list):
        return str(given)
    words = list(map(str, given))
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)


def _wrapped(text: str) -> Result | None:
    """Older versions give a command's result as JSON."""
    if text.startswith('{"output":'):
        with suppress(KeyError, TypeError, ValueError):
            found = row_in(text.encode()) or {}
            return Result(str(found["output"]), int(found["metadata"]["exit_code"]))
    return None
