"""The one sentence at the top of a session, and the next action."""

from dataclasses import dataclass, field
from uuid import UUID

from sessions_app import attention, sql, told
from sessions_app.lifecycle.queueing import resumable_turn
from sessions_app.mirrors.sources import Ability
from sessions_app.models import Attempt, Session, Turn
from sessions_app.timeline import file_totals, standing
from sessions_app.timeline.activity import Activity, Look, Row
from sessions_app.timeline.reading import failed_calls
from sessions_app.timeline.tree import Tree
from sessions_app.timeline.wording import after_colon, counted
from sessions_app.vocabulary import (
    OWN_PURPOSES,
    Attention,
    Finish,
    Isolation,
    OnSubagentDrop,
    Review,
    TurnState,
    WaitingFor,
)

_REMARKS: dict[str, str] = {
    Finish.LENGTH: "the reply was cut short at the token limit",
    Finish.REFUSAL: "the model refused",
}
_BUTS = {Look.FAILED: "the check failed", Look.STALE: "the files changed after the check"}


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
    # The sessions, here and below, with a question that waits for an answer.
    questioning: list[Row] = field(default_factory=list)
    # The tree's check and review, where `activity` does not say them.
    standings: list[Activity] = field(default_factory=list)
    # Whether there is work here to keep, merge or discard, and nothing still at work on it.
    can_review: bool = False
    is_discarded: bool = False
    # The tree's count of files is from before a call that was cut off.
    awaits_snapshot: bool = False

    @property
    def is_ready(self) -> bool:
        """Nothing stands against keeping it."""
        return self.activity.look in (Look.CHECKED, Look.COMPLETED, Look.REPLIED)


def banner_of(session: Session, tree: Tree, failed: int | None = None) -> Banner:
    """A caller who knows how many of its calls have failed saves a query with `failed`."""
    here, below, turn = tree.here, tree.below, session.current_turn
    if turn is None:
        return Banner(Activity(Look.IDLE, "Nothing has been asked yet."))
    dropped = [row for row in below if row.session.dropped]
    asking = [row for row in (here, *below) if row.asking]
    banner = Banner(
        here.activity,
        dropped=dropped,
        asking=asking,
        is_dismissible=bool(dropped) or attention.offers(session, attention.Action.DISMISS),
        failed_calls=failed_calls(session).count() if failed is None else failed,
        questioning=[row for row in (here, *below) if row.question],
        is_discarded=tree.root.review == Review.DISCARDED,
    )
    if turn.is_open:
        banner.activity = _while_open(session, tree, banner)
    else:
        is_done = turn.state == TurnState.COMPLETED and turn.started_at and not session.parent_id
        may_resume = Ability.RESUME in here.abilities and not is_done
        cut = resumable_turn(session) if may_resume else None
        banner.resumable = cut.pk if cut else None
        banner.activity = _once_settled(turn, tree, dropped, banner.failed_calls)
        turns = (row.turn for row in tree.rows if row.turn and not row.is_open)
        was_cut = any(each.state != TurnState.COMPLETED for each in turns)
        banner.awaits_snapshot = was_cut and bool(file_totals.in_doubt([tree.root]))
    if session.parent_id is None:
        _add_standings(banner, session, tree)
    return banner


def _add_standings(banner: Banner, root: Session, tree: Tree) -> None:
    """Where the model merely stopped, the decision or the check is the news, and leads."""
    banner.standings = list(filter(None, (standing.of_review(root), standing.of_check(root))))
    only_stopped = banner.activity.look in (Look.COMPLETED, Look.REPLIED)
    if only_stopped and banner.standings and banner.standings[0].look != Look.IDLE:
        first = banner.standings.pop(0)
        is_good = first.look in (Look.CHECKED, Look.KEPT, Look.DISCARDED)
        words = first.words if is_good else f"Completed, but {_BUTS[first.look]}"
        banner.activity = Activity(first.look, f"{words}.")
    if earlier := standing.of_earlier_keep(root):
        banner.standings.append(earlier)
    can_merge = root.review == Review.KEPT and not root.merged_into
    is_still = not any(row.is_open for row in tree.rows)
    has_clone = root.isolation == Isolation.BRANCH
    banner.can_review = is_still and has_clone and (root.review == Review.OPEN or can_merge)


def _while_open(session: Session, tree: Tree, banner: Banner) -> Activity:
    here, dropped, asking = tree.here, banner.dropped, banner.asking
    if here.activity.look == Look.UNRESPONSIVE:
        silent = "its server is out of contact" if session.is_mirror else "its worker went silent"
        return Activity(Look.UNRESPONSIVE, f"Unresponsive: {silent}.")
    if asking:
        calls = _count(len(asking), "call", tree.lacks_some_in_need)
        return Activity(Look.APPROVAL, f"Waiting for approval of {calls}.")
    if banner.questioning:
        asker = "Asks" if here.question else "A subagent asks"
        return Activity(Look.APPROVAL, f"{asker} a question.")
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
    if Attention.DROPPED_SUBAGENT in here.session.attention:
        return Activity(Look.DROPPED, "Completed, but a subagent dropped.")
    if working := sum(row.is_open for row in tree.below):
        pending = _count(working, "subagent", tree.is_partial)
        return Activity(Look.SUBAGENT, f"Completed, with {pending} still to report.")
    if here.session.parent_id and not turn.answered:
        return Activity(Look.INTERRUPTED, "Completed, but without a final answer.")
    if (finish := _last_finish(turn)) in _REMARKS:
        return Activity(Look.INTERRUPTED, f"Completed, but {_REMARKS[finish]}.")
    if failed:
        return Activity(Look.REPLIED, f"Completed, with {counted(failed, 'failed call')}.")
    return Activity(Look.COMPLETED, "Completed.")


def _last_finish(turn: Turn) -> str:
    """Of the last of its `requests`."""
    clause = f"""WHERE turn_id = %s AND NOT inherited AND purpose NOT {sql.one_of(OWN_PURPOSES)}
        ORDER BY position DESC LIMIT 1"""
    found = sql.values(Attempt, ("finish",), clause, turn.pk, *OWN_PURPOSES)
    return found[0][0] if found else ""


def _count(number: int, noun: str, may_be_more: bool) -> str:
    return f"at least {counted(number, noun)}" if may_be_more else counted(number, noun)
