"""A file outside every workspace, in which commands and the MCP server note what really ran.

A line reads `began KIND MARK WORKER CONFINEMENT` or `ended KIND MARK WORKER`.
"""

import shlex
import sys
from collections import Counter
from pathlib import Path

SLOW_SECONDS = 0.4
# Each life of a worker has a name of its own in both. What a server is given, commands are not.
WORKER_FOR_COMMANDS, WORKER_FOR_SERVERS = "CHAOS_WORKER", "CHAOS_WORKER_OF_SERVER"
_EXTRAS = {
    "": ":",
    "edit": "echo {mark} >> notes.txt",
    "delete": "rm -f old.txt",
    "commit": "git add work && git commit --quiet --message {mark}",
}


class Ledger:
    def __init__(self, folder):
        self.path = folder / "ledger" / "lines"
        self.path.parent.mkdir()
        self.path.touch()
        self._hidden_by_a_sandbox = folder / "data"
        self._read = 0
        self._open = Counter()

    def settings(self):
        notary = [sys.executable, "-I", "-S", Path(__file__).with_name("notary.py"), self.path]
        return {
            "sandbox": {"writable": [self.path.parent]},
            "mcp": {"notary": {"command": notary, "env": [WORKER_FOR_SERVERS]}},
        }

    def command(self, step):
        work = f"mkdir -p work; echo {step.mark} >> {step.file}; {_EXTRAS[step.extra]}"
        return self._noted("command", step.mark, work.format(mark=step.mark), step.is_slow)

    def setup(self, job):
        return self._noted("setup", f"{job.name}.setup", ":", is_slow=True)

    def check(self, job):
        verdict = f"test -e {job.fix.file}" if job.fix else "true"
        return f"{self._noted('check', f'{job.name}.check', ':', is_slow=True)}; {verdict}"

    def _noted(self, kind, mark, work, is_slow):
        path, hidden = (shlex.quote(str(each)) for each in (self.path, self._hidden_by_a_sandbox))
        what = f"{kind} {mark} ${WORKER_FOR_COMMANDS}"
        # The first sleep would outlast the run, unless Turnwatch ends it.
        pause = f"sleep 7200 >/dev/null 2>&1 & sleep {SLOW_SECONDS}" if is_slow else ":"
        return (
            f"sandbox=on; test -e {hidden}/secret_key && sandbox=off; "
            f"echo began {what} $sandbox >> {path}; {work}; {pause}; echo ended {what} >> {path}"
        )

    def lines(self):
        return [line.split() for line in self.path.read_text().splitlines()]

    def under_way(self, worker):
        """The kinds of work that this worker has begun and not ended. It reads only what is new."""
        with self.path.open("rb") as file:
            file.seek(self._read)
            new = file.read()
        whole = new[: new.rfind(b"\n") + 1]
        self._read += len(whole)
        for line in whole.decode().splitlines():
            event, kind, _, by, *_ = line.split()
            self._open[by, kind] += 1 if event == "began" else -1
        self._open = +self._open
        return {kind for by, kind in self._open if by == worker}
