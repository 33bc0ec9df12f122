"""The feed and the sockets, in this process, on the real Redis."""

import asyncio
import json
import threading
from contextlib import aclosing, asynccontextmanager
from functools import partial, wraps

import pytest
from channels.layers import get_channel_layer
from channels.routing import URLRouter
from channels.testing import WebsocketCommunicator
from django.conf import settings

from dashboard.live import feed, logins, rooms, shared, stored, tabs
from dashboard.live.prose import Prose
from dashboard.live.routing import websocket_urlpatterns
from dashboard.live.session_room import SessionRoom
from dashboard.live.shared import read
from dashboard.live.stored import Delta
from dashboard.pages import lists
from sessions_app import actions, doorbell, lifecycle
from sessions_app.lifecycle.change import changing_session
from sessions_app.models import Session
from tests.support.record import call, text
from tests.support.waiting import PATIENCE_SECONDS, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(feed, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(logins, "CHECK_SECONDS", 0.02)


def on_a_loop(test):
    @wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), PATIENCE_SECONDS))

    return run


async def do(action, *args, **kwargs):
    return await read(partial(action, *args, **kwargs))


class Reply:
    """An open attempt with one text part, whose words reach Redis and the database separately."""

    def __init__(self, record, first="Hello "):
        self.session = record.start()
        self.open = record.stream(self.session, text(first))
        self.part_id, self.draft = self.open.drafts[0]

    async def ring(self, offset, words):
        message = {"seq": 0, "deltas": [[str(self.part_id), offset, words]]}
        await get_channel_layer().group_send(doorbell.session_group(self.session.pk), message)

    def store(self, offset, words):
        chunks = [(self.part_id, offset, words)]
        lifecycle.checkpoint([lifecycle.Checkpoint(self.open.lease, chunks)])

    def end(self, whole):
        self.draft.text = whole
        self.open.end()


class Follower:
    def __init__(self, batches):
        self._batches, self.text, self.seen = batches, "", []

    async def until(self, condition):
        while not condition():
            for item in await anext(self._batches):
                if isinstance(item, Delta):
                    assert item.offset == len(self.text), "a gap or a repeat"
                    self.text += item.text
                self.seen.append("delta" if isinstance(item, Delta) else item.type)


@asynccontextmanager
async def following(session, after=0):
    async with aclosing(feed.follow(session.pk, after)) as batches:
        yield Follower(batches)


class Socket(WebsocketCommunicator):
    def __init__(self, visitor, path, origin="http://localhost:8000"):
        key = visitor.client.cookies[settings.SESSION_COOKIE_NAME].value if visitor else ""
        headers = {"host": "localhost:8000", "cookie": f"{settings.SESSION_COOKIE_NAME}={key}"}
        headers |= {"origin": origin} if origin else {}
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        super().__init__(URLRouter(websocket_urlpatterns), path, encoded)

    async def __aenter__(self):
        assert (await self.connect(PATIENCE_SECONDS))[0]
        await self.send_json_to({"cursor": 0})
        return self

    async def __aexit__(self, *_):
        await self.disconnect(timeout=PATIENCE_SECONDS)

    async def until(self, words):
        """The first frame that has the words, or the code that the socket closed with."""
        while "text" in (message := await self.receive_output(PATIENCE_SECONDS)):
            if words in message["text"]:
                return message["text"]
        return message["code"]


@on_a_loop
async def test_text_that_redis_repeats_reorders_or_loses_still_comes_once_and_in_order(record):
    reply = await do(Reply, record)
    async with following(reply.session) as reader:
        await reader.until(lambda: reader.text == "Hello ")
        await do(wait_until, partial(is_subscribed, reply.session))
        await reply.ring(3, "lo 🙂 ")
        await reply.ring(0, "Hello ")
        await reply.ring(12, "two ")
        await reader.until(lambda: reader.text == "Hello 🙂 ")

        await do(reply.store, 6, "🙂 one ")
        await reader.until(lambda: reader.text == "Hello 🙂 one two ")
        await do(reply.store, 12, "two three ")
        await reader.until(lambda: reader.text == "Hello 🙂 one two three ")

        await do(reply.end, "Hello 🙂 one two three end.")
        await reader.until(lambda: "turn.settled" in reader.seen)

    assert reader.text == "Hello 🙂 one two three end."
    assert reader.seen.index("part.started") < reader.seen.index("delta")
    assert "delta" not in reader.seen[reader.seen.index("attempt.settled") :]


def test_a_room_waits_for_busy_rooms_only_while_they_have_tabs(monkeypatch):
    mine, other = rooms.Room(), rooms.Room()
    monkeypatch.setattr(rooms, "_behind", {mine})
    monkeypatch.setattr(rooms, "_last_rendered", {other: float("inf")})
    other.tabs.add("a tab")
    assert mine._gather_seconds() == rooms.GATHER_SECONDS_PER_BUSY_ROOM
    other.tabs.clear()
    assert mine._gather_seconds() == 0


def is_subscribed(session):
    with doorbell.connect() as client:
        [(_, count)] = client.pubsub_numsub(f"asgi__group__{doorbell.session_group(session.pk)}")
    return count


@on_a_loop
async def test_with_every_ring_lost_a_page_still_sees_changes_and_a_lapsed_lease(
    record, viewer, monkeypatch
):
    monkeypatch.setattr(doorbell.Doorbell, "ring", lambda *_: None)
    session = await do(record.start)
    async with Socket(viewer, f"/ws/sessions/{session.pk}/") as socket:
        await socket.until("Queued")
        await do(record.reply, session, call("shell", command="make"))
        assert "aria-busy" in await socket.until("Running shell")
        await do(record.lapse, session)
        assert "aria-busy" not in await socket.until("Unresponsive")
        await do(Session.objects.all().delete)
        assert await socket.until("nothing more") == tabs.RELOAD


@on_a_loop
async def test_an_overview_at_rest_is_not_rendered_again_yet_sees_a_change_whose_ring_is_lost(
    record, viewer, monkeypatch
):
    rendered, looks = [], []
    overview, mark_of_rest = lists.overview, stored.mark_of_rest
    monkeypatch.setattr(lists, "overview", lambda *a: rendered.append(1) or overview(*a))
    monkeypatch.setattr(stored, "mark_of_rest", lambda: looks.append(1) or mark_of_rest())
    monkeypatch.setattr(doorbell.Doorbell, "ring", lambda *_: None)
    monkeypatch.setattr(rooms.ListRoom, "period", 0.01)
    monkeypatch.setattr(rooms.ListRoom, "least_rest", 0.01)
    async with Socket(viewer, "/ws/overview/") as socket:
        await socket.until('id="tally"')
        await asyncio.to_thread(wait_until, lambda: len(looks) > 5)
        assert len(rendered) == 1

        session = await do(record.start)
        await do(record.reply, session, call("shell", command="make"))
        await socket.until("Running shell")
        await do(record.lapse, session)
        assert "Unresponsive" in await socket.until("Unresponsive")


@on_a_loop
async def test_tabs_share_one_rendering_and_text_needs_none(record, viewer, monkeypatch):
    reply, rendered = await do(Reply, record), []
    render = SessionRoom._render
    monkeypatch.setattr(SessionRoom, "_render", lambda *a: rendered.append(a[0]) or render(*a))
    path = f"/ws/sessions/{reply.session.pk}/"
    async with Socket(viewer, path) as first, Socket(viewer, path) as second:
        for socket in (first, second):
            await socket.until("Hello")
        await do(actions.update_session, reply.session.pk, "ada", title="Renamed")
        assert await first.until("Renamed") is await second.until("Renamed")

        await do(reply.store, 6, "<there>")
        frame = json.loads(await first.until("there"))
        assert frame == {"text": [["add", str(reply.part_id), "<there>"]]}
    assert len(set(rendered)) == 1


@on_a_loop
async def test_a_tab_that_stops_reading_is_closed_and_the_others_go_on(record, viewer, monkeypatch):
    monkeypatch.setattr(tabs, "MAX_UNREAD_CHARACTERS", 50_000)
    monkeypatch.setattr(tabs, "PING_EVERY_CHARACTERS", 1000)
    reply = await do(Reply, record)
    path = f"/ws/sessions/{reply.session.pk}/"
    async with Socket(viewer, path) as reading, Socket(viewer, path) as stuck:
        for socket in (reading, stuck):
            await socket.until("Hello")
        for number in range(10):
            await do(reply.store, 6 + number * 10_000, f"#{number}".ljust(10_000))
            await reading.until(f"#{number}")
            await reading.send_json_to({"read": json.loads(await reading.until("ping"))["ping"]})
        assert await stuck.until("#9") == tabs.TOO_SLOW


@on_a_loop
async def test_a_page_loads_again_when_its_sessions_history_is_rewritten(record, viewer):
    def rewrite():
        with changing_session(session.pk) as (change, locked):
            change.emit(locked, "session.rewritten")

    session = await do(record.start)
    async with Socket(viewer, f"/ws/sessions/{session.pk}/") as socket:
        await socket.until("Queued")
        await do(rewrite)
        assert await socket.until("nothing more") == tabs.RELOAD


@pytest.mark.parametrize(
    ("owner", "name"),
    [(stored, "pulses"), (stored, "catch_up"), (logins, "role_behind"), (Prose, "lay_out")],
)
@on_a_loop
async def test_when_shared_work_raises_its_tabs_are_closed_and_the_next_is_served(
    record, viewer, monkeypatch, owner, name
):
    reply = await do(Reply, record)
    path = f"/ws/sessions/{reply.session.pk}/"
    async with Socket(viewer, path) as socket:
        await socket.until("Hello")
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, lambda *_: 1 / 0)
            await do(reply.store, 6, "there\n")
            assert await socket.until("nothing more") == tabs.SERVER_ERROR

        async with Socket(viewer, path) as again:
            await again.until("there")
            await do(reply.store, 12, "again")
            assert "again" in await again.until("again")


@on_a_loop
async def test_a_reader_of_events_is_told_when_the_feed_breaks(record, monkeypatch):
    reply = await do(Reply, record)
    async with following(reply.session) as reader:
        await reader.until(lambda: reader.text)
        monkeypatch.setattr(stored, "pulses", lambda *_: 1 / 0)
        with pytest.raises(shared.Broken):
            await reader.until(lambda: False)


@on_a_loop
async def test_a_page_whose_rendering_hangs_is_not_told_that_it_is_live(
    record, viewer, monkeypatch
):
    monkeypatch.setattr(rooms, "OVERDUE_SECONDS", 0, raising=False)
    session, freed = await do(record.start), threading.Event()
    shared.SESSION_PAGES.submit(freed.wait, PATIENCE_SECONDS)
    async with Socket(viewer, f"/ws/sessions/{session.pk}/") as stuck:
        await stuck.until('id="trust"')
        async with Socket(viewer, "/ws/") as other:
            await other.until("ping")
            assert await stuck.receive_nothing(0)
        freed.set()
        assert "ping" in await stuck.until("ping")


@pytest.mark.parametrize(
    ("signed_in", "origin"),
    [
        (False, "http://localhost:8000"),
        (True, "http://localhost:9000"),
        (True, "https://example.com"),
        (True, "null"),
        (True, None),
    ],
)
@on_a_loop
async def test_a_socket_needs_a_login_and_our_own_origin(viewer, signed_in, origin):
    socket = Socket(viewer if signed_in else None, "/ws/overview/", origin)
    accepted, _ = await socket.connect(PATIENCE_SECONDS)
    assert not accepted


@pytest.mark.parametrize("ending", ["sign out", "lose the role"])
@on_a_loop
async def test_a_socket_closes_when_its_login_ends(operator, ending):
    async with Socket(operator, "/ws/overview/") as socket:
        await socket.until("Run the demo")
        await do(operator.client.logout if ending == "sign out" else operator.user.groups.clear)
        assert await socket.until("nothing more") == tabs.RELOAD
