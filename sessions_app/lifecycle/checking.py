"""Whether a tree's files are checked. Nothing else sets `check_state`."""

from sessions_app.lifecycle.change import Change
from sessions_app.models import Part
from sessions_app.vocabulary import CheckState, EventType, Purpose, ToolState


def files_changed(change: Change) -> None:
    """Also for when they may have: a result holds only for the very files that it was run on."""
    if change.root.check_state in (CheckState.PASSED, CheckState.FAILED):
        _set(change, CheckState.STALE)


def call_finished(change: Change, call: Part, changed_files: bool) -> None:
    """Takes the result of a check that ran to its end. Other calls are passed over."""
    if call.attempt.purpose != Purpose.CHECK:
        return
    if call.state == ToolState.FAILED:
        _set(change, CheckState.FAILED)
    elif call.state == ToolState.COMPLETED:
        _set(change, CheckState.STALE if changed_files else CheckState.PASSED)


def _set(change: Change, state: CheckState) -> None:
    change.root.check_state = str(state)
    change.emit(change.root, EventType.SESSION_CHECKED, check_state=str(state))
