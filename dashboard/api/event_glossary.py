"""What each event of the stream means. A test fails for a type that is not explained here."""

from typing import NamedTuple

from sessions_app.vocabulary import EventType


class Explained(NamedTuple):
    type: str
    meaning: str
    # Beside those that every stored event has.
    fields: str


_TURN = "state, waiting_for, error"
_ATTEMPT = "state, finish, error, usage"
_CALL = "state, name, reason"
_MIRROR = "Mirrors only."

_EVENTS: dict[EventType, tuple[str, str]] = {
    EventType.SESSION_CREATED: ("The session was made.", ""),
    EventType.SESSION_UPDATED: (
        "Its title or a setting changed, or the status of the one it waits for.",
        "whichever changed, or after_status",
    ),
    EventType.SESSION_GRANTED: ("Like calls are now approved in its tree.", "kind, prefix"),
    EventType.SESSION_ATTENTION: ("What it needs from a person changed.", "attention"),
    EventType.SESSION_DISMISSED: ("A person took it off the list of what needs attention.", ""),
    EventType.SESSION_UNDISMISSED: ("A person put it back on that list.", ""),
    EventType.SESSION_IMPORTED: ("It was restored from an export.", "exported_at"),
    EventType.SESSION_KEPT: (
        "Its work became a branch of its repository.",
        "branch, commit, merged_into, remarks",
    ),
    EventType.SESSION_DISCARDED: ("A person discarded its work.", ""),
    EventType.SESSION_FORKED: ("A new session began from one of its steps.", "fork_id"),
    EventType.SESSION_CHECKED: ("Its check passed, failed or went stale.", "check_state"),
    EventType.FILES_CHANGED: (
        "The tree's files changed, or with a part_id, a cut-off call's changes are now on record.",
        "files_changed; without a part_id also tree, lines_added, lines_removed",
    ),
    EventType.TOOL_REVERTED: ("A person took back what a call changed.", "files_changed, left"),
    EventType.TURN_CREATED: ("A turn joined the session's queue.", "trigger, state"),
    EventType.TURN_CURRENT: ("It left the queue, and is now the current turn.", ""),
    EventType.TURN_QUEUED: ("Its wait is over, and it is ready for a worker.", _TURN),
    EventType.TURN_RUNNING: ("A worker took it up.", _TURN),
    EventType.TURN_WAITING: ("It waits, and holds no worker.", _TURN),
    EventType.TURN_STALLED: ("It stopped making progress, or began again.", "stalled"),
    EventType.TURN_STOP_REQUESTED: ("A person pressed Stop. It has not settled yet.", ""),
    EventType.TURN_SETTLED: ("It ended.", _TURN),
    EventType.ATTEMPT_STARTED: (
        "A request goes to the provider, or a step of Turnwatch's own begins: see its purpose.",
        "step, number, model, purpose, fallback_for",
    ),
    EventType.ATTEMPT_SETTLED: ("The request ended.", _ATTEMPT),
    EventType.PART_STARTED: ("Some text or a call began.", "part_type, name"),
    EventType.TOOL_AWAITING_APPROVAL: ("A call waits for a person.", _CALL),
    EventType.TOOL_AWAITING_ANSWER: ("A question waits for a person's answer.", _CALL),
    EventType.TOOL_PENDING: ("It was approved, and waits to start.", _CALL),
    EventType.TOOL_RUNNING: ("It starts.", _CALL),
    EventType.TOOL_SETTLED: ("It ended, or will never run.", _CALL),
    EventType.SUBAGENT_DELIVERED: ("A subagent's result was handed over.", "child_id, route"),
    EventType.SUBAGENT_RESTARTED: ("A person restarted a subagent.", "child_id"),
    EventType.NOTE_ADDED: ("A person added a note.", "note_id"),
    EventType.SESSION_REWRITTEN: (f"{_MIRROR} Rows were removed or moved: read it again.", ""),
    EventType.TURN_UPDATED: (f"{_MIRROR} A turn changed, and kept its state.", "state"),
    EventType.TURN_RESUME_REQUESTED: (f"{_MIRROR} Its source is asked to resume it.", ""),
    EventType.TURN_RESUME_REFUSED: (f"{_MIRROR} Its source did not take that up.", ""),
    EventType.ATTEMPT_UPDATED: (f"{_MIRROR} An attempt changed, and kept its state.", _ATTEMPT),
    EventType.TOOL_LINKED: (f"{_MIRROR} A call's subagent became known.", "child_id"),
    EventType.TOOL_ANSWERED: (f"{_MIRROR} A person's answer went to its source.", "decision"),
}
_DELTA = Explained(
    "delta",
    "More of a part's text, or of a running call's output. It is not stored as an event, and has "
    "no id. Write it at its offset, which counts code points.",
    "part_id, offset, text",
)


def explained() -> list[Explained]:
    return [_DELTA, *(Explained(type, *_EVENTS.get(type, ("", ""))) for type in EventType)]
