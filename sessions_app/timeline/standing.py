"""How a tree's work stands: whether it was checked, and whether it was kept."""

from typing import assert_never

from sessions_app.models import Session
from sessions_app.text import clip
from sessions_app.timeline.activity import Activity, Look
from sessions_app.vocabulary import DECIDED, CheckState, Review

COMMAND_CHARACTERS = 60


def of_check(root: Session, briefly: bool = False) -> Activity | None:
    """None where there is no check, and no work to review that would miss one."""
    if not root.check_state:
        is_missed = root.check_command or root.review
        return Activity(Look.IDLE, "Not checked") if is_missed else None
    command = clip(" ".join(root.check_command.split()), COMMAND_CHARACTERS)
    match state := CheckState(root.check_state):
        case CheckState.PASSED:
            return Activity(Look.CHECKED, "Checked" if briefly else f"Checked: {command} passed")
        case CheckState.FAILED:
            return Activity(Look.FAILED, "Check failed" if briefly else f"Check failed: {command}")
        case CheckState.STALE:
            words = "Check is stale" if briefly else "The files changed after the check"
            return Activity(Look.STALE, words)
        case _:
            assert_never(state)


def of_review(root: Session) -> Activity | None:
    """None until a person has decided."""
    if root.review not in DECIDED:
        return None
    by = f" by {root.reviewed_by}" if root.reviewed_by else ""
    if root.review == Review.DISCARDED:
        what = "Later work discarded" if root.kept_branch else "Discarded"
        return Activity(Look.DISCARDED, f"{what}{by}")
    if root.merged_into:
        return Activity(Look.KEPT, f"Kept and merged into {root.merged_into}{by}")
    return Activity(Look.KEPT, f"Kept as {root.kept_branch}{by}")


def of_earlier_keep(root: Session) -> Activity | None:
    """For a session that went on after Keep. Neither its review nor a Discard takes that back."""
    if root.review == Review.KEPT or not root.kept_branch:
        return None
    where = f"merged into {root.merged_into}" if root.merged_into else f"kept as {root.kept_branch}"
    return Activity(Look.KEPT, f"Earlier work was {where}")
