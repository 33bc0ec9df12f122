"""Measures imports of growing size: `python -m tests.mirrors.scale 25 50 100` (megabytes).

Each is one 1.x export, imported by the real command into a new SQLite database.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import django

from tests.archive.scale import prepared, timed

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
        path, env = Path(folder, "export.json"), prepared(Path(folder, "data"))
        steps = write_export(path, megabytes)
        timed(f"{megabytes:g} MB, {steps} steps", ["import", path], env)


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for size in sys.argv[1:]:
        measure(float(size))
