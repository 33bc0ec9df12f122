"""The stored rows, read plainly: through no page, no API route and no part of the audit."""

import re
from collections import defaultdict

_MARK = re.compile(r"s\d+[-\d]*\.(?:\d+|fix|check|setup)")
_ROWS = """(
    Session.objects.values(
        "id", "root", "state", "review", "kept_branch", "kept_commit", "merged_into",
        "check_state", "files_changed",
    ),
    Turn.objects.values("id", "session", "state", "trigger", "prompt", "error_kind", "ended_at"),
    Attempt.objects.values("id", "session", "purpose", "ended_at"),
    Part.objects.filter(type="tool").values(
        "id", "session", "attempt__purpose", "name", "arguments", "state", "summary", "files",
        "files_due", "started_at", "ended_at",
    ),
    Snapshots.objects.values("root", "changes", "outside", "failure"),
    Event.objects.filter(type__in=["session.kept", "session.discarded"]).values("session", "type"),
)"""


class Record:
    def __init__(self, stack, jobs):
        sessions, self.turns, self.attempts, self.calls, snapshots, decisions = stack.query(_ROWS)
        self.sessions = {row["id"]: row for row in sessions}
        self.snapshots = {row["root"]: row for row in snapshots}
        self.jobs = [job for job in jobs if job.id in self.sessions]
        self.decisions = defaultdict(list)
        for row in decisions:
            self.decisions[row["session"]].append(row["type"].removeprefix("session."))
        # The calls that began, by the mark in their arguments.
        self.begun = defaultdict(list)
        for call in self.calls:
            if call["started_at"] and (found := _MARK.search(call["arguments"])):
                self.begun[found[0]].append(call)
