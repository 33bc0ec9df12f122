"""Runs of the real Codex, as `tests/live/record_codex.py` kept them."""

from pathlib import Path

from sessions_app import importing
from sessions_app.models import Attempt, Part, Session, Turn

RECORDED = Path(__file__).parent / "recorded"


def rollouts_of(run):
    """Parents first. `run` is a case's name, or a folder."""
    return sorted((RECORDED / run).rglob("rollout-*.jsonl"))


def lines_of(run):
    return rollouts_of(run)[0].read_bytes().splitlines(keepends=True)


def imported(run):
    for path in rollouts_of(run):
        importing.import_file(path, "tester")
    return list(Session.objects.order_by("created_at"))


def stored():
    local = {"lease_expires_at", "progress_at", "dismissed_at"}
    rows = [
        {name: value for name, value in row.items() if name not in local}
        for model in (Turn, Attempt, Part)
        for row in model.objects.order_by("pk").values()
    ]
    summary = ("pk", "parent", "title", "model", "state", "usage", "unpriced_attempts", "attention")
    return rows, list(Session.objects.order_by("pk").values(*summary))
