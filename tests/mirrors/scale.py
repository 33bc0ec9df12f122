"""Measures imports of growing size: `python -m tests.mirrors.scale 25 50 100` (megabytes).

Each is one 1.x export, imported by the real command into a new SQLite database.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import django

from tests.support.processes import TURNWATCH
from tests.support.stack import environment_for

STEPS_PER_TURN = 20
OUTPUT = "".join(
    f"src/module_{line}.py:{line}: a line that matched the search\n" for line in range(80)
)


def write_export(path, megabytes):
    from tests.mirrors.made import V1, export

    head = json.dumps({"info": export()["info"]})[:-1]
    with path.open("w") as file:
        file.write(f'{head}, "messages": [{json.dumps(V1.user())}')
        steps = 0
        while file.tell() < megabytes * 10**6:
            steps += 1
            work = V1.reply(V1.text("Looking further."), V1.ran(output=OUTPUT), finish="tool-calls")
            ending = [] if steps % STEPS_PER_TURN else [V1.reply(V1.text("Done.")), V1.user()]
            file.writelines(f",{json.dumps(message)}" for message in [work, *ending])
        file.write("]}")
    return steps


def measure(megabytes):
    with tempfile.TemporaryDirectory() as folder:
        path, env = Path(folder, "export.json"), environment_for(Path(folder, "data"))
        steps = write_export(path, megabytes)
        subprocess.run([*TURNWATCH, "prepare"], env=env, check=True, capture_output=True)
        began = time.monotonic()
        process = subprocess.Popen([*TURNWATCH, "import", path], env=env, stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        assert status == 0
        print(
            f"{megabytes:g} MB, {steps} steps: {used.ru_utime + used.ru_stime:.1f} s of CPU, "
            f"{time.monotonic() - began:.1f} s in all, {used.ru_maxrss // 1024} MiB at most",
            flush=True,
        )


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for size in sys.argv[1:]:
        measure(float(size))
