"""Small opencode sessions in both formats, and a plain outline of what was stored from them."""

import io
import json
from itertools import count

from sessions_app import importing, timeline
from sessions_app.models import Session
from tests.support.waiting import wait_until

START = 1_800_000_000_000
RESET = "ECONNRESET: The socket connection was closed unexpectedly."
TOKENS = {"input": 10, "output": 5, "reasoning": 2, "cache": {"read": 100, "write": 0}}
_ticks = count(1)


def now():
    """Each message comes ten seconds after the one made before it."""
    return START + next(_ticks) * 10_000


def export(*messages, id="ses_1", parent=None, title="A title"):
    times = [m.get("info", m)["time"]["created"] for m in messages] or [START]
    info = {"id": id, "title": title, "time": {"created": times[0], "updated": times[-1]}}
    info |= {"directory": "/srv/app", **({"parentID": parent} if parent else {})}
    return {"info": info, "messages": list(messages)}


class V1:
    STEP = {"type": "step-start"}

    @staticmethod
    def message(role, parts, session="ses_1", ended=True, **info):
        at = now()
        time = {"created": at, **({"completed": at + 5000} if ended and role != "user" else {})}
        info = {"id": f"msg_{at}", "sessionID": session, "role": role, "time": time, **info}
        return {"info": info, "parts": [{"id": f"prt_{at}_{i}", **p} for i, p in enumerate(parts)]}

    @classmethod
    def user(cls, text="Go.", **options):
        return cls.message("user", [{"type": "text", "text": text}], **options)

    @classmethod
    def reply(cls, *parts, finish="stop", **info):
        end = (
            [{"type": "step-finish", "reason": finish, "tokens": TOKENS, "cost": 0.5}]
            if finish
            else []
        )
        info = {"providerID": "acme", "modelID": "m", "finish": finish, **info}
        return cls.message("assistant", [cls.STEP, *parts, *end], **info)

    @classmethod
    def open_reply(cls, *parts, **info):
        return cls.reply(*parts, finish=None, ended=False, **info)

    @staticmethod
    def text(text, type="text"):
        return {
            "type": type,
            "text": text,
            "time": {"start": START, **({"end": START} if text else {})},
        }

    @staticmethod
    def tool(status="completed", name="bash", input=None, **state):
        input = {"command": "make"} if input is None else input
        state = {"status": status, "input": input, **state}
        return {"type": "tool", "tool": name, "callID": "call_1", "state": state}

    @classmethod
    def ran(cls, exit=0, output="ok"):
        return cls.tool(output=output, metadata={"exit": exit, "output": "ok"})


class V2:
    DROPPED = {"type": "provider.transport", "message": RESET, "status": 200}

    @staticmethod
    def message(type, **fields):
        at = now()
        return {"id": f"msg_{at}", "type": type, "time": {"created": at}, **fields}

    @classmethod
    def user(cls, text="Go."):
        return cls.message("user", text=text)

    @classmethod
    def reply(cls, *content, finish="stop", ended=True, **fields):
        spent = {"tokens": TOKENS, "cost": 0.5} if finish in ("stop", "tool-calls") else {}
        model = {"providerID": "acme", "id": "m"}
        message = cls.message(
            "assistant", content=list(content), finish=finish, model=model, **spent, **fields
        )
        if ended:
            message["time"]["completed"] = message["time"]["created"] + 5000
        return message

    @classmethod
    def open_reply(cls, *content):
        return cls.reply(*content, finish=None, ended=False)

    @classmethod
    def dropped(cls, *content, retried=True):
        retry = {"retry": {"attempt": 2, "at": START, "error": cls.DROPPED}} if retried else {}
        return cls.reply(*content, finish="error", error=cls.DROPPED, **retry)

    @classmethod
    def idle(cls, outcome="succeeded", **fields):
        return cls.message("idle", outcome=outcome, **fields)

    @staticmethod
    def text(text, type="text"):
        return {"type": type, "text": text}

    @staticmethod
    def tool(status="completed", name="shell", input=None, ran=True, output=None, **state):
        input = {"command": "make"} if input is None else input
        content = {} if output is None else {"content": [{"type": "text", "text": output}]}
        state = {"status": status, "input": input, **content, **state}
        time = {"ran": now()} if ran else {}
        return {"type": "tool", "id": "call_1", "name": name, "state": state, "time": time}

    @classmethod
    def ran(cls, exit=0, output="ok"):
        return cls.tool(output=output, metadata={"exit": exit})


def import_bytes(content, name="session.json"):
    return importing.import_stream(io.BytesIO(content), name, "tester", len(content))


def load(document):
    """Imports a document, or a file's bytes, that holds one session."""
    content = document if isinstance(document, bytes) else json.dumps(document).encode()
    [imported] = import_bytes(content)
    return Session.objects.get(pk=imported.session_id)


def turns_of(session):
    return timeline.read(session).turns


def attempts_of(session):
    return [attempt for turn in turns_of(session) for attempt in turn.attempts]


def parts_of(session, type):
    return [part for attempt in attempts_of(session) for part in attempt.parts if part.type == type]


def findings_of(session):
    return " ".join(finding for attempt in attempts_of(session) for finding in attempt.findings)


def outline(session):
    """As in "completed: (interrupted[not_run]) completed". Folded attempts are in parentheses."""

    def attempt_words(attempt):
        calls = [part.state for part in attempt.parts if part.type == "tool"]
        words = f"{attempt.state}[{' '.join(calls)}]" if calls else attempt.state
        return f"({words})" if attempt.superseded else words

    return "; ".join(
        f"{turn.state}: {' '.join(map(attempt_words, turn.attempts))}".strip()
        for turn in turns_of(session)
    )


def shown(external_id, expected):
    """Waits until a watched session has this outline, and returns it."""
    found = Session.objects.filter(external_id=external_id)

    def look():
        return outline(found.get()) if found.exists() else None

    wait_until(lambda: look() == expected, lambda: f"{expected!r}, not {look()!r}")
    return found.get()


def ends_as_it_exited(sessions, status):
    """`status` is the tool's, or None if it was still open. It may be 0 after a failure."""
    state = turns_of([each for each in sessions if not each.parent_id][-1])[-1].state
    if status in (None, 0):
        return state != "aborted"
    return state == "aborted" if status == -9 else state != "completed"


def endings_in(mirror):
    return {(turn.key, turn.state) for turn in (mirror.turns if mirror else []) if turn.ended_at}
