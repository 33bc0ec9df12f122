"""Kills workers, webs and Redis with SIGKILL, at the moments at which that hurts most."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import psutil

from tests.chaos.jobs import dealt
from tests.chaos.ledger import WORKER_FOR_COMMANDS, WORKER_FOR_SERVERS

# Keep first builds its commits aside. Once it has written its journal, it moves refs and files.
AIMS = {
    "worker": ["preparing", "command", "check", "MCP"],
    "web": ["Keep, building", "Keep, deciding", "Discard"],
}
_TARGETS = [
    *((role, aim) for role, aims in AIMS.items() for aim in aims),
    *[("worker", None)] * 2,
    *[("redis", None)] * 3,
]
LOOK_SECONDS = 0.015
# Fewer than the sessions at work, so that some turns are in Redis when it is killed.
SLOTS = 10


class Killer:
    def __init__(self, stack, ledger, orphans, seed):
        self._stack, self._ledger, self._orphans = stack, ledger, orphans
        self._dice = random.Random(f"kills {seed}")
        self._targets = dealt(_TARGETS, self._dice)
        self._starters = ThreadPoolExecutor(5, "starter")
        self._starts = []
        self._lives = count(1)
        self.aim = None
        self.kills = Counter()
        self.landed = Counter({aim: 0 for aims in AIMS.values() for aim in aims})

    def start_all(self, webs, workers):
        self._stack.add_redis().is_up = True
        for _ in range(webs):
            self._watch(self._stack.add_web(wait=False))
        for _ in range(workers):
            self._stack.env |= self._new_life()
            self._watch(self._stack.add_worker(SLOTS, wait=False))
        self.wait_until_all_are_up()

    def wait_until_all_are_up(self):
        while self._starts:
            self._starts.pop().result()

    def close(self):
        self._starters.shutdown(cancel_futures=True)

    def strike(self, is_overdue):
        """Waits for the next target to be at the work that is aimed at, until `is_overdue()`."""
        role, aim = next(self._targets)
        self.aim = aim
        if aim is None:
            time.sleep(self._dice.uniform(0, 0.5))
        while not (victim := self._find(role, None if is_overdue() else aim)):
            time.sleep(LOOK_SECONDS)
        # Stopped first, so that what it is seen to be doing is what the kill cuts.
        victim.send(signal.SIGSTOP)
        victim.is_up, self.aim = False, None
        self.landed.update(self._doing(role, victim))
        self._orphans.expect_from(victim.pid)
        victim.kill()
        self.kills[role] += 1
        if role == "worker":
            victim.env |= self._new_life()
        self._watch(victim.start(wait=False))

    def _find(self, role, aim):
        for start in [start for start in self._starts if start.done()]:
            self._starts.remove(start)
            start.result()
        stack = self._stack
        processes = {"worker": stack.workers, "web": stack.webs, "redis": [stack.redis]}[role]
        for process in self._dice.sample(processes, len(processes)):
            if process.is_up:
                assert process.is_running(), f"A {role} died by itself:\n{process.log}"
                if aim is None or aim in self._doing(role, process, aim):
                    return process
        return None

    def _doing(self, role, process, aim=None):
        found = set()
        if role == "worker":
            found = self._ledger.under_way(process.env[WORKER_FOR_COMMANDS])
        if role == "web" or aim in (None, "preparing"):
            found |= {self._review_work(role, folder) for folder in _locked_reviews(process)}
        return found & self.landed.keys()

    def _review_work(self, role, folder):
        if role == "worker":
            return "preparing" if any(folder.glob("draft-*")) else None
        unfinished = folder.with_name("unfinished")
        if (unfinished / f"{folder.name}.keep").exists():
            return "Keep, deciding"
        if (unfinished / f"{folder.name}.discard").exists():
            return "Discard"
        return "Keep, building" if (folder / "benches").exists() else None

    def _new_life(self):
        return dict.fromkeys([WORKER_FOR_COMMANDS, WORKER_FOR_SERVERS], f"w{next(self._lives)}")

    def _watch(self, process):
        """The run goes on while it starts."""

        def wait():
            process.wait_until_ready().is_up = True

        process.is_up = False
        self._starts.append(self._starters.submit(wait))


def _locked_reviews(process):
    """A process has a clone's lock open while it prepares, keeps or discards that clone."""
    paths = (file.path for file in psutil.Process(process.pid).open_files())
    return [Path(path).parent for path in paths if "/.review/" in path and path.endswith("/lock")]
