"""Just enough of `opencode serve`, in either version, over real sockets."""

import base64
import json
import queue
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.mirrors.made import V1, export, now

PASSWORD = "right-password"


class FakeServer:
    """Tests set `sessions`, `busy` and `permissions`; `posts` holds what was sent to it."""

    def __init__(self, v):
        self.v, self.is_v1 = v, v is V1
        self.sessions, self.busy, self.permissions, self.posts, self.streams = {}, {}, [], [], []
        self.is_down = self.is_silent = False
        self.messages_served = 0
        self.on_post = lambda path, body: None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.go_down()
        self._server.shutdown()
        self._server.server_close()

    def go_down(self):
        self.is_down = True
        for stream in list(self.streams):
            stream.put(None)

    def set(self, id, *messages, busy=False, parent=None):
        self.sessions[id] = export(*messages, id=id, parent=parent, title=id)
        self.sessions[id]["info"]["time"]["updated"] = now()
        others = {name: status for name, status in self.busy.items() if name != id}
        self.busy = others | ({id: {"type": "busy"} if busy is True else busy} if busy else {})
        self.tell("session.updated", sessionID=id)

    def append(self, id, *messages, busy=False):
        known = self.sessions[id]
        self.set(id, *known["messages"], *messages, busy=busy, parent=known["info"].get("parentID"))

    def ask(self, id, message):
        message_id = message.get("info", message)["id"]
        link = {"messageID": message_id, "callID": "call_1", "id": "call_1"}
        self.permissions = [{"id": "per_1", "sessionID": id, "tool": link, "source": link}]

    def stream(self, id, message, text=None):
        """Begins the message's first text, or with `text` goes on with it."""
        if not self.is_v1:
            stage = {"delta": text} if text else {}
            type = "session.text.delta" if text else "session.text.started"
            self.tell(type, sessionID=id, assistantMessageID=message["id"], ordinal=0, **stage)
        elif text:
            part_id = message["parts"][1]["id"]
            self.tell("message.part.delta", sessionID=id, partID=part_id, field="text", delta=text)
        else:
            self.tell("message.part.updated", sessionID=id, part=message["parts"][1])

    def tell(self, type, **facts):
        v1 = {"payload": {"type": type, "properties": facts}}
        for stream in list(self.streams):
            stream.put(v1 if self.is_v1 else {"type": type, "data": facts})

    def answer(self, path, query):
        infos = [each["info"] for each in list(self.sessions.values())]
        infos.sort(key=lambda info: -info["time"]["updated"])
        match [self.is_v1, *path.split("/")[1:]]:
            case [True, "global", "health"] | [False, "api", "info"]:
                return {"version": "1.0.0" if self.is_v1 else "2.0.0"}
            case [True, "experimental", "session"] | [False, "api", "session"]:
                found = infos
            case [True, "session", "status"] | [False, "api", "session", "active"]:
                found = self.busy
            case [True, "permission"] | [False, "api", "session", _, "permission"]:
                found = self.permissions
            case [True, "session", id] | [False, "api", "session", id]:
                found = self.sessions[id]["info"]
            case [True, "session", id, "message"] | [False, "api", "session", id, "message"]:
                page = self._messages(self.sessions[id]["messages"], query)
                self.messages_served += len(page if self.is_v1 else page["data"])
                return page
            case _:
                raise KeyError(path)
        return found if self.is_v1 else {"data": found}

    def _messages(self, messages, query):
        limit, start = int(query.get("limit", 10**6)), int(query.get("cursor", 0))
        if self.is_v1:
            return messages[-limit:]
        ordered = messages[::-1] if query.get("order") == "desc" else messages
        return {"data": ordered[start : start + limit], "cursor": {"next": str(start + limit)}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fake, url = self.server.fake, urlsplit(self.path)
        if not self._admits():
            return
        if url.path == ("/global/event" if fake.is_v1 else "/api/event"):
            self._stream(fake)
            return
        try:
            self._send(200, fake.answer(url.path, dict(parse_qsl(url.query))))
        except KeyError:
            self._send(404, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if self._admits():
            path = urlsplit(self.path).path.removeprefix("/api")
            self.server.fake.posts.append((path, body))
            self._send(self.server.fake.on_post(path, body) or 200, True)

    def log_message(self, *arguments):
        pass

    def _admits(self):
        if self.server.fake.is_silent:
            self.rfile.read()  # Until the client gives up.
            return False
        if self.server.fake.is_down:
            return False
        login = base64.b64encode(f"opencode:{PASSWORD}".encode()).decode()
        if self.headers.get("Authorization") != f"Basic {login}":
            self._send(401, {})
            return False
        return True

    def _send(self, status, value):
        with suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    def _stream(self, fake):
        events = queue.SimpleQueue()
        events.put({"type": "server.connected"})
        fake.streams.append(events)
        with suppress(OSError):
            self.send_response(200)
            self.end_headers()
            while not fake.is_down and (event := events.get()):
                self.wfile.write(f": heartbeat\n\ndata: {json.dumps(event)}\n\n".encode())
        fake.streams.remove(events)
