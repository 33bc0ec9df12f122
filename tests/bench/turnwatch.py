"""Turnwatch as its users reach it: through the API, and through a page's socket."""

import json
import re
from contextlib import asynccontextmanager
from functools import partial

from tests.bench.streams import Arrivals, server_events
from tests.support.client import MODEL


class Turnwatch:
    """Watches through the API's event stream."""

    def __init__(self, stack, http):
        self.stack, self.http = stack, http
        cookie = stack.people["admin"]["cookie"]
        self.as_browser = {"Cookie": f"{cookie['name']}={cookie['value']}", "Origin": stack.url}

    @property
    def pid(self):
        return self.stack.supervisor.pid

    def through_pages(self):
        return Pages(self.stack, self.http)

    async def create(self):
        return (await self.post("", model=MODEL, title="Benchmark"))["id"]

    async def send(self, session, prompt):
        await self.post(f"/{session}/turns", prompt=prompt)

    @asynccontextmanager
    async def watch(self, session):
        async with self._request("GET", f"/{session}/events") as response:
            events = server_events(response)
            while "session.created" not in await anext(events):
                pass
            yield partial(_follow_events, events)

    async def wait_for_end(self, session):
        async with self._request("GET", f"/{session}/events") as response:
            await _follow_events(server_events(response), Arrivals())

    async def status(self, session):
        async with self._request("GET", f"/{session}") as response:
            return (await response.json())["status"]

    async def has_any(self, status):
        async with self._request("GET", "", params={"status": status, "limit": 1}) as response:
            return bool((await response.json())["items"])

    async def page(self, path):
        async with self.http.get(self.stack.url + path, headers=self.as_browser) as response:
            assert not response.history, f"{path} led to {response.url}"
            return await response.text()

    async def post(self, path, **body):
        async with self._request("POST", path, json=body) as response:
            return await response.json()

    def _request(self, method, path, **options):
        url = f"{self.stack.url}/api/v1/sessions{path}"
        return self.http.request(method, url, headers=self.stack.api.headers, **options)


class Pages(Turnwatch):
    """Watches as a browser's tab does."""

    @asynccontextmanager
    async def watch(self, session, cursor=0):
        async with await self.open_tab(session, cursor) as socket:
            yield partial(_follow_page, socket)

    async def load(self, session):
        """Returns the page's cursor, which is the position of its last attempt."""
        html = await self.page(f"/sessions/{session}/")
        return max(map(int, re.findall(r'data-order="(\d+)"', html)))

    async def open_tab(self, session, cursor=0):
        """Returns its socket once it is in step with the session."""
        url = f"{self.stack.url}/ws/sessions/{session}/"
        socket = await self.http.ws_connect(url, headers=self.as_browser, max_msg_size=0)
        await socket.send_json({"cursor": cursor})
        while 'id="verdict"' not in await socket.receive_str():
            pass
        return socket


async def _follow_events(events, arrivals):
    async for text in events:
        arrivals.note(text)
        if "event: turn.settled" in text:
            return


async def _follow_page(socket, arrivals):
    while True:
        frame = await socket.receive_str()
        if frame.startswith('{"ping"'):
            await socket.send_json({"read": json.loads(frame)["ping"]})
            continue
        arrivals.note(frame)
        if 'id="verdict"' in frame and 'data-status="completed"' in frame:
            return
