"""One word per concept, shared by the code, the database, the API and the page."""

from enum import StrEnum


class Source(StrEnum):
    NATIVE = "native"
    OPENCODE = "opencode"
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"


class Approvals(StrEnum):
    ASK = "ask"
    AUTO = "auto"


class OnInterrupt(StrEnum):
    ASK = "ask"
    RESUME = "resume"


class OnSubagentDrop(StrEnum):
    REPORT = "report"
    WAIT = "wait"


class Isolation(StrEnum):
    NONE = "none"
    BRANCH = "branch"


class Sandbox(StrEnum):
    OFF = "off"
    ON = "on"


class Review(StrEnum):
    OPEN = "open"
    KEPT = "kept"
    DISCARDED = "discarded"


DECIDED = (Review.KEPT, Review.DISCARDED)


class CheckState(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    STALE = "stale"


class Trigger(StrEnum):
    PROMPT = "prompt"
    RESUME = "resume"
    SUBAGENT_RESULT = "subagent_result"


class TurnState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    ABORTED = "aborted"
    CANCELLED = "cancelled"


class WaitingFor(StrEnum):
    RETRY = "retry"
    APPROVAL = "approval"
    SUBAGENT = "subagent"
    QUESTION = "question"
    # The one that its `after` names.
    SESSION = "session"


class AttemptState(StrEnum):
    STREAMING = "streaming"
    COMPLETED = "completed"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    ABORTED = "aborted"
    CANCELLED = "cancelled"


class Purpose(StrEnum):
    REPLY = "reply"
    COMPACTION = "compaction"
    # Turnwatch's own steps. Each holds one call, and asks no model.
    PREPARE = "prepare"
    SETUP = "setup"
    CHECK = "check"


OWN_PURPOSES = (Purpose.PREPARE, Purpose.SETUP, Purpose.CHECK)


class Ending(StrEnum):
    """What a valid terminal means. Whether there are calls to run is read from the parts."""

    STOP = "stop"
    LENGTH = "length"
    SAFETY = "safety"
    CONTEXT_FULL = "context_full"
    CONTINUE = "continue"
    BAD_GENERATION = "bad_generation"
    # No provider says this: the gate does, of a reply that spelled a call out as text.
    WRITTEN_CALL = "written_call"


class Finish(StrEnum):
    STOP = "stop"
    TOOL_CALLS = "tool_calls"
    LENGTH = "length"
    REFUSAL = "refusal"
    SAFETY = "safety"


class PartType(StrEnum):
    TEXT = "text"
    REASONING = "reasoning"
    REFUSAL = "refusal"
    TOOL = "tool"
    # Mirrors only: something the other tool stored that has no word here.
    OTHER = "other"


class ToolState(StrEnum):
    PENDING = "pending"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_ANSWER = "awaiting_answer"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    NOT_RUN = "not_run"
    INTERRUPTED = "interrupted"
    DROPPED = "dropped"


class Effect(StrEnum):
    """What running a tool does. A call whose effect is not known counts as changing."""

    READS = "reads"
    CHANGES = "changes"
    DELEGATES = "delegates"
    ASKS = "asks"


class NotRun(StrEnum):
    STREAM_DROPPED = "stream_dropped"
    TRUNCATED = "truncated"
    MALFORMED = "malformed"
    UNKNOWN_TOOL = "unknown_tool"
    DENIED = "denied"
    BLOCKED = "blocked"
    ABORTED = "aborted"
    CANCELLED = "cancelled"


class ErrorKind(StrEnum):
    TRANSPORT = "transport"
    TIMEOUT = "timeout"
    INCOMPLETE = "incomplete"
    PROTOCOL = "protocol"
    RATE_LIMIT = "rate_limit"
    UNAVAILABLE = "unavailable"
    QUOTA = "quota"
    AUTH = "auth"
    INVALID_REQUEST = "invalid_request"
    CONTEXT_OVERFLOW = "context_overflow"
    SAFETY = "safety"
    EMPTY = "empty"
    TOOL_INPUT = "tool_input"
    LIMIT = "limit"
    SETUP = "setup"
    RESTART = "restart"
    WORKER_LOST = "worker_lost"
    UNFINISHED = "unfinished"
    CANCELLED = "cancelled"
    INTERNAL = "internal"


class Attention(StrEnum):
    APPROVAL = "approval"
    INTERRUPTED = "interrupted"
    ABORTED = "aborted"
    FAILED = "failed"
    DROPPED_SUBAGENT = "dropped_subagent"
    MISSING_SUBAGENT = "missing_subagent"
    STALLED = "stalled"
    CHECK_FAILED = "check_failed"
    QUESTION = "question"
    AFTER_UNMET = "after_unmet"


class EventType(StrEnum):
    SESSION_CREATED = "session.created"
    SESSION_UPDATED = "session.updated"
    SESSION_GRANTED = "session.granted"
    SESSION_ATTENTION = "session.attention"
    SESSION_DISMISSED = "session.dismissed"
    SESSION_UNDISMISSED = "session.undismissed"
    SESSION_IMPORTED = "session.imported"
    SESSION_KEPT = "session.kept"
    SESSION_DISCARDED = "session.discarded"
    SESSION_FORKED = "session.forked"
    SESSION_CHECKED = "session.checked"
    FILES_CHANGED = "files.changed"
    TURN_CREATED = "turn.created"
    TURN_CURRENT = "turn.current"
    TURN_QUEUED = "turn.queued"
    TURN_RUNNING = "turn.running"
    TURN_WAITING = "turn.waiting"
    TURN_STALLED = "turn.stalled"
    TURN_STOP_REQUESTED = "turn.stop_requested"
    TURN_SETTLED = "turn.settled"
    ATTEMPT_STARTED = "attempt.started"
    ATTEMPT_SETTLED = "attempt.settled"
    PART_STARTED = "part.started"
    TOOL_AWAITING_APPROVAL = "tool.awaiting_approval"
    TOOL_AWAITING_ANSWER = "tool.awaiting_answer"
    TOOL_PENDING = "tool.pending"
    TOOL_RUNNING = "tool.running"
    TOOL_SETTLED = "tool.settled"
    TOOL_REVERTED = "tool.reverted"
    SUBAGENT_DELIVERED = "subagent.delivered"
    SUBAGENT_RESTARTED = "subagent.restarted"
    NOTE_ADDED = "note.added"
    # Mirrors only.
    SESSION_REWRITTEN = "session.rewritten"
    TURN_UPDATED = "turn.updated"
    TURN_RESUME_REQUESTED = "turn.resume_requested"
    TURN_RESUME_REFUSED = "turn.resume_refused"
    ATTEMPT_UPDATED = "attempt.updated"
    TOOL_LINKED = "tool.linked"
    TOOL_ANSWERED = "tool.answered"


# A session's status is the state of its current turn, or one of these two.
IDLE = "idle"
UNRESPONSIVE = "unresponsive"

TASK_TOOL = "task"
# These wait for approval, and an automatic resume never passes one whose outcome is unknown.
CHANGING_TOOLS = frozenset({"shell", "write", "edit"})


def choices(words: type[StrEnum]) -> list[tuple[str, str]]:
    return [(word.value, word.value) for word in words]
