"""Reads a rollout's rows by their types."""

from pathlib import PurePath

from sessions_app.mirrors import prompts
from sessions_app.mirrors.codex import calls, failures, lineage, shapes
from sessions_app.mirrors.codex.conversation import Conversation
from sessions_app.mirrors.codex.counting import Tally
from sessions_app.mirrors.codex.reviews import Review
from sessions_app.mirrors.codex.shapes import TITLE, convert, text_of, time_of
from sessions_app.mirrors.judged import JudgedTurn, TranscriptHead
from sessions_app.mirrors.transcripts import judging
from sessions_app.mirrors.transcripts.lines import row_in
from sessions_app.mirrors.transcripts.reading import Reader, Reading, Row
from sessions_app.mirrors.transcripts.story import Call, Live, StoredReply, Text
from sessions_app.vocabulary import (
    Effect,
    PartType,
    Source,
    ToolState,
    Trigger,
    TurnState,
    WaitingFor,
)

# These repeat another row, or say nothing of what happened.
_BOOKKEEPING = {
    *("world_state", "thread_settings_applied"),
    *("agent_message", "agent_reasoning", "agent_reasoning_raw_content", "context_compacted"),
    *("ghost_snapshot", "item_started", "thread_name_updated", "web_search_end", "compaction"),
    *("AgentMessage", "CollabAgentToolCall", "ContextCompaction", "ImageView", "Reasoning"),
    *("WebSearch", "additional_tools", "Plan", "thread_goal_updated"),
}
_NOTIFICATION = "<subagent_notification>"
_ENCRYPTED_TASK = "(Codex stores this subagent's task encrypted.)"


class RolloutReader(Reader):
    def __init__(self, path: PurePath) -> None:
        super().__init__()
        self._path, self._talk = path, Conversation()
        self._meta: shapes.SessionMeta | None = None
        self._created = self._updated = 0
        self._may_ask = self._wakes = self._is_copy = False
        self._review: Review | None = None
        self._tally = Tally(self._talk)
        # The reply whose script makes the calls that nothing announces.
        self._scripted: StoredReply | None = None

    def add(self, row: Row) -> None:
        kind, payload = row.get("type"), row.get("payload")
        if kind in _BOOKKEEPING:
            return
        if not isinstance(payload, dict):
            self.pass_over(kind)
            return
        if self._meta and self._is_anothers(row, payload, self._meta):
            return
        at = self._updated = max(self._updated, time_of(row["timestamp"]))
        match kind:
            case "session_meta":
                self._open(convert(payload, shapes.SessionMeta))
            case "turn_context":
                self._context(convert(payload, shapes.TurnContext))
            case "token_usage_record":
                self._tally.record(convert(payload, shapes.UsageRecord), at)
            case "compacted":
                self._talk.compacted(convert(payload.get("message", ""), str), at)
            case "inter_agent_communication_metadata":
                self._wakes = payload.get("trigger_turn") is True
            case "response_item":
                if _is_the_models(payload):
                    place = convert(row.get("metadata") or {}, shapes.Place)
                    self._talk.answering(place.sampled_through_sequence)
                self._item(payload, at)
            case "event_msg":
                self._event(payload, at)
            case _:
                self.pass_over(kind)

    def judge(self, live: Live | None) -> Reading | None:
        stretches = self._talk.so_far() if self._meta and self._talk.stretches else []
        if self._meta is None or not stretches:
            return None
        turns = judging.judge(stretches, live, TITLE)
        _tell_waiting_from_working(turns[-1])
        is_rewound = lineage.is_rewound(self._meta, self._path)
        if turns[0].attempts and (origin := lineage.origin(self._meta, self._path)):
            turns[0].attempts[0].findings.insert(0, origin)
        head = TranscriptHead(
            source=Source.CODEX.value,
            external_id=f"{self._meta.id}_{self._created}" if is_rewound else self._meta.id,
            parent_id=lineage.parent_of(self._meta),
            title=(self._meta.agent_path or "").rpartition("/")[2],
            directory=self._meta.cwd,
            created=self._created,
            updated=self._updated,
        )
        return head, turns

    def _is_anothers(self, row: Row, payload: Row, meta: shapes.SessionMeta) -> bool:
        """Whether the row was copied from the session that this one came from."""
        if payload.get("type") == "task_started":
            self._is_copy = lineage.is_copied(str(payload.get("turn_id")), meta)
        elif payload.get("type") == "token_count" and self._is_copy:
            self._tally.inherit(payload.get("info"))
        ordinal = convert(row.get("ordinal", 0), int)
        return self._is_copy or ordinal < meta.subagent_history_start_ordinal

    def _open(self, meta: shapes.SessionMeta) -> None:
        if self._meta is None:
            self._created, self._meta = time_of(meta.timestamp), meta
            self._tally.written_by(meta.cli_version)
        elif meta.id != self._meta.id and not lineage.has_forebear(self._meta):
            self.pass_over("the start of another session")

    def _context(self, context: shapes.TurnContext) -> None:
        provider = (self._meta and self._meta.model_provider) or "openai"
        self._talk.model = f"{provider}/{context.model}" if context.model else ""
        self._talk.variant = context.effort or ""
        # `codex exec` has nobody to ask, but a later turn may have been run in a terminal.
        is_unattended = self._meta and self._meta.originator == "codex_exec"
        has_nobody = is_unattended and len(self._talk.stretches) <= 1
        self._may_ask = context.approval_policy != "never" and not has_nobody
        if not self._talk.is_recent:
            self._talk.counted(self._updated)  # Older versions write this before each request.

    def _item(self, item: Row, at: int) -> None:
        match kind := item.get("type"):
            case "message":
                self._message(convert(item, shapes.Message), at)
            case "reasoning":
                thought = convert(item, shapes.Message)
                if text := text_of(thought.summary) or text_of(thought.content):
                    self._talk.add(Text(PartType.REASONING, text), at)
            case "function_call" | "custom_tool_call":
                self._call(convert(item, shapes.Announced), at)
            case "tool_search_call":
                self._call(convert(item | {"name": "tool_search"}, shapes.Announced), at)
            case "function_call_output" | "custom_tool_call_output" | "tool_search_output":
                returned = convert(item, shapes.Returned)
                self._talk.underway.returned(returned.call_id, text_of(returned.output), at)
                self._talk.heard_result(at)
            case "web_search_call":
                self._talk.add(Text(PartType.OTHER, str(item.get("action")), "web search"), at)
            case "agent_message":
                self._from_an_agent(convert(item, shapes.Message), at)
            case _ if kind not in _BOOKKEEPING:
                self.pass_over(f"response_item {kind}")

    def _event(self, event: Row, at: int) -> None:
        match event.get("type"):
            case "task_started":
                if self._review and self._review.call:
                    self._review = None
                self._talk.begin(str(event.get("turn_id", ""))[:100], at)
            case "task_complete":
                error = event.get("error") and convert(event["error"], shapes.Error)
                self._talk.end(failures.failure_from(error) if error else None, at)
            case "turn_aborted":
                self._talk.end(failures.STOPPED, at)
            case "token_count":
                self._tally.count(event.get("info"), at)
            case "user_message":
                self._prompt(convert(event["message"], str), at)
            case "item_completed":
                self._completed(event, at)
            case _:
                self._older_event(event, at)

    def _older_event(self, event: Row, at: int) -> None:
        match kind := event.get("type"):
            case "entered_review_mode" | "exited_review_mode":
                self._reviewing(kind == "entered_review_mode", event, at)
            case "patch_apply_end":
                work = event | {"id": event["call_id"], "type": "FileChange"}
                self._account(convert(work, shapes.Work), at, at)
            case "thread_rolled_back":
                self._rolled_back(convert(event["num_turns"], int))
            case "exec_command_end" | "mcp_tool_call_end" if self._is_announced(event):
                pass  # The call's result tells it again.
            case _ if kind not in _BOOKKEEPING:
                self.pass_over(f"event_msg {kind}")

    def _completed(self, event: Row, at: int) -> None:
        item = event["item"]
        match kind := item["type"]:
            case "UserMessage":
                self._prompt(text_of(convert(item, shapes.Message).content), at)
            case "CommandExecution" | "FileChange" | "McpToolCall":
                began = max(convert(event.get("started_at_ms") or at, int), 0)
                self._account(convert(item, shapes.Work), min(began, at), at)
            case "EnteredReviewMode" | "ExitedReviewMode":
                self._reviewing(kind == "EnteredReviewMode", item, at)
            case "SubAgentActivity":
                self._talk.underway.child_began(convert(item, shapes.Activity))
            case _ if kind not in _BOOKKEEPING:
                self.pass_over(f"item {kind}")

    def _is_announced(self, event: Row) -> bool:
        return event.get("call_id") in self._talk.underway.calls

    def _reviewing(self, begins: bool, facts: Row, at: int) -> None:
        if begins:
            self._review = Review(at)
        elif self._review:
            has_result = facts.get("review_output") is not None
            self._review.end(has_result, at)
            # Without one, the message that follows is Codex's and no model's, and is left out too.
            self._review = None if has_result else self._review

    def _prompt(self, text: str, at: int) -> None:
        if self._review and self._review.call:
            return
        self._talk.prompt(text or "(No text.)", prompts.trigger_of(text, synthetic=False), at)
        if self._review:
            self._review.delegate(self._talk, text, at)

    def _message(self, message: shapes.Message, at: int) -> None:
        """A user's message here is context, or a prompt that an event gives too."""
        text = text_of(message.content)
        if message.role == "assistant" and text and not self._review:
            self._talk.add(Text(PartType.TEXT, text), at)
        elif message.role == "user" and text.startswith(_NOTIFICATION):
            news = row_in(text[len(_NOTIFICATION) : text.rfind("</")].encode()) or {}
            child = str(news.get("agent_path") or news["agent_id"])
            self._talk.underway.child_is(child, news["status"], at)

    def _from_an_agent(self, message: shapes.Message, at: int) -> None:
        heading, _, text = text_of(message.content).partition("Payload:\n")
        if "FINAL_ANSWER" in heading:
            self._talk.underway.child_answered(message.author, text, at)
        if "NEW_TASK" in heading:
            self._talk.prompt(text or _ENCRYPTED_TASK, Trigger.PROMPT, at)
        elif self._wakes and text:
            self._talk.prompt(text, Trigger.SUBAGENT_RESULT, at)

    def _call(self, said: shapes.Announced, at: int) -> None:
        call = calls.announced(said, at, self._may_ask)
        self._talk.underway.announce(call)
        reply = self._talk.add(call, at)
        self._scripted = reply if call.name == calls.SCRIPT else self._scripted

    def _account(self, work: shapes.Work, began: int, at: int) -> None:
        if self._review:
            return
        folder = self._meta.cwd if self._meta else ""
        call: Call | None = self._talk.underway.calls.get(work.id)
        if call is None:
            call = calls.unannounced(work, folder, began)
            if work.source == "user_shell":
                self._talk.add_persons_call(call, at)
            elif self._scripted:
                self._scripted.parts.append(call)
            else:
                self.pass_over(f"item {work.type} of no call")
            self._talk.underway.announce(call, has_returned=True)
        elif work.command and work.status == "failed" and work.exit_code is None:
            return  # It never ran, and its result will say why.
        calls.settle_by_account(call, work, folder, at)

    def _rolled_back(self, count: int) -> None:
        """They stay in sight, since their calls ran."""
        finding = "A person later rewound the session to before this turn."
        kept = [
            s for s in self._talk.stretches if s.replies and finding not in s.replies[0].findings
        ]
        for stretch in kept[max(len(kept) - count, 0) :]:
            stretch.replies[0].findings.append(finding)


def _is_the_models(item: Row) -> bool:
    kind = str(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _tell_waiting_from_working(turn: JudgedTurn) -> None:
    """A subagent works beside its parent, which waits for it only in a call of its own."""
    if turn.ended_at is None:
        running = [p for a in turn.attempts for p in a.parts if p.state == ToolState.RUNNING]
        waits = {p.name for p in running if p.effect != Effect.DELEGATES} == {"wait_agent"}
        turn.state = TurnState.WAITING if waits else TurnState.RUNNING
        turn.waiting_for = WaitingFor.SUBAGENT if waits else ""
