"""The one sentence at the top of a session, and the next action."""

from dataclasses import dataclass, field
from uuid import UUID

from sessions_app import attention, told
from sessions_app.lifecycle.queueing import resumable_turn
from sessions_app.mirrors.sources import Ability
from sessions_app.models import Session, Turn
from sessions_app.timeline.activity import Activity, Look, Row
from sessions_app.timeline.reading import failed_calls
from sessions_app.timeline.tree import Tree
from sessions_app.timeline.wording import after_colon, counted
from sessions_app.vocabulary import Finish, OnSubagentDrop, TurnState, WaitingFor

_REMARKS: dict[str, str] = {
    Finish.LENGTH: "the reply was cut short at the token limit",
    Finish.REFUSAL: "the model refused",
}


@dataclass
class Banner:
    activity: Activity
    # The turn that Resume, or Restart, would take up.
    resumable: UUID | None = None
    # The descendants that left their parents without a result.
    dropped: list[Row] = field(default_factory=list)
    # The sessions, here and below, with a call that waits for approval.
    asking: list[Row] = field(default_factory=list)
    is_dismissible: bool = False
    # In the whole session, however little of it a page has loaded.
    failed_calls: int = 0


def banner_of(session: Session, tree: Tree) -> Banner:
    here, below, turn = tree.here, tree.below, session.current_turn
    if turn is None:
        return Banner(Activity(Look.IDLE, "Nothing has been asked yet."))
    dropped = [row for row in below if row.session.dropped]
    asking = [row for row in (here, *below) if row.asking]
    flagged = bool(dropped) or attention.offers(session, attention.Action.DISMISS)
    failed = failed_calls(session).count()
    if turn.is_open:
        activity = _while_open(session, tree, dropped, asking)
        return Banner(activity, None, dropped, asking, flagged, failed)
    cut = resumable_turn(session) if Ability.RESUME in here.abilities else None
    activity = _once_settled(turn, tree, dropped, failed)
    return Banner(activity, cut.pk if cut else None, dropped, asking, flagged, failed)


def _while_open(session: Session, tree: Tree, dropped: list[Row], asking: list[Row]) -> Activity:
    here = tree.here
    if here.activity.look == Look.UNRESPONSIVE:
        silent = "its server is out of contact" if session.is_mirror else "its worker went silent"
        return Activity(Look.UNRESPONSIVE, f"Unresponsive: {silent}.")
    if asking:
        calls = _count(len(asking), "call", tree.lacks_some_in_need)
        return Activity(Look.APPROVAL, f"Waiting for approval of {calls}.")
    if here.session.waiting_for != WaitingFor.SUBAGENT:
        return here.activity
    working = sum(row.is_open and row.session.parent_id == session.pk for row in tree.below)
    waiting = _count(working, "subagent", tree.is_partial) if working else "subagents"
    if not dropped:
        return Activity(Look.SUBAGENT, f"Waiting for {waiting}.")
    lost = _count(len(dropped), "subagent", tree.lacks_some_in_need)
    if session.on_subagent_drop == OnSubagentDrop.WAIT:
        return Activity(Look.DROPPED, f"Held until a person decides: {lost} dropped.")
    return Activity(Look.DROPPED, f"Waiting for {waiting}; {lost.rpartition(' ')[0]} dropped.")


def _once_settled(turn: Turn, tree: Tree, dropped: list[Row], failed: int) -> Activity:
    here = tree.here
    look, word = here.activity.look, here.activity.words
    if here.session.dropped:
        return Activity(look, f"{word}: {after_colon(told.drop_cause(turn))}")
    if turn.state == TurnState.CANCELLED:
        return Activity(look, f"Stopped by {turn.stopped_by}." if turn.stopped_by else "Stopped.")
    if turn.state != TurnState.COMPLETED:
        # The sentence may end in a command, which the remark must not seem to continue.
        remark = " · Dismissed." if turn.dismissed_at else ""
        return Activity(look, f"{word}: {after_colon(turn.error_message)}{remark}")
    if dropped:
        lost = _count(len(dropped), "subagent", tree.lacks_some_in_need)
        return Activity(Look.DROPPED, f"Completed, but {lost} dropped.")
    if working := sum(row.is_open for row in tree.below):
        pending = _count(working, "subagent", tree.is_partial)
        return Activity(Look.SUBAGENT, f"Completed, with {pending} still to report.")
    if here.session.parent_id and not turn.answered:
        return Activity(Look.INTERRUPTED, "Completed, but without a final answer.")
    finish = turn.attempts.order_by("position").values_list("finish", flat=True).last()
    if finish in _REMARKS:
        return Activity(Look.INTERRUPTED, f"Completed, but {_REMARKS[finish]}.")
    if failed:
        return Activity(Look.REPLIED, f"Completed, with {counted(failed, 'failed call')}.")
    return Activity(look, "Completed.")


def _count(number: int, noun: str, may_be_more: bool) -> str:
    return f"at least {counted(number, noun)}" if may_be_more else counted(number, noun)
