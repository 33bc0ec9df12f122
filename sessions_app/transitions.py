"""Every legal change of state. A state with no way out is settled."""

from collections.abc import Mapping
from enum import StrEnum

from sessions_app.vocabulary import AttemptState as Attempt
from sessions_app.vocabulary import ToolState as Tool
from sessions_app.vocabulary import TurnState as Turn

TRANSITIONS: Mapping[str, Mapping[str, set[StrEnum]]] = {
    "turn": {
        Turn.QUEUED: {Turn.RUNNING, Turn.CANCELLED},
        Turn.RUNNING: {
            Turn.QUEUED,
            Turn.WAITING,
            Turn.COMPLETED,
            Turn.FAILED,
            Turn.INTERRUPTED,
            Turn.ABORTED,
            Turn.CANCELLED,
        },
        Turn.WAITING: {Turn.QUEUED, Turn.RUNNING, Turn.CANCELLED},
    },
    "attempt": {
        Attempt.STREAMING: {
            Attempt.COMPLETED,
            Attempt.FAILED,
            Attempt.INTERRUPTED,
            Attempt.ABORTED,
            Attempt.CANCELLED,
        },
    },
    "tool": {
        Tool.PENDING: {Tool.AWAITING_APPROVAL, Tool.AWAITING_ANSWER, Tool.RUNNING, Tool.NOT_RUN},
        Tool.AWAITING_APPROVAL: {Tool.PENDING, Tool.NOT_RUN},
        Tool.AWAITING_ANSWER: {Tool.RUNNING, Tool.NOT_RUN},
        Tool.RUNNING: {Tool.COMPLETED, Tool.FAILED, Tool.INTERRUPTED, Tool.DROPPED},
    },
}

OPEN_TURN = [str(state) for state in TRANSITIONS["turn"]]
OPEN_TOOL = [str(state) for state in TRANSITIONS["tool"]]


class IllegalTransition(Exception):
    """A bug: code asked for a change that the laws forbid."""


def check(kind: str, old: str, new: str) -> None:
    if new not in TRANSITIONS[kind].get(old, ()):
        raise IllegalTransition(f"A {kind} cannot go from {old} to {new}.")


def is_settled(kind: str, state: str) -> bool:
    return state not in TRANSITIONS[kind]
