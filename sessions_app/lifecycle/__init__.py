"""The only code that changes the state of a session.

Each function is one short transaction that holds its tree's lock, checks every move against
`sessions_app.transitions`, and commits the events that tell of it. People reach these through
`sessions_app.actions`; workers pass the `Lease` that `claim` gave them.
"""

from sessions_app.lifecycle.approvals import approve, deny, withdraw_grants
from sessions_app.lifecycle.attempts import (
    Asking,
    Checkpoint,
    Outcome,
    Verdict,
    checkpoint,
    end_attempt,
    start_attempt,
    start_part,
    store_capture,
)
from sessions_app.lifecycle.dismissing import dismiss, dismiss_all, undismiss_all
from sessions_app.lifecycle.leases import Lease, LeaseLost, StopRequested, claim, confirm, renew
from sessions_app.lifecycle.recovery import abort_turns_of, expire, flag_stall, give_up
from sessions_app.lifecycle.requests import add_note, submit_prompt
from sessions_app.lifecycle.resuming import resume, resume_all
from sessions_app.lifecycle.sessions import create_session, update_session
from sessions_app.lifecycle.steps import Ask, RunTool, advance, finish_tool
from sessions_app.lifecycle.stopping import stop, stop_all

__all__ = [
    "Ask",
    "Asking",
    "Checkpoint",
    "Lease",
    "LeaseLost",
    "Outcome",
    "RunTool",
    "StopRequested",
    "Verdict",
    "abort_turns_of",
    "add_note",
    "advance",
    "approve",
    "checkpoint",
    "claim",
    "confirm",
    "create_session",
    "deny",
    "dismiss",
    "dismiss_all",
    "end_attempt",
    "expire",
    "finish_tool",
    "flag_stall",
    "give_up",
    "renew",
    "resume",
    "resume_all",
    "start_attempt",
    "start_part",
    "stop",
    "stop_all",
    "store_capture",
    "submit_prompt",
    "undismiss_all",
    "update_session",
    "withdraw_grants",
]
