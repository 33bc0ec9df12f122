"""Measures an import and an export of growing length: `python -m tests.archive.scale 2000 20000`.

Each is one session with that many steps, captures included, and a new SQLite database.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from base64 import b64encode
from pathlib import Path
from random import Random
from uuid import uuid4

from tests.support.processes import TURNWATCH
from tests.support.stack import environment_for

STEPS_PER_TURN = 200
OUTPUT = "".join(f"src/module_{n}.py:{n}: a line that matched the search\n" for n in range(80))
SEED = f"""
import sys
from tests.bench.seeding import Record, steps
steps(Record(), {STEPS_PER_TURN})
from sessions_app import archive, models
archive.write_export(models.Session.objects.get().pk, sys.stdout.buffer)
"""
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def noise(random, size):
    return b64encode(zlib.compress(random.randbytes(size))).decode()


def with_new_ids(value, ids):
    return json.loads(_ID.sub(lambda old: ids.setdefault(old[0], str(uuid4())), json.dumps(value)))


def turns_like(turn, renamings, random):
    version_1 = json.loads(Path(__file__).with_name("version-1.json").read_text())
    capture = version_1["sessions"][0]["turns"][0]["attempts"][0]["capture"] | {"last_block": ""}
    for number, ids in enumerate(renamings):
        copy = with_new_ids(turn, ids)
        for row in (copy, *copy["attempts"]):
            row["position"] += number * 10**5
        for attempt in copy["attempts"]:
            attempt["capture"] = capture | {"response_head": noise(random, 17_000)}
            attempt["parts"][0]["output"] = OUTPUT * bool(attempt["parts"][0]["name"])
        yield copy


def write_export(path, steps, one_turn):
    """Repeats the turn. A step has 4 KB of output and 33 KB of captures."""
    document, random = json.loads(one_turn), Random(0)
    [session] = document.pop("sessions")
    [turn], told = session.pop("turns"), session.pop("events")
    renamings = [{turn["id"]: str(uuid4())} for _ in range(steps // STEPS_PER_TURN)]
    session["current_turn_id"] = renamings[-1][turn["id"]]
    session["last_seq"] = len(told) * len(renamings)
    del session["request_blocks"]
    events = (event for ids in renamings for event in with_new_ids(told, ids))
    lists = {
        "turns": turns_like(turn, renamings, random),
        "events": (event | {"seq": seq} for seq, event in enumerate(events, 1)),
        "request_blocks": (
            {"digest": str(n), "previous": "", "data": noise(random, 8000)}
            for n in range(2 * steps)
        ),
    }
    with path.open("w") as file:
        file.write(f'{json.dumps(document)[:-1]}, "sessions": [{json.dumps(session)[:-1]}')
        for name, rows in lists.items():
            file.write(f', "{name}": [')
            file.writelines("," * bool(n) + json.dumps(row) for n, row in enumerate(rows))
            file.write("]")
        file.write("}]}")
    return session["id"]


def timed(label, arguments, env):
    began = time.monotonic()
    process = subprocess.Popen([*TURNWATCH, *arguments], env=env, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    print(
        f"{label}: {used.ru_utime + used.ru_stime:.1f} s of CPU, "
        f"{time.monotonic() - began:.1f} s in all, {used.ru_maxrss // 1024} MiB at most",
        flush=True,
    )


def prepared(folder):
    env = environment_for(folder)
    subprocess.run([*TURNWATCH, "prepare"], env=env, check=True, capture_output=True)
    return env


def seed(folder):
    env = prepared(folder)
    (folder / "turnwatch.toml").write_text(
        '[providers.openai-chat]\nprotocol = "openai-chat"\nbase_url = "http://127.0.0.1:1"\n'
    )
    return subprocess.check_output([sys.executable, "-c", SEED], env=env)


def measure(steps, one_turn, folder):
    path, env = folder / "export.json", prepared(folder / "data")
    session_id = write_export(path, steps, one_turn)
    label = f"{steps} steps, {path.stat().st_size / 10**6:.0f} MB"
    timed(f"{label}, import", ["import", path], env)
    timed(f"{label}, export", ["export", session_id], env)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        template = seed(Path(scratch, "seed"))
    for length in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(int(length), template, Path(scratch))
