"""Holds the record against what really happened: the ledger, the provider's count and the disk."""

from collections import Counter

from tests.chaos import branches, leftovers
from tests.chaos.projects import difference, files_in, version_of


def findings(chaos, record):
    """For each check, its sentence and the things that it is true of."""
    checks = [
        *_ran_once(chaos, record),
        *_nothing_lost(chaos, record),
        *_nothing_open(record),
        *_nothing_broke(chaos, record),
        *_changes(record),
        *branches.checks(chaos.projects.sources, record),
        *leftovers.checks(chaos, record),
        ("breaks a law of the audit", chaos.stack.query("audit.breaches()")),
    ]
    return {sentence: sorted(map(str, things)) for sentence, things in checks}


def problems(chaos, record):
    found = findings(chaos, record)
    return [f"{thing} {sentence}" for sentence, things in found.items() for thing in things]


def _ran_once(chaos, record):
    lines = chaos.ledger.lines()
    began, ended = (
        Counter(mark for event, _, mark, *_ in lines if event == which)
        for which in ("began", "ended")
    )
    # A check and a setup are run anew after a cut, each time as a call of its own.
    once = [mark for mark in {*began, *record.begun} if not mark.endswith((".check", ".setup"))]
    yield "ran twice", [m for m in once if max(began[m], len(record.begun[m])) > 1]
    yield "ran without a call on record", [m for m in began if began[m] > len(record.begun[m])]
    finished = Counter(
        mark
        for mark, calls in record.begun.items()
        for call in calls
        if call["state"] in ("completed", "failed") and call["name"] != "write"
    )
    yield "is called finished, but did not run to its end", finished - ended

    asked_for = {job.name: job.options["sandbox"] for job in chaos.jobs}
    commands = [line for line in lines if line[0] == "began" and line[1] != "MCP"]
    loose = [mark for _, _, mark, _, sandbox in commands if sandbox != asked_for[_job_of(mark)]]
    yield "did not get the sandbox that it asked for", loose

    names = {turn["session"]: turn["prompt"] for turn in record.turns if _is_first(turn)}
    stored = Counter(names.get(a["session"]) for a in record.attempts if a["purpose"] == "reply")
    sent = [name for name, n in chaos.model.requests.items() if n > stored[f"JOB {name};"]]
    yield "sent more requests than it has attempts", sent


def _nothing_lost(chaos, record):
    prompts = Counter(turn["prompt"] for turn in record.turns if _is_first(turn))
    tasks = [task for job in chaos.jobs for task in job.task.tree()]
    yield "was not stored exactly once", [t.name for t in tasks if prompts[t.prompt] != 1]
    followed_through = [job for job in record.jobs if not job.was_abandoned]
    steps = [step for job in followed_through for step in job.steps]
    yield "was never begun", [step.mark for step in steps if not record.begun[step.mark]]
    wrong = [
        job.name
        for job in followed_through
        if job.has_check and record.sessions[job.id]["check_state"] != _result_of_check(job)
    ]
    yield "lacks the result that its check gives", wrong


def _nothing_open(record):
    rows = [*record.turns, *record.attempts, *record.calls]
    yield "is left open", [r["id"] for r in rows if not r["ended_at"] or r.get("files_due")]
    abandoned = {job.id for job in record.jobs if job.was_abandoned}
    sessions = [row for row in record.sessions.values() if row["root"] not in abandoned]
    yield "did not complete", [row["id"] for row in sessions if row["state"] != "completed"]


def _nothing_broke(chaos, record):
    """No fault of the campaign's is a reason for any of these."""
    turns = [
        f"{turn['id']} ({turn['error_kind']})"
        for turn in record.turns
        if turn["state"] == "failed" or turn["error_kind"] == "internal"
    ]
    calls = [
        f"{call['id']} ({call['name']}: {call['summary']})"
        for call in record.calls
        if call["state"] == "failed" and call["attempt__purpose"] != "check"
    ]
    yield "failed", turns + calls
    yield "was an invalid request", [seen.rejection for seen in chaos.stack.lab.rejected]


def _changes(record):
    unequal, unlisted, foreign = [], [], []
    for job in record.jobs:
        files = _files_of(job)
        row = record.snapshots.get(job.id, {"changes": [], "outside": [], "failure": ""})
        real, count = difference(job.before, files), record.sessions[job.id]["files_changed"]
        # Nobody else writes there, so what was found outside any call is what a call's list missed.
        if _listed(row) != real or (count or 0) != len(real) or row["outside"] or row["failure"]:
            unequal.append(f"{job.name} ({job.id})")
        for step in filter(None, [*job.steps, job.fix]):
            for call in record.begun[step.mark]:
                if not _has_own_file(step, call, files):
                    unlisted.append(f"{step.mark} ({call['id']})")
                if _has_anothers_file(step, call):
                    foreign.append(f"{step.mark} ({call['id']})")
    yield "has other changes on record than in its files", unequal
    yield "does not list the file that it made, as it is on disk", unlisted
    yield "lists a file that it did not change, and names no other call", foreign


def _has_own_file(step, call, files):
    if "changes" not in (call["files"] or {}):
        return False
    on_disk = files.get(step.file, "")
    if call["state"] == "completed" and step.kind != "MCP":
        return _listed(call["files"]).get(step.file) == ("", on_disk) and (
            on_disk == version_of(f"{step.mark}\n".encode())
        )
    return _listed(call["files"]).get(step.file, ("", "")) == ("", on_disk)


def _has_anothers_file(step, call):
    own = {step.file, {"edit": "notes.txt", "delete": "old.txt"}.get(step.extra)}
    files = call["files"] or {}
    return bool(_listed(files).keys() - own) and not files.get("alongside")


def _listed(row):
    return {c["path"]: (c.get("old", ""), c.get("new", "")) for c in row.get("changes", [])}


def _files_of(job):
    return job.after if job.review == "discarded" else files_in(job.workspace)


def _result_of_check(job):
    return "failed" if job.fix and job.fix.file not in _files_of(job) else "passed"


def _is_first(turn):
    return turn["trigger"] == "prompt"


def _job_of(mark):
    return mark.partition(".")[0].partition("-")[0]
