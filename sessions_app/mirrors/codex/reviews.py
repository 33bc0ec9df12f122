"""`/review` hands its prompt to a subagent, some of whose rows the parent's file echoes."""

from sessions_app.mirrors.codex.conversation import Conversation
from sessions_app.mirrors.transcripts.story import Call
from sessions_app.values import Failure
from sessions_app.vocabulary import Effect, ErrorKind, ToolState


class Review:
    """No model called for it, but it is shown as a call, to which the subagent is then linked."""

    def __init__(self, at: int) -> None:
        self._began_at = at
        self.call: Call | None = None

    def delegate(self, talk: Conversation, prompt: str, at: int) -> None:
        self.call = Call(
            call_id=f"review@{self._began_at}",
            name="review",
            effect=Effect.DELEGATES,
            input={"prompt": prompt},
            started_at=self._began_at,
        )
        talk.add(self.call, at)

    def end(self, has_result: bool, at: int) -> None:
        """The result itself follows as a message."""
        if self.call is None:
            return
        self.call.state, self.call.ended_at = ToolState.COMPLETED, at
        if not has_result:
            failure = Failure(ErrorKind.EMPTY)
            self.call.state, self.call.reason = ToolState.DROPPED, failure.kind
            self.call.summary = failure.message
