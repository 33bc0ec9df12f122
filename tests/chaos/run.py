"""Drives one stack as its users would, while its processes are killed."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.chaos import jobs, leftovers
from tests.chaos.killer import Killer
from tests.chaos.ledger import Ledger
from tests.chaos.model import Model
from tests.chaos.orphans import Orphans
from tests.chaos.people import People
from tests.chaos.projects import Projects
from tests.support.waiting import wait_until

AT_ONCE = 40
DECISIONS_IN_RESERVE = 3
TEND_SECONDS = 0.25
PROGRESS_SECONDS = 15
SECONDS_WITHOUT_PROGRESS = 90
# How long a kill waits for the work that it aims at, once no more sessions may start without it.
AIM_SECONDS = 1.5
# For the guardians, the sweepers and the finishers to clear up after the last kill.
SETTLE_SECONDS = 15


class Chaos:
    def __init__(self, stack, sessions, kills, seed, say=lambda line: None):
        self.stack, self._kills, self._say = stack, kills, say
        self.jobs = jobs.plan(sessions, seed)
        self.ledger = Ledger(stack.path)
        self.model = Model(self.jobs, self.ledger, seed)
        self.projects = Projects(stack.projects, sessions)
        self.temporary = stack.path / "tmp"
        self.temporary.mkdir()
        self.orphans = Orphans()
        self.people = People(stack, self.projects, self.ledger)
        self.killer = Killer(stack, self.ledger, self.orphans, seed)
        self._is_over = False
        self._held_back_since = None

        stack.configure(**self.ledger.settings())
        stack.env["TMPDIR"] = str(self.temporary)
        # Or each of the hundreds of processes would compile the source again.
        stack.env.pop("PYTHONDONTWRITEBYTECODE", None)
        stack.lab.script("JOB ", self.model)

    def run(self, webs=2, workers=2):
        self.killer.start_all(webs, workers)
        with ThreadPoolExecutor(1, "killer") as thread:
            try:
                self._work(thread.submit(self._kill))
            finally:
                self._is_over = True
        self.killer.wait_until_all_are_up()
        with suppress(AssertionError):  # The verdict names what is left.
            wait_until(lambda: not leftovers.passing(self), timeout=SETTLE_SECONDS)
        # As `prune` would, an hour from now.
        self.stack.query("archive.clear_abandoned(after_seconds=0)")

    def close(self):
        self.people.close()
        self.killer.close()
        for process in self.stack.processes:
            self.orphans.expect_from(process.pid)
        self.stack.kill()
        self.orphans.close()

    def _work(self, killing):
        people, total = self.people, len(self.jobs)
        began = moved_at = said_at = time.monotonic()
        progress = None
        while people.finished < total or not killing.done():
            if killing.done():
                killing.result()
            people.tend()
            people.decide(self.killer.aim, 0 if killing.done() else DECISIONS_IN_RESERVE)
            self._release()
            now, kills = time.monotonic(), self.killer.kills.total()
            if (people.at_rest, kills) != progress:
                progress, moved_at = (people.at_rest, kills), now
            assert now - moved_at < SECONDS_WITHOUT_PROGRESS, f"Stuck on {people.waiting_for()}"
            if now - said_at >= PROGRESS_SECONDS:
                said_at = now
                self._say(
                    f"{now - began:4.0f} s: {people.finished:,} of {total:,} sessions done, "
                    f"{people.started - people.at_rest} at work, {kills} of {self._kills} kills"
                )
            time.sleep(TEND_SECONDS)
        killing.result()

    def _release(self):
        """Sessions keep in step with the kills, so that every kill meets work."""
        people = self.people
        allowed = self._due(self.killer.kills.total() + 3)
        for job in self.jobs[people.started : min(allowed, people.at_rest + AT_ONCE)]:
            people.start(job)
        is_held_back = people.started >= allowed
        self._held_back_since = (self._held_back_since or time.monotonic()) * is_held_back

    def _due(self, kill):
        return min(len(self.jobs), len(self.jobs) * kill // (self._kills + 1))

    def _kill(self):
        for number in range(1, self._kills + 1):
            while self.people.started < self._due(number):
                if self._is_over:
                    return
                time.sleep(0.05)
            began = time.monotonic()
            self.killer.strike(lambda began=began: self._is_overdue(began))
            self.orphans.alive()

    def _is_overdue(self, began):
        since = self._held_back_since
        return self._is_over or (since and time.monotonic() - max(since, began) > AIM_SECONDS)
