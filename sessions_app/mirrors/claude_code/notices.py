"""Reads `system` and `attachment` rows. A few of them tell how a request or a turn ended."""

from sessions_app.mirrors.claude_code import failures, user_rows
from sessions_app.mirrors.claude_code.conversation import Conversation
from sessions_app.mirrors.claude_code.rows import count, string, table, text_of
from sessions_app.mirrors.transcripts.reading import Row
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind, Finish

_FOR_THE_TERMINAL = (
    *("away_summary", "bridge_status", "informational", "microcompact_boundary"),
    *("model_refusal_no_fallback", "scheduled_task_fire", "stop_hook_summary"),
)
_ENDINGS = {
    "max_turns_reached": Failure(
        ErrorKind.LIMIT, sentence="Claude Code reached the limit of steps that it was given."
    ),
    "hook_stopped_continuation": Failure(
        ErrorKind.CANCELLED, sentence="A hook told Claude Code to stop."
    ),
}
_LONGEST_WAIT = 7 * 24 * 3600 * 1000


def read_system(talk: Conversation, row: Row, key: str, at: int) -> bool:
    """False if its subtype is unknown."""
    match subtype := string(row, "subtype"):
        case "api_error":
            was_cut = row.get("source") == "cut_retry"
            if reply := talk.fail(key, at, failures.of_retry(row), was_cut):
                reply.retry_at = at + min(count(row, "retryInMs"), _LONGEST_WAIT)
                talk.go_on()
        case "model_refusal_fallback":
            talk.fail(key, at, Failure(ErrorKind.SAFETY), was_cut=False)
        case "compact_boundary":
            talk.compact(key, at, table(row, "compactMetadata").get("trigger") == "manual")
        case "turn_duration":
            _close_turn(talk, at)
        case "local_command":
            talk.command = None
        case _:
            return subtype in _FOR_THE_TERMINAL
    return True


def read_attachment(talk: Conversation, attachment: Row, at: int) -> None:
    """Nearly all are context for the model, of many kinds, and none of those is counted."""
    kind = string(attachment, "type")
    if kind in _ENDINGS:
        talk.end(at, _ENDINGS[kind])
    elif kind == "queued_command":
        text = text_of(attachment.get("prompt"))
        if text.startswith("<task-notification>"):
            talk.remark("From the background", user_rows.notification(talk, text))
        else:
            talk.remark("Sent while it worked", text)


def _close_turn(talk: Conversation, at: int) -> None:
    talk.may_go_on = False
    last = talk.last_reply
    if last and talk.stretches[-1].ended_at is None:
        if not (last.finish or last.failure or talk.records_requests):
            last.finish = Finish.STOP  # Older versions often leave the reason out.
        talk.end(at)
