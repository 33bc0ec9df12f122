"""How much a run did, in the rows of the table in docs/reliability.md."""

from collections import Counter


def of(chaos, record):
    jobs, rows = record.jobs, [record.sessions[job.id] for job in record.jobs]
    turns = Counter(turn["state"] for turn in record.turns)
    calls = Counter(call["state"] for call in record.calls)
    runs = Counter(kind for event, kind, *_ in chaos.ledger.lines() if event == "began")
    reviews = Counter("merged" if row["merged_into"] else row["review"] for row in rows)
    return {
        "Sessions": {"roots": len(jobs), "subagents": len(record.sessions) - len(jobs)},
        "Of those": {
            "isolated": sum(job.place == "clone" for job in jobs),
            "sandboxed": sum(job.options["sandbox"] == "on" for job in jobs),
            "with a check": sum(job.has_check for job in jobs),
        },
        "Requests": {"sent": chaos.model.requests.total(), "broken": chaos.model.faults},
        "Kills": _in_order(chaos.killer.kills, "worker web redis"),
        "Kills in the middle of": chaos.killer.landed,
        "By the script": _in_order(chaos.people.counts, "approvals resumes"),
        "Turns": _in_order(turns, "completed interrupted aborted"),
        "Calls": _in_order(calls, "completed failed not_run interrupted dropped"),
        "Runs in the ledger": _in_order(runs, "command MCP check setup"),
        "Reviews": _in_order(reviews, "kept merged discarded open"),
    }


def _in_order(counts, names):
    return {name: counts[name] for name in names.split()}
