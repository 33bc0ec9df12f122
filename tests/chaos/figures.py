"""How much a run did, in the rows of the table in docs/reliability.md."""

from collections import Counter


def of(chaos, record):
    jobs, rows = record.jobs, [record.sessions[job.id] for job in record.jobs]
    return {
        "Sessions": {"roots": len(jobs), "subagents": len(record.sessions) - len(jobs)},
        "Of those": {
            "isolated": sum(job.place == "clone" for job in jobs),
            "sandboxed": sum(job.options["sandbox"] == "on" for job in jobs),
            "with a check": sum(job.has_check for job in jobs),
        },
        "Requests": {"sent": chaos.model.requests.total(), "broken": chaos.model.faults},
        "Kills": chaos.killer.kills,
        "Kills in the middle of": chaos.killer.landed,
        "By the script": {name: chaos.people.counts[name] for name in ("approvals", "resumes")},
        "Turns": Counter(turn["state"] for turn in record.turns),
        "Calls": Counter(call["state"] for call in record.calls),
        "Runs in the ledger": Counter(
            kind for event, kind, *_ in chaos.ledger.lines() if event == "began"
        ),
        "Reviews": Counter(
            "merged" if row["merged_into"] else row["review"] for row in rows if row["review"]
        ),
    }
