"""Reads one of Claude Code's transcripts: a session's own, or a subagent's."""

import re
from collections.abc import Callable
from pathlib import PurePath

from msgspec.structs import replace

from sessions_app.mirrors.claude_code import calls, doubts, failures, notices, replies, user_rows
from sessions_app.mirrors.claude_code.conversation import Conversation, Request
from sessions_app.mirrors.claude_code.rows import TITLE, child_id, string, table, time_of
from sessions_app.mirrors.judged import JudgedTurn, TranscriptHead
from sessions_app.mirrors.transcripts import judging
from sessions_app.mirrors.transcripts.reading import Reader, Reading, Row
from sessions_app.mirrors.transcripts.story import Asked, Live, Stretch, Text
from sessions_app.vocabulary import PartType, Source

GENERATION = 2
CHECKED_VERSION = (2, 1, 358)
# They say nothing of what happened.
BOOKKEEPING = frozenset(
    {
        *("agent-color", "agent-name", "agent-setting", "api-request-blob", "api-request-route"),
        *("api-request-shape", "atis-latch", "attribution-snapshot", "cost-state", "declined-call"),
        *("file-history-delta", "file-history-snapshot", "last-prompt", "mode", "permission-mode"),
        *("pr-link", "progress", "queue-operation", "summary", "tag", "tools-used"),
        "worktree-state",
    }
)
TELLING = frozenset(
    {"ai-title", "api-request", "assistant", "attachment", "call-started", "custom-title"}
    | {"continued-in", "system", "user"}
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Others ask for titles, suggestions and the like, and their replies are not stored.
_CONVERSING = ("sdk", "repl_main_thread", "agent:")
_MAX_ID_CHARACTERS = 90


class TranscriptReader(Reader):
    def __init__(self, path: PurePath, sidecar: Row | None) -> None:
        super().__init__()
        self._talk = Conversation()
        # A copied file keeps the id of its first session in its rows, so its name comes first.
        names = [
            path.stem,
            *(folder.name for folder in path.parents[:2] if "subagents" in path.parts),
        ]
        self._session = next((name for name in names if _UUID.fullmatch(name)), "")
        self._agent = self._directory = self._last_directory = ""
        self._parent_agent = string(sidecar, "parentAgentId")[:_MAX_ID_CHARACTERS]
        self._titles = {"custom-title": "", "ai-title": string(sidecar, "description")}
        # For each row, the index of the turn that it follows from.
        self._turn_of: dict[str, int] = {}
        self._updated = 0
        self.witnessed: set[str] = set()
        self._handlers: dict[str, Callable[[Row], None]] = {
            "ai-title": self._title,
            "api-request": self._request,
            "call-started": self._call_started,
            "continued-in": self._continued,
            "custom-title": self._title,
        }

    def add(self, row: Row) -> None:
        kind = string(row, "type")
        if kind in TELLING:
            self._handlers.get(kind, self._message)(row)
        elif kind not in BOOKKEEPING:
            self.pass_over(kind or "a row with no type")

    def judge(self, live: Live | None) -> Reading | None:
        stretches = self._talk.so_far(is_over=live is None)
        if not stretches or not self._session:
            return None
        if self._agent and [each.prompt for each in stretches] == ["Warmup"]:
            return None  # Older versions start these by themselves, to fill the provider's cache.
        turns = self._turns(stretches, live)
        parent = (
            child_id(self._session, self._parent_agent) if self._parent_agent else self._session
        )
        head = TranscriptHead(
            source=Source.CLAUDE_CODE.value,
            generation=GENERATION,
            external_id=child_id(self._session, self._agent) if self._agent else self._session,
            parent_id=parent if self._agent else "",
            title=self._titles["custom-title"] or self._titles["ai-title"],
            directory=self._directory,
            created=stretches[0].created_at,
            updated=self._updated,
        )
        return head, turns

    def _turns(self, stretches: list[Stretch], live: Live | None) -> list[JudgedTurn]:
        # Only where a start would be recorded does a call that was seen to wait prove unstarted.
        last, can_witness = stretches[-1], self._talk.records_starts
        if live:
            if self._talk.may_go_on and _may_be_taken_back(last, live):
                stretches[-1] = replace(last, ended_at=None, failure=None)
            live = replace(live, asked=tuple(map(self._as_stored, live.asked)))
            doubts.note_stop(self.witnessed, last, live)
            if 0 < live.since <= last.created_at and last.replies:
                # Its process tells afresh which of them still wait.
                self.witnessed -= {call.call_id for call in last.replies[-1].calls}
        stretches = [doubts.resolved(each, self.witnessed) for each in stretches]
        turns = judging.judge(stretches, live, TITLE)
        if can_witness:
            doubts.note_approvals(self.witnessed, turns[-1])
        return turns

    def _as_stored(self, asked: Asked) -> Asked:
        last = self._talk.last_reply
        for call in last.calls if last else []:
            if call.input and calls.is_same_input(call.input, asked.input, self._last_directory):
                return replace(asked, input=call.input)
        return asked

    def _title(self, row: Row) -> None:
        self._titles[row["type"]] = string(row, "customTitle") or string(row, "aiTitle")

    def _request(self, row: Row) -> None:
        if string(row, "querySource").startswith(_CONVERSING):
            # Some older versions record requests and no starts.
            self._talk.records_starts = "agentId" not in row and not _is_older(row)
            model = replies.model_name(string(table(row, "params"), "model"))
            self._talk.request(Request(str(row["id"]), model, time_of(row)))

    def _call_started(self, row: Row) -> None:
        self._talk.start(calls.announced(row | {"id": row["toolUseId"]}), time_of(row))
        self._talk.records_starts = True

    def _continued(self, row: Row) -> None:
        """`/background` cuts the turn, and another process takes it up in a copy of the session."""
        if self._talk.stretches and self._talk.stretches[-1].ended_at is None:
            other = string(row, "continuedInSessionId")[:_MAX_ID_CHARACTERS]
            self._talk.end(time_of(row), failures.moved_to(other))

    def _message(self, row: Row) -> None:
        talk, uuid, at = self._talk, string(row, "uuid"), time_of(row)
        if uuid in self._turn_of:
            return
        if not self._turn_of:
            self._introduce(row)
        if row.get("isSidechain") and not self._agent:
            self.pass_over("a subagent's row in its parent's file")
            return
        key = uuid or f"row {len(self._turn_of)}"
        turns_before, follows = len(talk.stretches), self._follows(row)
        self._turn_of[key] = follows
        self._last_directory = string(row, "cwd") or self._last_directory
        match row["type"]:
            case "assistant":
                replies.read(talk, row, key, at, self._session)
                self._turn_of[key] = len(talk.stretches) - 1
            case "user":
                user_rows.read(talk, row, key, at, self._session)
            case "system":
                if not notices.read_system(talk, row, key, at):
                    self.pass_over(f"system {string(row, 'subtype')}")
            case _:
                notices.read_attachment(talk, table(row, "attachment"), at)
        if len(talk.stretches) > turns_before:
            self._turn_of[key] = len(talk.stretches) - 1
            if row["type"] == "user" and not self._agent:
                talk.rewind_to(follows)
        self._updated = max(self._updated, at)

    def _follows(self, row: Row) -> int:
        latest = len(self._talk.stretches) - 1
        if row.get("parentUuid", "") is None and row["type"] != "system":
            return -1
        return self._turn_of.get(string(row, "parentUuid"), latest)

    def _introduce(self, row: Row) -> None:
        self._session = self._session or string(row, "sessionId")[:_MAX_ID_CHARACTERS]
        self._directory = string(row, "cwd")
        self._talk.omits_reasons = _is_older(row)
        if row.get("isSidechain"):
            self._agent = string(row, "agentId")[:_MAX_ID_CHARACTERS]


def _is_older(row: Row) -> bool:
    version = tuple(map(int, re.findall(r"\d{1,9}", string(row, "version")[:50])))
    return () < version < CHECKED_VERSION


def _may_be_taken_back(stretch: Stretch, live: Live) -> bool:
    """A reply that was cut may be stored as a whole one, and the next row is the first to tell."""
    if live.busy_after is not None:
        return (stretch.ended_at or 0) > live.busy_after
    # Its rows come one at a time, and each has the reason why it ended.
    parts = stretch.replies[-1].parts if stretch.replies else []
    has_text = any(isinstance(part, Text) and part.type == PartType.TEXT for part in parts)
    return not live.since and not has_text
