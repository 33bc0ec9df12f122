"""Keeps one watched session's mirror in line with the server."""

import json
import time
from uuid import UUID

import msgspec

from sessions_app.mirrors import family, rows, writer
from sessions_app.mirrors.judged import JudgedTurn
from sessions_app.mirrors.opencode import reading
from sessions_app.mirrors.opencode.client import Client, Missing
from sessions_app.mirrors.opencode.news import News
from sessions_app.mirrors.opencode.reading import Live, Transcript, Witnessed, judge
from sessions_app.mirrors.opencode.reading.shapes import Json
from sessions_app.mirrors.opencode.reading.transcript import call_address
from sessions_app.mirrors.watching import streams
from sessions_app.mirrors.watching.claim import Claim, off_loop
from sessions_app.mirrors.watching.letting_go import let_go
from sessions_app.models import Original
from sessions_app.vocabulary import PartType, ToolState, TurnState

TAIL = 10
# opencode stores a prompt, and only then turns busy. So long after an event, idle proves nothing.
SETTLING_SECONDS = 5.0


class Follower:
    def __init__(self, external_id: str, client: Client, claim: Claim) -> None:
        self.external_id, self._client, self._claim = external_id, client, claim
        self.streams = streams.Streams()
        self.session_id: UUID | None = None
        self.parent_id = ""
        self.is_open = False
        self._heard_at = -SETTLING_SECONDS
        self._info: Json = {}
        self._messages: list[Json] = []
        self._witnessed: Witnessed | None = None
        # The calls that asked for approval during this contact, by request; and those granted.
        self._asked: dict[str, str] = {}
        self._approved: set[str] = set()

    def hear(self, news: News) -> None:
        if news.delta is not None:
            self.streams.add(news.text_key, news.delta)
            return
        self._heard_at = time.monotonic()
        self._approved.add(news.approved)
        if news.text_key:
            self.streams.begin(news.text_key)

    async def refresh(self) -> None:
        if self._witnessed is None:
            self._witnessed = await off_loop(self._recall)
        try:
            transcript, live = await self._look(self._witnessed)
        except Missing:
            await off_loop(self._let_go)
            self.is_open = False
            return
        if chunks := self.streams.take_chunks():
            await off_loop(streams.store, chunks)
        self.session_id, turns = await off_loop(self._write, transcript, live, self._claim.name)
        self.parent_id = transcript.parent_id
        self.is_open = any(
            turn.ended_at is None and turn.state != TurnState.QUEUED for turn in turns
        )
        self._place_streams(self.session_id, turns)

    async def _look(self, witnessed: Witnessed) -> tuple[Transcript, Live]:
        self._info = await self._client.session(self.external_id)
        transcript, live = await self._read(), Live()
        # Asking 1.x about a directory starts a whole instance there, so ask only when in doubt.
        if _may_be_working(transcript, witnessed):
            live = await self._client.live(self.external_id, transcript.directory)
            # The status is newer than the messages, which may have moved on with it.
            if not live.busy:
                before, transcript = self._messages, await self._read()
                just_heard = time.monotonic() - self._heard_at < SETTLING_SECONDS
                live = Live(busy=just_heard or self._messages != before)
        self._asked |= {request: address for address, request in live.approvals.items()}
        self._witness(transcript, live, witnessed)
        return transcript, live

    async def _read(self) -> Transcript:
        # The queue first: a prompt that leaves it meanwhile is then among the messages.
        queued = await self._client.queued(self.external_id)
        self._messages = await self._with_fresh_tail()
        ids = set(map(self._client.message_id, self._messages))
        waiting = [item for item in queued if item["id"] not in ids]
        return reading.read(self._client.generation, self._info, self._messages + waiting)

    async def _with_fresh_tail(self) -> list[Json]:
        if len(self._messages) > TAIL:
            tail = await self._client.messages(self.external_id, TAIL)
            ids = list(map(self._client.message_id, self._messages))
            if tail and (first := self._client.message_id(tail[0])) in ids:
                return self._messages[: ids.index(first)] + tail
        return await self._client.messages(self.external_id)

    def _witness(self, transcript: Transcript, live: Live, witnessed: Witnessed) -> None:
        unended = [reply for reply in transcript.replies if reply.ended is None]
        if not live.busy:
            witnessed.abandoned |= {reply.key for reply in unended}
        elif live.retry_failure and unended and unended[-1].has_output:
            witnessed.retried[unended[-1].key] = live.retry_failure.kind
        unanswered = {
            call for request, call in self._asked.items() if request not in self._approved
        }
        live.witnessed = msgspec.structs.replace(
            witnessed, unapproved=witnessed.unapproved | unanswered
        )

    def _write(
        self, transcript: Transcript, live: Live, watch: str
    ) -> tuple[UUID, list[JudgedTurn]]:
        turns = judge(transcript, live)
        # A call that still waits may be approved during a gap, so only settled ones are kept.
        kept = msgspec.structs.replace(
            live.witnessed, unapproved=live.witnessed.unapproved & _never_run(transcript, turns)
        )
        self._witnessed = kept
        self._claim.require()
        document = {"info": self._info, "messages": self._messages}
        mirror = writer.Mirror(
            transcript, turns, lambda: json.dumps(document).encode(), "", watch, kept
        )
        return writer.write(mirror), turns

    def _recall(self) -> Witnessed:
        stored = Original.objects.filter(session=family.mirror_of(self.external_id))
        return msgspec.convert(stored.values_list("witnessed", flat=True).first() or {}, Witnessed)

    def _let_go(self) -> None:
        """The server deleted the session. Its mirror stays, as if it had been imported."""
        session = family.mirror_of(self.external_id)
        if session is None or session.watch != self._claim.name:
            return
        if not self._messages:
            # The stored original is renewed only between turns, so the rows may be later than it.
            self._claim.require()
            let_go(session.pk)
            return
        transcript = reading.read(self._client.generation, self._info, self._messages)
        self._write(transcript, Live(witnessed=self._witnessed or Witnessed()), watch="")

    def _place_streams(self, session_id: UUID, turns: list[JudgedTurn]) -> None:
        open_parts, ended = {}, set()
        for attempt in (attempt for turn in turns for attempt in turn.attempts):
            for part in attempt.parts:
                if part.ended_at is not None:
                    ended.add(part.key)
                elif part.type != PartType.TOOL:
                    attempt_id = rows.row_id(session_id, "attempt", attempt.key)
                    open_parts[part.key] = rows.row_id(attempt_id, "part", part.key)
        self.streams.place(session_id, open_parts, ended)


def _may_be_working(transcript: Transcript, witnessed: Witnessed) -> bool:
    turns = judge(transcript, Live(busy=True, witnessed=witnessed))
    left = bool(transcript.replies) and transcript.replies[-1].key in witnessed.abandoned
    unfinished = [turn for turn in turns if turn.ended_at is None]
    # A reply that was abandoned stays so, even while its session is busy with the next prompt.
    return any(not (left and turn.attempts) for turn in unfinished)


def _never_run(transcript: Transcript, turns: list[JudgedTurn]) -> set[str]:
    messages = {reply.key: reply.message_id for reply in transcript.replies}
    return {
        call_address(messages[attempt.key], part.call_id)
        for turn in turns
        for attempt in turn.attempts
        for part in attempt.parts
        if part.state == ToolState.NOT_RUN
    }
