"""Reads a call and its result. Claude Code stores every ending but success as the same error."""

import os
import re
from pathlib import PurePath
from textwrap import dedent

from sessions_app.mirrors.claude_code import commands, edits, failures
from sessions_app.mirrors.claude_code.rows import child_id, string, table, text_of
from sessions_app.mirrors.transcripts.reading import Row
from sessions_app.mirrors.transcripts.story import Call
from sessions_app.values import Failure
from sessions_app.vocabulary import Effect, ErrorKind, NotRun, ToolState

_READING = (
    *("AskUserQuestion", "BashOutput", "EnterPlanMode", "ExitPlanMode", "Glob", "Grep", "LS"),
    *("ListAgents", "NotebookRead", "Read", "Skill", "TaskGet", "TaskList", "TaskOutput"),
    *("TodoWrite", "ToolSearch", "WebFetch", "WebSearch"),
)
_EFFECTS = dict.fromkeys(_READING, Effect.READS) | dict.fromkeys(
    ("Agent", "Task"), Effect.DELEGATES
)
_SHELLS = ("Bash", "PowerShell")
_PATHS = ("file_path", "notebook_path", "path")

# Versions and subagents that do not mark a refusal are known by how its text begins.
_REFUSALS = {
    NotRun.DENIED: re.compile(
        r"The user doesn't want to (proceed|take)|Claude requested permissions"
        r"|This command requires approval|This Bash command contains multiple operations"
        r"|(?!Exit code).* was blocked\. For security, Claude Code"
    ),
    NotRun.BLOCKED: re.compile(
        r"Permission to use \S+ .*has been denied|PreToolUse:\S+ hook error"
    ),
    NotRun.MALFORMED: re.compile(r"<tool_use_error>InputValidationError"),
    NotRun.UNKNOWN_TOOL: re.compile(r"<tool_use_error>Error: No such tool"),
    NotRun.CANCELLED: re.compile(
        r"<tool_use_error>(Sibling tool call errored|Cancelled: parallel)"
    ),
}
_EXIT = re.compile(r"Exit code (\d{1,9})\b")
_TIMED_OUT = re.compile(r"^Command timed out after", re.MULTILINE)
_SHUT_DOWN = "it was killed while Claude Code was shutting down"
_INTERRUPTED = "[Request interrupted by user"
_AGENT = re.compile(r"(?:agentId: |SendMessage with to: ')(\w{1,90})")
_EDGE_CHARACTERS = 1000


def announced(block: Row) -> Call:
    name, given = string(block, "name"), block.get("input")
    is_whole = isinstance(given, dict) and "__unparsedToolInput" not in given
    call = Call(
        call_id=string(block, "id"),
        name=name,
        effect=_EFFECTS.get(name, Effect.CHANGES),
        input=given if is_whole else None,
    )
    if name in edits.EDITING_TOOLS and call.input:
        call.diff = edits.proposed(call.input)
    return call


def plainly_changes(call: Call) -> bool:
    """Claude Code runs such a call alone, and records its start where it records any."""
    if call.name == "Bash":
        return commands.plainly_writes(string(call.input, "command"))
    return call.name in edits.EDITING_TOOLS


def is_same_input(stored: Row, asked: Row, folder: str) -> bool:
    """The hook is given paths in full, and options that were left out."""

    def spelled_out(given: Row) -> Row:
        return {
            key: os.path.normpath(PurePath(folder, value))
            if key in _PATHS and isinstance(value, str)
            else value
            for key, value in given.items()
            if value is not None and value is not False
        }

    return spelled_out(stored) == spelled_out(asked)


def settle(call: Call, block: Row, row: Row, at: int, session: str) -> None:
    """`session` is that of the call's subagent, if it started one."""
    if row.get("toolCallEnded") == "end_unknown":
        return  # A later process filled this in. It knows no more than we do.
    text, result = text_of(block.get("content")), table(row, "toolUseResult")
    is_error = bool(block.get("is_error"))
    if is_error and (reason := _why_not_run(call, row, text)):
        call.state, call.reason = ToolState.NOT_RUN, reason
    elif call.effect == Effect.DELEGATES:
        _settle_delegation(call, row, text, is_error)
        named = _AGENT.findall(text[-_EDGE_CHARACTERS:]) or _AGENT.findall(text)
        agent = string(result, "agentId") or (named[-1] if named else "")
        call.child = child_id(session, agent) if agent else ""
    elif is_error or result.get("interrupted") is True:
        _settle_error(call, row, text)
    else:
        call.state, call.output = ToolState.COMPLETED, text
        if call.name in edits.EDITING_TOOLS:
            call.diff = edits.made(result) or call.diff
        elif result.get("backgroundTaskId") or (call.input or {}).get("run_in_background"):
            call.summary = "goes on in the background"
    call.ended_at = at


def hear_from_background(call: Call, status: str, summary: str) -> None:
    """In a terminal every subagent runs there, and its call returns before it has done anything."""
    if call.effect != Effect.DELEGATES or call.state != ToolState.COMPLETED:
        return
    if status == "completed":
        call.summary = ""
    elif status in ("failed", "killed", "stopped"):
        # The description comes first, and could hold any word.
        cause = summary.rpartition('" failed:')[2]
        failure = failures.from_words(cause) if status == "failed" else failures.STOPPED
        call.state, call.reason, call.summary = ToolState.DROPPED, failure.kind, failure.message


def _was_stopped(call: Call, row: Row, text: str) -> bool:
    """Its text is that of a denial, even where the call had begun."""
    has_begun = call.started_at is not None and not call.start_is_unsure
    return (
        row.get("toolCallEnded") == "stopped_during_run"
        or _INTERRUPTED in text[:100]
        or (has_begun and "toolDenialKind" in row)
    )


def _why_not_run(call: Call, row: Row, text: str) -> NotRun | None:
    if row.get("toolCallEnded") == "stopped_before_run":
        return NotRun.CANCELLED
    if not row.get("toolDenialBeforeRun") and _was_stopped(call, row, text):
        return None
    denial, decision = string(row, "toolDenialKind"), table(row, "permissionDecision")
    if denial == "user-rejected" or decision.get("reasonCode") == "hook:PermissionRequest":
        return NotRun.DENIED
    if denial in ("interrupted", "cancelled"):
        if text.startswith("Not run: "):
            return NotRun.BLOCKED  # The provider blocked the reply that made the call.
        return NotRun.CANCELLED if row.get("toolDenialBeforeRun") else None
    if denial or decision.get("decision") == "reject":
        return NotRun.BLOCKED
    start = text[:_EDGE_CHARACTERS]
    return next((reason for reason, words in _REFUSALS.items() if words.match(start)), None)


def _settle_error(call: Call, row: Row, text: str) -> None:
    call.state, call.diff = ToolState.INTERRUPTED, ""
    is_shell = call.name in _SHELLS
    if "toolDenialKind" in row or _was_stopped(call, row, text):
        call.reason, call.summary = ErrorKind.CANCELLED, "stopped"
        return
    call.output = text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    if is_shell and _TIMED_OUT.search(text[:100]):
        call.reason, call.summary = ErrorKind.TIMEOUT, "timed out, and was killed"
    elif table(row, "toolUseResult").get("interrupted") or _SHUT_DOWN in text[-_EDGE_CHARACTERS:]:
        call.reason, call.summary = ErrorKind.UNFINISHED, "killed"
    else:
        call.state, call.reason = ToolState.FAILED, "error"
        if is_shell and (status := _EXIT.match(text)):
            call.exit_code, call.summary = int(status[1]), f"exit {status[1]}"


def _settle_delegation(call: Call, row: Row, text: str, is_error: bool) -> None:
    result = table(row, "toolUseResult")
    failure = None
    if not is_error:
        report = text_of(result["content"]) if "content" in result else _report_in(text, row)
        if result.get("isAsync"):
            call.summary, report = "goes on in the background", ""
        elif not report.strip():
            failure = Failure(ErrorKind.EMPTY)
        elif report.startswith("API Error: ") and result.get("totalTokens") == 0:
            # Older versions pass a subagent's error off as its report.
            failure, report = failures.from_words(report), ""
        call.state, call.output = ToolState.COMPLETED, report
    elif "toolDenialKind" in row or _was_stopped(call, row, text):
        failure = failures.STOPPED
    elif "permissionDecision" in row and not _had_a_subagent(row, text):
        # No subagent was made, as when its type does not exist.
        call.state, call.reason, call.output = ToolState.FAILED, "error", text
    else:
        failure = failures.from_words(text)
    if failure:
        call.state, call.reason, call.summary = ToolState.DROPPED, failure.kind, failure.message


def _had_a_subagent(row: Row, text: str) -> bool:
    is_named = _AGENT.search(text) is not None
    return is_named or "toolResultRemedy" in row or text.startswith("Agent terminated early")


def _report_in(text: str, row: Row) -> str:
    """A subagent's transcript has only the text that its model got, with a frame around it."""
    if any(string(part, "kind") == "empty" for part in row.get("toolResultParts") or ()):
        return ""
    report = text.partition("The report follows:\n")[2] or text
    return dedent(report.rpartition("\nagentId: ")[0] or report)
