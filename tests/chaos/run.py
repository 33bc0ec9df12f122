"""Drives one stack as its users would, while its processes are killed."""

import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import requests

from tests.chaos.model import Model, job
from tests.support.stack import MODELS
from tests.support.waiting import wait_until

AT_ONCE = 24
SECONDS_WITHOUT_PROGRESS = 180


@dataclass
class Report:
    sessions: int = 0
    subagents: int = 0
    requests: int = 0
    stream_faults: int = 0
    kills: Counter = field(default_factory=Counter)
    resumes: int = 0
    turns: Counter = field(default_factory=Counter)
    calls: Counter = field(default_factory=Counter)
    side_effects: int = 0
    problems: list = field(default_factory=list)


class Chaos:
    def __init__(self, stack, sessions, kills, seed):
        self.stack, self.sessions, self.kills, self.seed = stack, sessions, kills, seed
        self.model = Model(seed)
        self.accepted = {}
        self.report = Report()
        stack.lab.script("JOB ", self.model)

    def run(self):
        self.stack.start(webs=1, workers=2)
        killer = threading.Thread(target=self._kill_processes, daemon=True)
        killer.start()
        dice, progress, progress_at = random.Random(self.seed), None, time.monotonic()
        while (busy := self._tend()) or len(self.accepted) < self.sessions or killer.is_alive():
            # Sessions are released in step with the kills, so that every kill meets work.
            allowed = self.sessions * (self.report.kills.total() + 1) // (self.kills + 1)
            for _ in range(min(AT_ONCE - busy, allowed - len(self.accepted))):
                self._start_session(dice)
            if (now := (len(self.stack.lab.requests), self.report.kills.total())) != progress:
                progress, progress_at = now, time.monotonic()
            assert time.monotonic() - progress_at < SECONDS_WITHOUT_PROGRESS, "Nothing moves"
            time.sleep(0.1)
        return self._check()

    def _start_session(self, dice):
        name = f"s{len(self.accepted)}"
        prompt = job(name, dice.randint(1, 3), dice.choice([0] * 7 + [1, 2, 3]))
        body = {
            "prompt": prompt,
            "model": dice.choice(MODELS),
            "approvals": dice.choice(["auto"] * 4 + ["ask"]),
            "on_interrupt": dice.choice(["ask", "resume"]),
            "on_subagent_drop": dice.choice(["report", "wait"]),
        }
        response = self._post("/sessions", body, {"Idempotency-Key": name})
        assert response.status_code == 201, response.text
        self.accepted[prompt] = response.json()

    def _post(self, path, body=None, headers=None):
        """As a client would: again and again while the server is away."""

        def send():
            try:
                response = self.stack.api.request("POST", path, headers, json=body or {})
            except requests.RequestException:
                return None
            return response.status_code < 500 and [response]

        return wait_until(send, f"an answer to {path}")[0]

    def _tend(self):
        """Plays the operator. Returns how many trees are not yet at rest."""
        query = self.stack.query
        for call_id in query(
            "Part.objects.filter(state='awaiting_approval').values_list('pk', flat=True)"
        ):
            self._post(f"/tool-calls/{call_id}/approve")
        cut = "Session.objects.filter(state__in=['interrupted', 'aborted', 'failed'])"
        for session_id in query(f"{cut}.values_list('pk', flat=True)"):
            self.report.resumes += self._post(f"/sessions/{session_id}/resume").status_code == 201
        return query("Session.objects.exclude(state='completed').values('root').distinct().count()")

    def _kill_processes(self):
        dice, stack = random.Random(self.seed + 1), self.stack
        victims = []
        for done in range(self.kills):
            due = self.sessions * (done + 1) // (self.kills + 1)
            wait_until(lambda due=due: len(self.accepted) >= due, "more sessions", timeout=600)
            time.sleep(dice.uniform(0, 1))
            if not victims:
                victims = [("worker", worker) for worker in stack.workers]
                victims += [("web", stack.webs[0]), ("redis", stack.redis)]
                dice.shuffle(victims)
            role, process = victims.pop()
            process.restart()
            self.report.kills[role] += 1

    def _check(self):
        query, report = self.stack.query, self.report
        report.sessions = len(self.accepted)
        report.subagents = query("Session.objects.exclude(parent=None).count()")
        report.requests, report.stream_faults = len(self.stack.lab.requests), self.model.faults
        report.turns = Counter(query("Turn.objects.values_list('state', flat=True)"))
        calls = query("Part.objects.filter(type='tool').values_list('state', 'arguments')")
        report.calls = Counter(state for state, _ in calls)

        files = [Path(session["workspace"]) / "marks" for session in self.accepted.values()]
        marks = Counter(
            mark for file in files if file.exists() for mark in file.read_text().split()
        )
        report.side_effects = marks.total()
        told = {
            state: {a.split("'")[1] for s, a in calls if s == state and "echo" in a}
            for state in ("completed", "interrupted")
        }
        prompts = "Turn.objects.filter(session__parent=None, trigger='prompt')"
        stored = Counter(query(f"{prompts}.values_list('prompt', flat=True)"))
        problems = {
            "ran twice": [mark for mark, times in marks.items() if times > 1],
            "ran, unknown to the record": marks.keys() - told["completed"] - told["interrupted"],
            "is called completed but did not run": told["completed"] - marks.keys(),
            "was not stored exactly once": [
                prompt for prompt in self.accepted if stored[prompt] != 1
            ],
            "is left open": query(
                "Turn.objects.filter(ended_at=None).values_list('pk', flat=True)"
            ),
            "hit an error of ours": query(
                "Turn.objects.filter(error_kind='internal').values_list('pk', flat=True)"
            ),
            "was an invalid request": [seen.rejection for seen in self.stack.lab.rejected],
            "breaks a law": query("audit.breaches()"),
        }
        report.problems = [f"{item} {what}" for what, items in problems.items() for item in items]
        return report
