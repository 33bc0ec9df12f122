"""For each check of the verdict, a way to make it fail after a run that had no problem.

Each does real damage: to the ledger, the files, a repository or the stored rows.
"""

import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import requests

from tests.review.repositories import git, write


def plants(chaos, record):
    """Does the damage, and then yields the sentence of the check that must notice."""
    yield from _in_the_ledger(chaos, record)
    yield from _in_the_files(chaos, record)
    yield from _in_a_repository(chaos, record)
    yield from _left_over(chaos, record)
    yield from _in_the_rows(chaos, record)


def _in_the_ledger(chaos, record):
    lines = chaos.ledger.path.read_text().splitlines(keepends=True)

    def rewrite(changed):
        chaos.ledger.path.write_text("".join(changed))

    for kind in ("command", "MCP"):
        rewrite([*lines, next(line for line in lines if line.startswith(f"began {kind}"))])
        yield "ran twice"
    check = next(line for line in lines if line.startswith("began check"))
    rewrite([*lines, *[check] * len(record.begun[check.split()[2]])])
    yield "ran without a call on record"
    rewrite(line for line in lines if not line.startswith("ended"))
    yield "is called finished, but did not run to its end"
    rewrite(line.replace(" on\n", " off\n") for line in lines)
    yield "did not get the sandbox that it asked for"

    url, prompt = f"{chaos.stack.lab.url}/v1/chat/completions", chaos.jobs[0].task.prompt
    body = {"model": "simulated", "stream": True, "messages": [{"role": "user", "content": prompt}]}
    for _ in record.attempts:
        with suppress(requests.ConnectionError):  # The provider breaks some.
            requests.post(url, json=body, stream=True).close()
    yield "sent more requests than it has attempts"
    requests.post(url, json=body | {"messages": []})
    yield "was an invalid request"


def _in_the_files(chaos, record):
    job, step, call = _a_plain_command(record)
    write(Path(job.workspace), {"unseen.txt": "No call made this."})
    yield "has other changes on record than in its files"
    write(Path(job.workspace), {step.file: "Not what the call wrote."})
    yield "does not list the file that it made, as it is on disk"
    files = {"changes": [{"path": "another's.txt", "status": "added", "added": 1, "removed": 0}]}
    _update(chaos, "Part", call["id"], files=files)
    yield "lists a file that it did not change, and names no other call"


def _in_a_repository(chaos, record):
    job = next(job for job in record.jobs if job.review == "kept")
    source, branch = Path(job.source), f"refs/heads/{job.answer['branch']}"
    git(source, "update-ref", branch, job.base_commit)
    _update(chaos, "Session", job.id, kept_commit=job.base_commit)
    yield "has a kept branch that is not exactly its work"
    undecided = next(job for job in record.jobs if job.review == "open")
    _update(chaos, "Session", undecided.id, review="discarded")
    yield "is not decided as its person was told"
    git(source, "update-ref", f"refs/turnwatch/{uuid.uuid4()}", "main")
    yield "is a ref without an owner"
    for _ in range(2):
        again = git(source, "commit-tree", "-p", branch, "-m", "Again", "main^{tree}")
        git(source, "update-ref", branch, again)
    yield "was committed more than once"
    git(source, "checkout", "--", "src/app.py")
    yield "is not its person's files with just the merged work"
    (source / ".git/index.lock").touch()
    yield "was left in a person's repository"


def _left_over(chaos, record):
    subprocess.run(["sh", "-c", "sleep 600 &"], start_new_session=True, check=True)
    yield "is a process without an owner"
    discarded = next(job for job in record.jobs if job.review == "discarded")
    Path(discarded.workspace).mkdir()
    yield "is a folder without an owner"
    (chaos.temporary / "tmp1234").mkdir()
    yield "is temporary, and was left behind"


def _in_the_rows(chaos, record):
    job, _, call = _a_plain_command(record)
    _update(chaos, "Part", call["id"], files_due=True)
    yield "is left open"
    _update(chaos, "Session", job.id, state="queued")
    yield "did not complete"
    checked = next(job for job in record.jobs if job.has_check and not job.was_abandoned)
    _update(chaos, "Session", checked.id, check_state="stale")
    yield "lacks the result that its check gives"
    _update(chaos, "Session", checked.id, last_seq=0)
    yield "breaks a law of the audit"
    turn = next(turn for turn in record.turns if turn["prompt"] == job.task.prompt)
    _update(chaos, "Turn", turn["id"], error_kind="internal")
    yield "failed"
    _update(chaos, "Turn", turn["id"], prompt="Another prompt")
    yield "was not stored exactly once"
    _update(chaos, "Part", call["id"], arguments="{}")
    yield "was never begun"


def _a_plain_command(record):
    return next(
        (job, step, call)
        for job in record.jobs
        for step in job.task.steps
        for call in record.begun[step.mark]
        if job.place == "scratch" and step.kind == "command" and call["state"] == "completed"
    )


def _update(chaos, model, pk, **fields):
    chaos.stack.query(f"{model}.objects.filter(pk=pk).update(**fields)", pk=pk, fields=fields)
