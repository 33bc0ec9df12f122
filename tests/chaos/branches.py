"""Holds each person's repository against what was kept, merged and discarded."""

from collections import Counter

from tests.chaos.projects import COMMITTED, UNCOMMITTED, difference, files_at, files_in, versions_of
from tests.review.repositories import git


def checks(sources, record):
    clones = [job for job in record.jobs if job.place == "clone"]
    yield "is not decided as its person was told", [j.name for j in clones if _is_amiss(j, record)]
    wrong, repeated, refs, checkouts = [], [], [], []
    for source in sources:
        rows = [(job, record.sessions[job.id]) for job in clones if job.source == str(source)]
        kept = [(job, row) for job, row in rows if row["review"] == "kept"]
        listing = git(source, "for-each-ref", "--format=%(refname) %(objectname)")
        tips = dict(map(str.split, listing.splitlines()))
        wrong += [job.name for job, row in kept if not _holds_the_work(job, row, tips)]
        repeated += _committed_twice(source)
        owned = {f"refs/heads/{row['kept_branch']}" for _, row in kept} | {"refs/heads/main"}
        owned |= {f"refs/turnwatch/{job.id}" for job, row in rows if row["review"] != "discarded"}
        refs += tips.keys() - owned
        if not _has_just(source, [job for job, row in kept if row["merged_into"]]):
            checkouts.append(source)
    yield "has a kept branch that is not exactly its work", wrong
    yield "was committed more than once", repeated
    yield "is a ref without an owner", refs
    yield "is not its person's files with just the merged work", checkouts


def _is_amiss(job, record):
    row = record.sessions[job.id]
    # A Keep that got no answer may have happened or not.
    allowed = [job.review] if job.review else ["kept", "open"]
    is_kept = row["review"] == "kept"
    return (
        row["review"] not in allowed
        or record.decisions[job.id] != [row["review"]] * (row["review"] != "open")
        or job.answer not in ({}, {"branch": row["kept_branch"], "commit": row["kept_commit"]})
        or row["merged_into"] != ("main" if is_kept and job.decision == "merge" else "")
    )


def _holds_the_work(job, row, tips):
    tip = tips.get(f"refs/heads/{row['kept_branch']}")
    if tip != row["kept_commit"] or files_at(job.source, tip) != job.after:
        return False
    # The agent's own commit, if it made one, and then at most one of Keep's.
    subjects = git(job.source, "log", "--reverse", "--format=%s", f"{job.base_commit}..{tip}")
    agents, keeps = job.task.steps[0].mark, job.task.prompt
    return subjects.splitlines() in ([agents], [keeps], [agents, keeps])


def _committed_twice(source):
    """Each subject names its session: the agent's, Keep's and the merge's."""
    subjects = Counter(git(source, "log", "--all", "--format=%s").splitlines())
    return [subject for subject, times in subjects.items() if times > 1]


def _has_just(source, merged):
    expected = versions_of(COMMITTED)
    for job in merged:
        expected |= {path: new for path, (_, new) in difference(job.before, job.after).items()}
    return (
        files_at(source, "main") == expected
        and files_in(source) == expected | versions_of(UNCOMMITTED)
        and not git(source, "diff-index", "--cached", "--name-only", "main")
    )
