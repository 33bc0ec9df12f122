"""Cuts a rollout into turns and requests.

Codex stores nothing when it sends a request, and only whole items of the reply. A request that
ended well has its usage recorded. Over HTTP, one that was answered at all is followed by a
`token_count`. Over a WebSocket, only the next request's items tell that one was cut.
"""

from msgspec.structs import replace

from sessions_app.mirrors.codex import failures
from sessions_app.mirrors.codex.work import Underway
from sessions_app.mirrors.transcripts.story import Call, StoredReply, Stretch, Text
from sessions_app.values import Failure, Usage
from sessions_app.vocabulary import ErrorKind, Finish, NotRun, PartType, Purpose, ToolState, Trigger

_FINISHES = {ErrorKind.LIMIT: Finish.LENGTH, ErrorKind.SAFETY: Finish.SAFETY}
_UNCOUNTED = (
    "How many requests this stands for is unknown: Codex stores no trace of one that fails "
    "before its reply begins."
)


class Conversation:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.underway = Underway()
        self.model = self.variant = ""
        # Recent versions store errors, and count once a request.
        self.is_recent = False
        self._reply: StoredReply | None = None
        # When the last request or its calls ended, which is when the next one was sent.
        self._sent_at = 0
        # When requests were cut of which nothing is stored. A compaction looks the same at first.
        self._cut_at: list[int] = []
        self._has_bounds = self._was_compacted = self._has_result = False
        self._sampled_through: int | None = None

    def begin(self, key: str, at: int, has_bounds: bool = True) -> Stretch:
        """Without `has_bounds`, no row will say that it has ended."""
        self._reply, self._sent_at, self._cut_at, self._has_bounds = None, at, [], has_bounds
        self._sampled_through, self._has_result = None, False
        self.stretches.append(Stretch(key=f"{key}@{at}", prompt="", created_at=at))
        return self.stretches[-1]

    def open_stretch(self, at: int) -> Stretch:
        if self.stretches and self.stretches[-1].ended_at is None:
            return self.stretches[-1]
        return self.begin(str(len(self.stretches)), at, has_bounds=False)

    def prompt(self, text: str, trigger: Trigger, at: int) -> None:
        stretch = self.open_stretch(at)
        if stretch.prompt:
            if self._has_bounds:
                self._steer(stretch, at)
            stretch = self.begin(str(len(self.stretches)), at, self._has_bounds)
        stretch.prompt, stretch.trigger, self._sent_at = text, trigger, at

    def answering(self, sampled_through: int | None) -> None:
        """The model's next item answers a request that held the history up to that row.

        Older versions do not say which, but they store results only once a reply has ended.
        """
        is_another = self._sampled_through not in (None, sampled_through)
        if sampled_through is None:
            is_another = self._has_result and self.is_recent
        if is_another and self._reply:
            self._sent_at, self._reply = max(self._sent_at, self._reply.heard_at), None
        self._sampled_through, self._has_result = sampled_through, False

    def add(self, part: Text | Call, at: int) -> StoredReply:
        reply = self._streaming(at)
        reply.parts.append(part)
        reply.heard_at = at
        return reply

    def add_persons_call(self, call: Call, at: int) -> None:
        stretch = self.open_stretch(at)
        stretch.prompt = stretch.prompt or f"!{(call.input or {}).get('command', '')}"
        reply = self._new_reply(stretch, call.started_at or at)
        reply.parts, reply.finish, reply.heard_at = [call], Finish.TOOL_CALLS, at
        # One that is run during a turn goes before the reply that is being written.
        if self._reply:
            stretch.replies.insert(-1, stretch.replies.pop())

    def finish(self, usage: Usage | None, at: int) -> None:
        reply = self._streaming(at)
        reply.usage, reply.heard_at, self._sent_at = usage, at, at
        reply.finish = _usual_finish(reply)
        if reply.finish != Finish.TOOL_CALLS and reply.parts and not self._has_bounds:
            self.stretches[-1].ended_at = at

    def heard_result(self, at: int) -> None:
        self._sent_at, self._has_result = at, True

    def counted(self, at: int) -> None:
        """A request is over, with its calls."""
        is_at_work = self.stretches and self.stretches[-1].ended_at is None
        if self._reply is None and is_at_work and self.is_recent and not self._was_compacted:
            self._cut_at.append(at)
        else:
            self._sent_at = at
        self._reply, self._was_compacted = None, False

    def compacted(self, summary: str, at: int) -> None:
        stretch = self.open_stretch(at)
        self._cut_at, last = [], stretch.replies[-1] if stretch.replies else None
        if last is None or last.calls or last.purpose == Purpose.COMPACTION:
            last = self._new_reply(stretch, self._sent_at)
        elif len(stretch.replies) > 1 and _is_bare(before := stretch.replies[-2]):
            last.key, last.started_at = before.key, before.started_at
            del stretch.replies[-2]
        last.purpose, last.finish, last.heard_at = Purpose.COMPACTION, Finish.STOP, at
        last.parts = last.parts or ([Text(PartType.TEXT, summary)] if summary else [])
        self._reply, self._was_compacted, self._sent_at = None, True, at

    def end(self, failure: Failure | None, at: int) -> None:
        if not self.stretches or self.stretches[-1].ended_at is not None:
            return
        stretch = self.stretches[-1]
        last = stretch.replies[-1] if stretch.replies else None
        if failure is None and not self.is_recent and not _is_an_answer(last):
            failure = failures.UNTOLD
        if failure is None:
            self._complete(stretch)
        elif failure.kind != ErrorKind.CANCELLED:
            self._fail(stretch, failure, at)
        elif self._cut_at or self.is_asking():
            self._new_reply(stretch, self._sent_at).heard_at = at
        if failure is None or failure.kind != ErrorKind.CANCELLED:
            self.underway.leave_running(at)
        if not stretch.prompt and [r.purpose for r in stretch.replies] == [Purpose.COMPACTION]:
            stretch.prompt = "/compact"
        stretch.ended_at, stretch.failure, self._reply = at, failure, None

    def so_far(self) -> list[Stretch]:
        """With the request that Codex has sent, and of which it has stored nothing yet."""
        *earlier, last = self.stretches
        if last.ended_at is None and not (last.prompt or last.replies) and not self._cut_at:
            return earlier  # Its prompt is the next row.
        if last.ended_at is None and self.is_asking():
            last = replace(last, replies=list(last.replies))
            self._new_reply(last, self._sent_at)
        return [*earlier, last]

    def is_asking(self) -> bool:
        stretch = self.stretches[-1]
        if not stretch.replies:
            return bool(stretch.prompt or self._cut_at)
        last = stretch.replies[-1]
        has_results = not any(map(self.underway.awaits_result, last.calls))
        return last.finish == Finish.TOOL_CALLS and has_results and self._reply is None

    def _streaming(self, at: int) -> StoredReply:
        if self._reply is None or self._reply.finish:
            stretch = self.open_stretch(at)
            self._note_cuts(stretch)
            self._reply = self._new_reply(stretch, self._sent_at)
        return self._reply

    def _new_reply(self, stretch: Stretch, started_at: int) -> StoredReply:
        key = f"{stretch.key}/{len(stretch.replies)}"
        reply = StoredReply(key=key, model=self.model, variant=self.variant, started_at=started_at)
        stretch.replies.append(reply)
        return reply

    def _note_cuts(self, stretch: Stretch) -> None:
        """Another request has begun, so those that never finished were cut."""
        if stretch.replies and not (last := stretch.replies[-1]).finish:
            last.failure = last.failure or failures.CUT
            for call in (call for call in last.calls if not call.state):
                call.state, call.reason = ToolState.INTERRUPTED, failures.CUT.kind
        for at in self._cut_at:
            reply = self._new_reply(stretch, self._sent_at)
            reply.failure, reply.heard_at, self._sent_at = failures.CUT, at, at
        self._cut_at = []

    def _steer(self, stretch: Stretch, at: int) -> None:
        """A prompt has come during the turn, and Codex goes on with both."""
        was_cut = self._cut_at or not stretch.replies or not stretch.replies[-1].finish
        if self._cut_at:
            self._new_reply(stretch, self._sent_at).heard_at = at
        self.underway.leave_running(at)
        stretch.ended_at, stretch.failure = at, failures.STEERED if was_cut else None

    def _complete(self, stretch: Stretch) -> None:
        if stretch.replies and not stretch.replies[-1].finish:
            # This provider reports no usage, so its replies only seemed to be cut.
            for reply in (each for each in stretch.replies if each.parts and not each.finish):
                reply.finish, reply.failure = _usual_finish(reply), None

    def _fail(self, stretch: Stretch, failure: Failure, at: int) -> None:
        self._note_cuts(stretch)
        last = stretch.replies[-1] if stretch.replies else None
        if last and last.parts and failure.kind in _FINISHES:
            last.finish, last.failure = _FINISHES[failure.kind], None
            for call in (call for call in last.calls if call.reason == NotRun.MALFORMED):
                call.reason = NotRun.TRUNCATED
            return
        if last and failure.cause.startswith(failures.STOPPED_SHORT):
            last.finish = None
        if last is None or last.finish or self._is_a_later_requests(failure, last):
            last = self._new_reply(stretch, self._sent_at)
            last.findings = [_UNCOUNTED]
        last.failure, last.heard_at = failure, at

    def _is_a_later_requests(self, failure: Failure, cut: StoredReply) -> bool:
        if cut.parts and failure.kind in failures.BEFORE_OUTPUT:
            return True
        # Over HTTP, a reply that has begun gets no status of failure. Over a WebSocket it can.
        return self._reply is None and failure.cause.startswith(failures.REFUSED)


def _usual_finish(reply: StoredReply) -> Finish:
    return Finish.TOOL_CALLS if reply.calls else Finish.STOP


def _is_bare(reply: StoredReply) -> bool:
    return not reply.parts and reply.failure is failures.CUT


def _is_an_answer(reply: StoredReply | None) -> bool:
    return reply is not None and not reply.calls and bool(reply.finish or reply.parts)
