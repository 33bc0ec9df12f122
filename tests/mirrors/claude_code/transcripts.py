"""Made-up transcripts of Claude Code's, and a process for them. Free of Django, for benchmarks."""

import json
import os
import subprocess
import time
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from uuid import uuid4

import psutil


def append(path, content):
    """It then looks older than it is, since a file that has just grown counts as alive."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)
    os.utime(path, (time.time() - 10,) * 2)


class Transcript:
    """A made-up session that grows. Its rows are dated now, less `age` seconds."""

    def __init__(self, home, age=0, parent=None, agent=""):
        self.home, self.age, self.agent = home, age, agent
        self.session_id = parent.session_id if parent else str(uuid4())
        self.id = f"{self.session_id}:{agent}" if agent else self.session_id
        name = f"{self.session_id}/subagents/agent-{agent}" if agent else self.session_id
        self.path = home / "projects" / "-app" / f"{name}.jsonl"
        self.workspace = home.parent / "my app"
        self.workspace.mkdir(exist_ok=True)
        self._numbers, self._process = count(), None

    def line(self, type, **fields):
        at = datetime.fromtimestamp(time.time() - self.age, UTC).isoformat()
        place = {"sessionId": self.session_id, "cwd": str(self.workspace), "timestamp": at}
        child = {"isSidechain": True, "agentId": self.agent} if self.agent else {}
        row = {"type": type, "uuid": f"row-{next(self._numbers)}", **place, **child, **fields}
        return json.dumps(row).encode() + b"\n"

    def add(self, type, **fields):
        append(self.path, self.line(type, **fields))
        return self

    def prompt(self, text="Add a line."):
        return self.add("user", message={"content": text})

    def reply(self, block, stop_reason):
        request = str(uuid4())
        self.add("api-request", id=request, querySource="sdk", params={"model": "m"})
        message = {"model": "m", "content": [block], "stop_reason": stop_reason}
        return self.add("assistant", requestRef=request, message=message)

    def say(self, text="Done."):
        return self.reply({"type": "text", "text": text}, "end_turn")

    def call(self, name="Bash", id="call-1", **input):
        return self.reply({"type": "tool_use", "id": id, "name": name, "input": input}, "tool_use")

    def result(self, text="", id="call-1", is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error}
        return self.add("user", message={"content": [block]}, **fields)

    def refused(self):
        message = {"model": "<synthetic>", "content": "API Error: 401 no"}
        self.add("api-request", id=str(uuid4()), querySource="sdk", params={"model": "m"})
        return self.add("assistant", message=message, isApiErrorMessage=True, apiErrorStatus=401)

    def start_process(self, **facts):
        """Any process will do. The caller ends it."""
        self._process = subprocess.Popen(["sleep", "300"])
        self.note(**facts)
        return self._process

    def note(self, **facts):
        pid = self._process.pid
        stat = Path(f"/proc/{pid}/stat")
        note = {
            "pid": pid,
            "sessionId": self.session_id,
            "startedAt": round(max(psutil.Process(pid).create_time(), time.time() - 60) * 1000),
            "procStart": stat.read_text().split()[21] if stat.exists() else None,
            "status": "busy",
        }
        (self.home / "sessions").mkdir(exist_ok=True)
        (self.home / "sessions" / f"{pid}.json").write_text(json.dumps(note | facts))
