"""A question from the model, and a person's answer. The turn holds no worker in between."""

from uuid import UUID

from sessions_app import search
from sessions_app.lifecycle import queueing, validation
from sessions_app.lifecycle.change import Change, changing_call
from sessions_app.models import Part, Turn
from sessions_app.refusals import Conflict, TooLarge
from sessions_app.vocabulary import ToolState, WaitingFor

# It goes to the model whole, as a call's result.
MAX_ANSWER_CHARACTERS = 30_000


def put(change: Change, turn: Turn, call: Part) -> None:
    change.move(call, ToolState.AWAITING_ANSWER)
    queueing.park(change, turn, WaitingFor.QUESTION)


def answer(part_id: UUID, actor: str, text: str) -> Part:
    if len(text) > MAX_ANSWER_CHARACTERS:
        raise TooLarge(f"The answer is over {MAX_ANSWER_CHARACTERS:,} characters.")
    text = validation.require_text(text, "answer")
    with changing_call(part_id, actor) as (change, call):
        validation.require_native(change.root)
        if call.state != ToolState.AWAITING_ANSWER:
            raise Conflict(
                "This call is not waiting for an answer: it has one, was stopped, or never asked."
            )
        change.move(call, ToolState.RUNNING, started_at=change.now, answered_by=actor)
        change.move(call, ToolState.COMPLETED, output=text, summary="Answered")
        search.index_outputs([call])
        queueing.wake(change, change.turn(call.attempt.turn_id))
    return call
