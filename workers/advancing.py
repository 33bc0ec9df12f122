"""The writes that move a turn on. Each ends one thing and begins the next, in one change."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from sessions_app import lifecycle
from sessions_app.files.measuring import Before
from sessions_app.lifecycle import Ask, Lease, StopRequested
from sessions_app.lifecycle.change import changing
from sessions_app.lifecycle.leases import renew_if_passed_over
from sessions_app.lifecycle.steps import Step
from workers.opening import Opened, Opener

Next = Step | Opened | StopRequested | None


@dataclass(frozen=True)
class Begun:
    """A turn that was claimed together with its first step."""

    lease: Lease
    opener: Opener
    step: Next
    at: float


def claim_and_begin(root_id: UUID, claim: Callable[[], Lease | None]) -> Begun | None:
    at = time.time()
    with changing(root_id) as change, change.shared():
        if (lease := claim()) is None:
            return None
        opener = Opener(lease)
        return Begun(lease, opener, go_on(lease, None, False, None, opener), at)


def go_on(
    lease: Lease,
    store_result: Callable[[], bool | None] | None,
    hand_back: bool,
    before: Before | None,
    opener: Opener,
) -> Next:
    """Stores the last step's result and begins the next step, in one change.

    A Stop is returned and not raised, since raising would take the result back.
    """
    with changing(lease.root_id) as change, change.shared():
        if store_result and store_result() is False:
            return None
        if change.turn(lease.turn_id).stop_requested:
            return StopRequested()
        renew_if_passed_over(lease)
        step = lifecycle.advance(
            lease, hand_back, can_preview=True, follows_files=True, before=before
        )
        return (opener.open_in_this_change(step) or step) if isinstance(step, Ask) else step
