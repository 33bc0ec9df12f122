"""The people: they start sessions, approve, resume, keep and discard, all through the API."""

import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from tests.chaos.projects import files_at, files_in
from tests.review.repositories import git
from tests.support.waiting import wait_until

_CUT = ("interrupted", "aborted", "failed")
_STATE_OF_THINGS = """(
    Session.objects.filter(root__in=roots).values_list("root", "pk", "state"),
    Part.objects.filter(state="awaiting_approval").values_list("pk", flat=True),
    Part.objects.filter(files_due=True).values_list("session__root", flat=True),
)"""


class People:
    def __init__(self, stack, projects, ledger):
        self._stack, self._projects, self._ledger = stack, projects, ledger
        self._threads = ThreadPoolExecutor(8, "person")
        # By the id or name of what is acted on, so that nothing is asked twice at once.
        self._acts = {}
        self._at_work = {}
        self._undecided = {"Keep": [], "Discard": []}
        self.started = 0
        # Of what each act returns.
        self.counts = Counter()

    @property
    def finished(self):
        return self.counts["finished"]

    @property
    def at_rest(self):
        return self.finished + sum(map(len, self._undecided.values()))

    def close(self):
        self._threads.shutdown(wait=False, cancel_futures=True)

    def start(self, job):
        self.started += 1
        self._act(job.name, self._start, job)

    def tend(self):
        for key in [key for key, act in self._acts.items() if act.done()]:
            self.counts[self._acts.pop(key).result()] += 1
        rows, asking, unmeasured = self._stack.query(_STATE_OF_THINGS, roots=list(self._at_work))
        for call_id in asking:
            self._act(call_id, self._ask, "approvals", f"/tool-calls/{call_id}/approve")
        trees = defaultdict(dict)
        for root_id, session_id, state in rows:
            trees[root_id][session_id] = state
        for root_id, states in trees.items():
            job = self._at_work[root_id]
            cut = [session_id for session_id, state in states.items() if state in _CUT]
            job.was_abandoned = job.gives_up and states[root_id] == "aborted"
            if not job.was_abandoned:
                for each in cut:
                    self._act(each, self._ask, "resumes", f"/sessions/{each}/resume")
            is_over = job.was_abandoned or set(states.values()) == {"completed"}
            if is_over and root_id not in unmeasured and root_id not in self._acts:
                self._put_aside(self._at_work.pop(root_id))

    def decide(self, aim, in_reserve):
        """A few decisions wait, so that a kill which aims at one soon finds it under way."""
        for action, jobs in self._undecided.items():
            is_wanted = (aim or "").startswith(action)
            for _ in range(min(len(jobs), max(len(jobs) - in_reserve, is_wanted))):
                self._act(jobs[0].id, self._review, jobs.pop(0))

    def _put_aside(self, job):
        if job.place != "clone":
            self.counts["finished"] += 1
            return
        job.decision = "discard" if job.was_abandoned else job.decision
        if job.decision == "leave":
            self._act(job.id, self._review, job)
        else:
            self._undecided["Discard" if job.decision == "discard" else "Keep"].append(job)

    def waiting_for(self):
        return f"acts {list(self._acts)} and sessions {list(self._at_work)}"

    def _act(self, key, act, *arguments):
        if key not in self._acts:
            self._acts[key] = self._threads.submit(act, *arguments)

    def _start(self, job):
        body = {"prompt": job.task.prompt, **job.options}
        if job.place == "clone":
            sources = self._projects.sources
            body["workspace"] = job.source = str(sources[int(job.name[1:]) % len(sources)])
        elif job.place == "checkout":
            body["workspace"] = str(self._projects.copy(job.name))
            job.before = files_in(body["workspace"])
        if job.has_setup:
            body["setup"] = self._ledger.setup(job)
        if job.has_check:
            body["check"] = self._ledger.check(job)
        response = self._insist("/sessions", body, {"Idempotency-Key": job.name})
        assert response.status_code == 201, response.text
        job.id, job.workspace = response.json()["id"], response.json()["workspace"]
        self._at_work[job.id] = job

    def _ask(self, what, path):
        return what if self._insist(path).ok else None

    def _review(self, job):
        """The files are noted first, since Discard removes them."""
        if Path(job.workspace).exists():
            job.base_commit = git(job.source, "rev-parse", f"refs/turnwatch/{job.id}")
            job.before, job.after = files_at(job.source, job.base_commit), files_in(job.workspace)
        if job.decision == "leave":
            job.review = "open"
        elif job.decision == "discard" or job.before == job.after:
            self._note(job, "discarded", self._insist(f"/sessions/{job.id}/discard"))
        else:
            send = self._try if job.gives_up else self._insist
            response = send(f"/sessions/{job.id}/keep", {"merge": job.decision == "merge"})
            self._note(job, "kept", response)
        return "finished"

    def _note(self, job, review, response):
        if response is None:
            job.review = None
            return
        assert response.ok, f"{job.name} ({job.id}) was not {review}: {response.text}"
        job.review, job.answer = review, response.json() if review == "kept" else {}

    def _insist(self, path, body=None, headers=None):
        """As a client would: again and again while the servers are away."""

        def answered():
            response = self._try(path, body, headers)
            return response is not None and [response]

        return wait_until(answered, f"an answer to {path}")[0]

    def _try(self, path, body=None, headers=None):
        webs = wait_until(lambda: [web for web in self._stack.webs if web.is_up], "a web process")
        api = self._stack.api_as("admin", random.choice(webs).url)
        try:
            response = api.request("POST", path, headers, json=body or {})
        except requests.RequestException:
            return None
        assert response.status_code < 500, f"{response.status_code} from {path}: {response.text}"
        return response
