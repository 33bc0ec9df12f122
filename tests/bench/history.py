"""The first import of a Claude Code home, beside agentsview's, and of one ten times as large."""

import json
import os
import random
import shutil
import string
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from tests.bench.report import AtMost
from tests.support.processes import TURNWATCH
from tests.support.stack import Stack

VARIABLE = "TURNWATCH_TEST_AGENTSVIEW"
SESSIONS, STEPS = 300, 40
LAST_WORD = "zebrafish"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    # Of its largest process.
    mib: float

    def cells(self):
        return {"Time (s)": self.seconds, "CPU (s)": self.cpu_seconds, "Memory (MiB)": self.mib}


async def first_import(rig, runs, sessions=SESSIONS):
    peer = os.environ.get(VARIABLE) or shutil.which("agentsview")
    if not (peer and shutil.which("bwrap")):
        peer = print(f"agentsview is left out: it needs bubblewrap, and {VARIABLE} or the PATH.")
    small, large = (write_history(rig.folder(), count) for count in (sessions, 10 * sessions))
    for _ in range(runs):
        ours = _turnwatch(rig, small, sessions)
        figures = {f"{sessions:,} sessions": ours.cells()}
        if peer:
            theirs = _agentsview(peer, rig.folder(), small, sessions)
            figures["The same in agentsview"] = theirs.cells()
            figures["As a ratio to agentsview"] = _ratios(ours, theirs, time=1.0)
        tenfold = _turnwatch(rig, large, 10 * sessions)
        figures[f"{10 * sessions:,} sessions"] = tenfold.cells()
        yield figures | {"As a ratio to a tenth": _ratios(tenfold, ours, time=11, memory=1.5)}


def _ratios(ours, other, time, memory=None):
    limits = (time, None, memory)
    pairs = zip(ours.cells().items(), other, limits, strict=True)
    return {name: AtMost(a / b, limit) if limit else a / b for (name, a), b, limit in pairs}


def _turnwatch(rig, home, sessions):
    folder = rig.folder()
    with closing(Stack(folder, rig._template)) as stack:
        cost, _ = _measured([*TURNWATCH, "import", home], stack.env, folder / "log")
        searching = "__import__('sessions_app.search').search.matching(Session.objects.all(), word)"
        assert stack.query(f"{searching}.count()", word=LAST_WORD) == sessions
    shutil.rmtree(folder)
    return cost


def _agentsview(program, folder, home, sessions):
    """With no network, and a home of its own. Without its daemon, all its work is counted."""
    program = os.path.realpath(program)
    shared = ("/usr", "/bin", "/lib", "/lib64")
    command = [
        *("bwrap", "--unshare-net", "--clearenv", "--dev", "/dev", "--tmpfs", "/tmp"),
        *(word for path in shared for word in ("--ro-bind-try", path, path)),
        *("--ro-bind", "/proc", "/proc", "--ro-bind", program, "/agentsview"),
        *("--bind", folder, "/home/dev", "--ro-bind", home, "/home/dev/.claude"),
        *("--setenv", "HOME", "/home/dev", "--setenv", "AGENTSVIEW_NO_DAEMON", "1"),
        *("/agentsview", "sync"),
    ]
    cost, printed = _measured(command, None, folder / "log")
    assert f"{sessions} sessions" in printed, printed
    return cost


def _measured(command, env, log):
    with log.open("w") as file:
        began = time.perf_counter()
        process = subprocess.Popen(command, env=env, stdout=file, stderr=file)
        _, status, used = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
    assert status == 0, log.read_text()[-2000:]
    return Cost(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024), log.read_text()


def write_history(home, sessions):
    """Each step of each session has a sentence, a command and 4 KB of output: 10 KB as stored."""
    dice = random.Random(16)
    lengths = dice.choices(range(3, 10), k=5000)
    vocabulary = ["".join(dice.choices(string.ascii_lowercase[:12], k=n)) for n in lengths]

    def prose(count):
        return " ".join(dice.choices(vocabulary, k=count))

    for number in range(sessions):
        session = str(UUID(int=dice.getrandbits(128), version=4))
        path = home / "projects" / f"-srv-project{number % 10}" / f"{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        place = {"sessionId": session, "cwd": f"/srv/project{number % 10}", "version": "2.1.358"}
        lines, previous = [], None
        for offset, row in enumerate(_rows(session, prose)):
            at = datetime.fromtimestamp(1_780_000_000 + 3600 * number + offset, UTC)
            own = str(UUID(int=dice.getrandbits(128), version=4))
            chain = {"uuid": own, "parentUuid": previous, "timestamp": f"{at:%FT%T}.000Z"}
            lines.append(json.dumps(row | place | chain | {"isSidechain": False}) + "\n")
            previous = own
        path.write_text("".join(lines))
    return home


def _rows(session, prose):
    def said(step, block, stop_reason):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 20_000, "output_tokens": 90}
        message = {"id": f"msg_{session}_{step}", "role": "assistant", "usage": usage}
        message |= {"model": "claude-sonnet-4-5", "content": [block], "stop_reason": stop_reason}
        return {"type": "assistant", "message": message}

    yield {"type": "user", "message": {"role": "user", "content": prose(20)}}
    for step in range(STEPS):
        name, output = f"toolu_{session}_{step}", "\n".join(prose(10) for _ in range(58))
        call = {"type": "tool_use", "id": name, "name": "Bash", "input": {"command": prose(3)}}
        yield said(step, {"type": "text", "text": prose(25)}, "tool_use")
        yield said(step, call, "tool_use")
        result = {"type": "tool_result", "tool_use_id": name, "content": output}
        message = {"role": "user", "content": [result]}
        yield {"type": "user", "message": message, "toolUseResult": {"stdout": output}}
    yield said(STEPS, {"type": "text", "text": f"{prose(80)} {LAST_WORD}"}, "end_turn")
