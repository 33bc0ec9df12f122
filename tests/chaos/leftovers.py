"""Processes, folders and files that nothing owns any more."""

from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import psutil

_OURS = {".snapshots", ".review", ".sandboxes"}
_HALF_MADE = ["tmp*", "turnwatch-scratch-*", "*.lock", "objects/tmp_*", "objects/*/tmp_*"]


def passing(chaos):
    """What Turnwatch clears away by itself, soon after a kill."""
    unfinished = _workspaces(chaos).glob(".review/unfinished/*")
    return [*_processes(chaos), *unfinished, *chaos.temporary.iterdir()]


def checks(chaos, record):
    yield "is a process without an owner", _processes(chaos)
    top = _workspaces(chaos)
    reviews = {job.id: record.sessions[job.id]["review"] for job in record.jobs}
    living = {root_id for root_id, review in reviews.items() if review != "discarded"}
    unowned = [
        *_others(top, living | _OURS),
        *_others(top / ".sandboxes", living),
        # These outlast a Discard, for the patch and for forks.
        *_others(top / ".snapshots", reviews),
        *_others(top / ".review", {*reviews, "sources", "unfinished"}),
    ]
    yield "is a folder without an owner", unowned
    temporary = [
        *filterfalse(_is_sqlites_own, chaos.temporary.iterdir()),
        *top.glob(".review/unfinished/*"),
        *top.glob(".review/*/draft-*"),
        *top.glob(".review/*/*.partial"),
        # The next Keep or Discard clears those of a review that is still open.
        *(path for path in top.glob(".review/*/benches") if reviews[path.parent.name] != "open"),
        *(path for pattern in _HALF_MADE for path in top.glob(f".snapshots/*/{pattern}")),
    ]
    yield "is temporary, and was left behind", temporary
    patterns = ["**/*.lock", "turnwatch-*", "objects/**/tmp_*"]
    litter = [
        path
        for source in chaos.projects.sources
        for pattern in patterns
        for path in (source / ".git").glob(pattern)
    ]
    yield "was left in a person's repository", litter


def _processes(chaos):
    """Orphans, and the commands that a living worker has lost sight of."""
    below = (each for worker in chaos.stack.workers for each in worker.descendants())
    orphans, found = chaos.orphans.alive(), []
    for process in {*orphans, *below}:
        with suppress(psutil.Error):
            if process in orphans or process.name() in ("sleep", "bwrap"):
                found.append(f"{process.pid} ({' '.join(process.cmdline())[:200]})")
    return found


def _workspaces(chaos):
    return Path(chaos.stack.folder.path, "workspaces")


def _others(folder, names):
    return [path for path in folder.glob("*") if path.name not in names]


def _is_sqlites_own(path):
    """SQLite unlinks a temporary file as soon as it has made it. A kill can fall in between."""
    return path.name.startswith("etilqs_") and not path.stat().st_size
