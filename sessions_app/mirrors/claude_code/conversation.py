"""Builds a session's story from what its rows announce.

Rows do not come in the order of their times: a request, or a call's start, is written at once, and
the message that led to it a little later. So both wait here until their place is known.
"""

from typing import NamedTuple

from msgspec.structs import replace

from sessions_app.mirrors.claude_code import calls, failures
from sessions_app.mirrors.transcripts.story import Call, StoredReply, Stretch, Text
from sessions_app.values import Failure
from sessions_app.vocabulary import ErrorKind, Finish, PartType, Purpose, Trigger

_REWOUND = "This turn was rewound: the conversation went on from an earlier point, without it."
_PRESUMED = "This version of Claude Code did not store why the reply ended. It is taken as whole."


class Request(NamedTuple):
    key: str
    model: str
    at: int


class Conversation:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.calls: dict[str, Call] = {}
        self.records_requests = False
        # Of the calls that change something.
        self.records_starts = False
        # Older versions store a reply's rows before they know why it ended.
        self.omits_reasons = False
        # The reply ended the turn, but Claude Code may yet find fault with it and go on.
        self.may_go_on = False
        # A command becomes a turn only if the model is asked about it.
        self.command: Stretch | None = None
        self._replies: dict[str, StoredReply] = {}
        self._requests: list[Request] = []
        # A fork copies replies, but not the rows of their requests and of their calls' starts.
        self._requested: set[str] = set()
        self._unannounced: dict[str, Call] = {}

    @property
    def last_reply(self) -> StoredReply | None:
        replies = self.stretches[-1].replies if self.stretches else []
        return replies[-1] if replies else None

    def begin(self, stretch: Stretch) -> None:
        self.command = None
        if self.stretches and self.stretches[-1].ended_at is None:
            self.place_requests(before=stretch.created_at)
            self._presume_ended(self.stretches[-1])
        if self.stretches:
            waiting = self._unannounced.values()
            strays = [call for call in waiting if (call.started_at or 0) < stretch.created_at]
            _add_strays(self.stretches[-1], strays, is_over=True)
            for call in strays:
                del self._unannounced[call.call_id]
        self._requests = [each for each in self._requests if each.at >= stretch.created_at]
        self.stretches.append(stretch)

    def end(self, at: int, failure: Failure | None = None, may_go_on: bool = False) -> None:
        if self.stretches:
            last = self.stretches[-1]
            last.ended_at, last.failure, self.may_go_on = at, failure, may_go_on

    def go_on(self) -> None:
        if self.stretches:
            self.stretches[-1].ended_at = self.stretches[-1].failure = None

    def rewind_to(self, index: int) -> None:
        """The newest turn follows from that one. Those between stay, since they happened."""
        for stretch in self.stretches[index + 1 : -1]:
            last = stretch.replies[-1] if stretch.replies else None
            if is_unanswered(stretch):
                # Escape gives the prompt back to be edited, and leaves no other trace.
                stretch.ended_at, stretch.failure = stretch.created_at, failures.STOPPED
            elif last and last.purpose == Purpose.REPLY and _REWOUND not in last.findings:
                last.findings.append(_REWOUND)

    def request(self, request: Request) -> None:
        self.records_requests, self.omits_reasons = True, False
        if self.command and self.command.created_at <= request.at:
            self.begin(self.command)
        self._requested.add(request.key)
        if request.key not in self._replies:
            self._requests.append(request)

    def place_requests(self, before: int) -> None:
        while self._requests and self._requests[0].at < before:
            self._add(_reply_to(self._requests.pop(0)))

    def reply(self, key: str, at: int) -> StoredReply:
        """The one that a row with this key belongs to."""
        if key not in self._replies:
            if self.command:
                self.begin(self.command)
            keys = [request.key for request in self._requests]
            for _ in range(keys.index(key) + 1 if key in keys else 0):
                self._add(_reply_to(self._requests.pop(0)))
        return self._replies.get(key) or self._add(StoredReply(key=key, model="", started_at=at))

    def fail(self, key: str, at: int, failure: Failure, was_cut: bool) -> StoredReply | None:
        """Finds the request that an error is about. `was_cut`: it had begun to answer."""
        self.place_requests(before=at + 1)
        last = self.last_reply
        is_open = last and not (last.finish or last.failure or (self.omits_reasons and last.calls))
        if last is None or not (was_cut or is_open):
            if last and self.records_requests:
                return None
            last = self.reply(key, at)
        last.finish, last.raw_finish, last.failure = None, "", failure
        last.heard_at = max(last.heard_at, at)
        return last

    def compact(self, key: str, at: int, is_asked_for: bool) -> StoredReply:
        if is_asked_for or not self.stretches:
            self.begin(Stretch(key=key, prompt="/compact", created_at=at, ended_at=at))
        self.place_requests(before=at + 1)
        last = self.last_reply
        if last and not (last.finish or last.failure or last.heard_at):
            last.failure = Failure(ErrorKind.CONTEXT_OVERFLOW)
        compaction = StoredReply(
            key=key, model="", purpose=Purpose.COMPACTION, started_at=at, finish=Finish.STOP
        )
        self.stretches[-1].replies.append(compaction)
        return compaction

    def remark(self, name: str, text: str) -> None:
        if last := self.last_reply:
            last.parts.append(Text(PartType.OTHER, text, name))
        elif self.stretches:
            self.stretches[-1].prompt += f"\n\n{text}"

    def announce(self, reply: StoredReply, call: Call, at: int) -> None:
        reply.parts.append(call)
        self.calls[call.call_id] = call
        would_record = self.records_starts and reply.key in self._requested
        if begun := self._unannounced.pop(call.call_id, None):
            call.started_at = begun.started_at
        elif not (would_record and calls.plainly_changes(call)):
            # The start of a command that only reads, or of a subagent's call, is never recorded.
            call.started_at, call.start_is_unsure = at, True

    def start(self, begun: Call, at: int) -> None:
        if begun.call_id not in self.calls:
            self.calls[begun.call_id] = self._unannounced[begun.call_id] = begun
        call = self.calls[begun.call_id]
        call.started_at, call.start_is_unsure = at, False

    def so_far(self, is_over: bool) -> list[Stretch]:
        """With the request that is under way, and the calls that it has started."""
        stretches, last = list(self.stretches), self.last_reply
        if not stretches:
            return []
        final = stretches[-1]
        awaits_results = last and any(not call.state for call in last.calls)
        replies = list(final.replies)
        if self._requests and final.ended_at is None and not awaits_results:
            if last and not (last.finish or last.failure):
                replies[-1] = replace(last)
                self._close(replies[-1])
            replies.append(_reply_to(self._requests[-1]))
        stretches[-1] = replace(final, replies=replies)
        if is_over:
            self._presume_ended(stretches[-1])
        _add_strays(stretches[-1], list(self._unannounced.values()), is_over)
        return stretches

    def _presume_ended(self, stretch: Stretch) -> None:
        last = stretch.replies[-1] if stretch.replies else None
        if not self.omits_reasons or stretch.ended_at or last is None:
            return
        has_spoken = any(isinstance(p, Text) and p.type == PartType.TEXT for p in last.parts)
        if has_spoken and not (last.finish or last.failure or last.calls):
            stretch.replies[-1] = replace(last, finish=Finish.STOP, findings=[_PRESUMED])
            stretch.ended_at = last.heard_at

    def _add(self, reply: StoredReply) -> StoredReply:
        if not self.stretches:
            self.stretches.append(
                Stretch(
                    key=reply.key, prompt="", trigger=Trigger.PROMPT, created_at=reply.started_at
                )
            )
        if (last := self.last_reply) and not (last.finish or last.failure):
            self._close(last)
        self.go_on()
        self.stretches[-1].replies.append(reply)
        self._replies[reply.key] = reply
        return reply

    def _close(self, reply: StoredReply) -> None:
        """Another request follows it, and nothing has said how it ended."""
        if reply.calls and not self.records_requests:
            reply.finish = Finish.TOOL_CALLS  # Older versions often leave the reason out.
        else:
            reply.failure = failures.CUT if reply.heard_at else failures.SENT_AGAIN


def is_unanswered(stretch: Stretch) -> bool:
    return stretch.ended_at is None and not any(reply.parts for reply in stretch.replies)


def _reply_to(request: Request) -> StoredReply:
    return StoredReply(key=request.key, model=request.model, started_at=request.at)


def _add_strays(stretch: Stretch, strays: list[Call], is_over: bool) -> None:
    """A call may start while its reply streams, and a reply is stored only once it has ended."""
    if not strays:
        return
    last = stretch.replies[-1] if stretch.replies else None
    if last and not (last.finish or last.failure):
        stretch.replies[-1] = replace(last, parts=[*last.parts, *strays])
    elif is_over:
        began = strays[0].started_at or stretch.created_at
        reply = StoredReply(key=strays[0].call_id, model="", started_at=began, parts=list(strays))
        stretch.replies.append(reply)
        stretch.ended_at = stretch.failure = None
