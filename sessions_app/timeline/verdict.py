"""The one sentence at the top of a session, and the next action."""

from dataclasses import dataclass, field
from uuid import UUID

from sessions_app import told
from sessions_app.lifecycle.queueing import resumable_turn
from sessions_app.models import Session, Turn
from sessions_app.timeline.activity import Activity, Look, Row
from sessions_app.timeline.tree import Tree
from sessions_app.timeline.wording import after_colon, counted
from sessions_app.vocabulary import Attention, Finish, OnSubagentDrop, TurnState, WaitingFor

_REMARKS: dict[str, str] = {
    Finish.LENGTH: "the reply was cut short at the token limit",
    Finish.REFUSAL: "the model refused",
}


@dataclass
class Verdict:
    activity: Activity
    # The turn that Resume, or Restart, would take up.
    resumable: UUID | None = None
    # The descendants that left their parents without a result.
    dropped: list[Row] = field(default_factory=list)
    # The sessions, here and below, with a call that waits for approval.
    asking: list[Row] = field(default_factory=list)
    is_dismissible: bool = False


def verdict_on(session: Session, tree: Tree) -> Verdict:
    here, below, turn = tree.here, tree.below, session.current_turn
    if turn is None:
        return Verdict(Activity(Look.IDLE, "Nothing has been asked yet."))
    dropped = [row for row in below if row.session.dropped]
    asking = [row for row in (here, *below) if row.asking]
    flagged = bool(dropped) or session.own_attention not in ("", Attention.APPROVAL)
    if turn.is_open:
        activity = _while_open(session, here, below, dropped, asking)
        return Verdict(activity, None, dropped, asking, flagged)
    cut = resumable_turn(session) if here.takes_orders else None
    activity = _once_settled(turn, here, below, dropped)
    return Verdict(activity, cut.pk if cut else None, dropped, asking, flagged)


def _while_open(
    session: Session, here: Row, below: list[Row], dropped: list[Row], asking: list[Row]
) -> Activity:
    if here.activity.look == Look.UNRESPONSIVE:
        silent = "its server is out of contact" if session.is_mirror else "its worker went silent"
        return Activity(Look.UNRESPONSIVE, f"Unresponsive: {silent}.")
    if asking:
        return Activity(Look.APPROVAL, f"Waiting for approval of {counted(len(asking), 'call')}.")
    if here.session.waiting_for != WaitingFor.SUBAGENT:
        return here.activity
    working = sum(row.is_open and row.session.parent_id == session.pk for row in below)
    waiting = f"Waiting for {counted(working, 'subagent')}" if working else "Waiting for subagents"
    if not dropped:
        return Activity(Look.SUBAGENT, f"{waiting}.")
    if session.on_subagent_drop == OnSubagentDrop.WAIT:
        lost = counted(len(dropped), "subagent")
        return Activity(Look.DROPPED, f"Held until a person decides: {lost} dropped.")
    return Activity(Look.DROPPED, f"{waiting}; {len(dropped)} dropped.")


def _once_settled(turn: Turn, here: Row, below: list[Row], dropped: list[Row]) -> Activity:
    look, word = here.activity.look, here.activity.words
    if here.session.dropped:
        return Activity(look, f"{word}: {after_colon(told.drop_cause(turn))}")
    if turn.state == TurnState.CANCELLED:
        return Activity(look, f"Stopped by {turn.stopped_by}." if turn.stopped_by else "Stopped.")
    if turn.state != TurnState.COMPLETED:
        remark = " Dismissed." if turn.dismissed_at else ""
        return Activity(look, f"{word}: {after_colon(turn.error_message)}{remark}")
    if dropped:
        lost = counted(len(dropped), "subagent")
        return Activity(Look.DROPPED, f"Completed, but {lost} dropped.")
    if working := sum(row.is_open for row in below):
        pending = counted(working, "subagent")
        return Activity(Look.SUBAGENT, f"Completed, with {pending} still to report.")
    if here.session.parent_id and not turn.answered:
        return Activity(Look.INTERRUPTED, "Completed, but without a final answer.")
    finish = turn.attempts.order_by("position").values_list("finish", flat=True).last()
    if finish in _REMARKS:
        return Activity(Look.INTERRUPTED, f"Completed, but {_REMARKS[finish]}.")
    return Activity(look, "Completed.")
