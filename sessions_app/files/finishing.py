"""Finishes what a kill or a Stop left open: a cut-off call's snapshot, and a Revert.

Every worker looks for these, so they are finished even if nobody resumes.
"""

import logging
import threading
import time
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from django.db import connection
from django.utils import timezone

from sessions_app import background, outage, sql, sweeper
from sessions_app.files import measuring, presence, recording, reverting, surveying
from sessions_app.files.measuring import After
from sessions_app.files.presence import Worker
from sessions_app.files.store import Store
from sessions_app.files.values import Other
from sessions_app.lifecycle.change import changing
from sessions_app.models import Part
from sessions_app.models.process import lease_length
from sessions_app.refusals import Refused
from sessions_app.tools import guardian
from sessions_app.vocabulary import EventType, Isolation

logger = logging.getLogger(__name__)

# By then the guardian of a dead worker has sent its commands SIGKILL.
GUARDIAN_SECONDS = 2.5 * guardian.TERM_SECONDS
# How long a worker that still holds a cut-off call is waited for: by a new turn, and otherwise.
TURNS_PATIENCE_SECONDS = 5
PATIENCE = timedelta(minutes=10)
# A snapshot that comes this long after the lease ran out may hold a person's work too.
LATE = timedelta(minutes=1)
STILL_HELD = "Its worker stopped answering, and its command may have gone on."


def start() -> None:
    threading.Thread(target=_run, name="files", daemon=True).start()


def _run() -> None:
    while not background.stopping.wait(sweeper.interval_seconds()):
        try:
            if sql.rows("SELECT 1 FROM sessions_app_part WHERE files_due LIMIT 1"):
                finish()
        except outage.ERRORS:
            outage.reconnect()
        except Exception:
            logger.exception("Cut-off calls could not be looked for.")
        if connection.vendor != "sqlite":
            connection.close()


def has_due(root_id: UUID) -> bool:
    return Part.objects.filter(files_due=True, session__root=root_id).exists()


def finish(root_id: UUID | None = None, going_on: UUID | None = None) -> None:
    """In one tree or in all. The session `going_on` is left with no call in suspense."""
    due = Part.objects.filter(files_due=True).select_related("attempt", "session")
    calls = list(due.filter(session__root=root_id) if root_id else due)
    workers = {call: _worker_of(call, call.session_id == going_on) for call in calls}
    if Worker.DIED in workers.values():
        time.sleep(GUARDIAN_SECONDS)
    for call, worker in workers.items():
        try:
            _finish(call, worker, must=call.session_id == going_on)
        except outage.ERRORS:
            raise
        except Refused as refusal:
            logger.warning("Call %s was left as it is: %s", call.pk, refusal)
        except Exception:
            # One call that cannot be finished must not shield the others.
            logger.exception("The files of call %s could not be looked at.", call.pk)


def _worker_of(call: Part, is_awaited: bool) -> Worker:
    if call.call_files.reverted_by:
        return Worker.LEFT
    deadline = time.monotonic() + (TURNS_PATIENCE_SECONDS if is_awaited else 0)
    while True:
        worker = presence.worker_of(call.session.root_id, call.attempt.turn_id)
        if worker != Worker.PRESENT or time.monotonic() >= deadline:
            return worker
        time.sleep(0.05)


def _finish(call: Part, worker: Worker, must: bool) -> None:
    assert call.ended_at
    if call.call_files.reverted_by:
        reverting.carry_on(call.pk)
        return
    waited = timezone.now() - call.ended_at
    if worker == Worker.PRESENT and not must and waited < PATIENCE:
        return
    after = _measure(call)
    if worker == Worker.PRESENT:
        after = After(after.survey, None, STILL_HELD)
    elif after.changes:
        if waited > lease_length() + LATE and call.session.isolation == Isolation.NONE:
            after = replace(after, alongside=[Other(None, "whatever came after it was cut off")])
        after = measuring.with_others(after, call, call.started_at or call.ended_at)
    with changing(call.session.root_id) as change:
        if Part.objects.filter(pk=call.pk, files_due=True, files=call.files).exists():
            change.update(call, **recording.end_call(change, call, after))
            count = None if after.changes is None else len(after.changes)
            session = change.session(call.session_id)
            change.emit(session, EventType.FILES_CHANGED, call, files_changed=count)


def _measure(call: Part) -> After:
    known = surveying.known_of(call.session.root_id)
    files = call.call_files
    after = measuring.between(files.before, surveying.survey(known), files.unknown)
    file = measuring.file_of(call.name, call.input, call.session.workspace, known.folder)
    if file is None or after.changes is None:
        return after
    own = [change for change in after.changes if change.name == file]
    if own or (file and not Store(known.root_id).ignored(known.folder, [file])):
        return After(after.survey, own)
    return After(after.survey, None, "Its file is not one that is followed.")
