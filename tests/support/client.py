"""The API, as a script would use it."""

import json
from contextlib import contextmanager

import requests

from tests.support.waiting import PATIENCE_SECONDS, wait_until

MODEL = "openai-chat/simulated"
SETTLED = ("completed", "failed", "interrupted", "aborted", "cancelled")


class Api:
    """Wherever a method takes a session, it takes its id or its JSON."""

    def __init__(self, url, token, verify=True):
        self.url, self._verify = url, verify
        self.headers = {"Authorization": f"Bearer {token}"}

    def request(self, method, path, headers=None, **options):
        """The raw response. `path` is under /api/v1."""
        return requests.request(
            method,
            f"{self.url}/api/v1{path}",
            headers=self.headers | (headers or {}),
            timeout=PATIENCE_SECONDS,
            verify=self._verify,
            **options,
        )

    def get(self, path, **params):
        return _body(self.request("GET", path, params=params))

    def post(self, path, **body):
        return _body(self.request("POST", path, json=body))

    def start(self, prompt, model=MODEL, **options):
        options = {"approvals": "auto", **options}
        if options.get("workspace"):
            options["workspace"] = str(options["workspace"])
        return self.post("/sessions", prompt=prompt, model=model, **options)

    def act(self, session, action, **body):
        """`action` is turns, notes, resume, cancel or dismiss."""
        return self.post(f"/sessions/{id_of(session)}/{action}", **body)

    def session(self, session):
        return self.get(f"/sessions/{id_of(session)}")

    def wait_for(self, session, condition, timeout=PATIENCE_SECONDS):
        """Returns the session once it has this status, or once `condition(session)` holds."""
        holds = condition if callable(condition) else lambda found: found["status"] == condition
        latest = None

        def look():
            nonlocal latest
            latest = self.session(session)
            return holds(latest) and latest

        return wait_until(look, lambda: f"{condition} in {json.dumps(latest, indent=1)}", timeout)

    def settled(self, session):
        return self.wait_for(session, lambda found: found["status"] in SETTLED)

    def run(self, prompt, model=MODEL, **options):
        return self.settled(self.start(prompt, model, **options))

    @contextmanager
    def events(self, session, after=None):
        """Yields an iterator of (event name, data) from the live stream."""
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        path = f"/sessions/{id_of(session)}/events"
        with self.request("GET", path, headers, stream=True) as response:
            assert response.status_code == 200, response.text
            yield _events(response)


def id_of(session):
    return session["id"] if isinstance(session, dict) else session


def attempts(session):
    return [attempt for turn in session["turns"] for attempt in turn["attempts"]]


def parts(session, kind):
    return [part for item in attempts(session) for part in item["parts"] if part["type"] == kind]


def text_of(session):
    return "".join(part["text"] for part in parts(session, "text"))


def _body(response):
    assert response.ok, f"{response.status_code} from {response.url}: {response.text}"
    return response.json() if response.content else None


def _events(response):
    name = None
    for line in response.iter_lines(chunk_size=None):
        field, _, value = line.decode().partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            yield name, json.loads(value)
