"""Plays a worker's part around a call, with real snapshots and no engine."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from sessions_app import lifecycle
from sessions_app.files import measuring, reading, surveying
from sessions_app.lifecycle.steps import TakeSnapshot
from sessions_app.models import Part
from sessions_app.values import ToolResult
from tests.review.repositories import write
from tests.support.record import call


class Desk:
    def __init__(self, record, projects):
        self.record, self.projects = record, projects

    def start(self, folder=None, files=None, **options):
        """A session, and its folder."""
        folder = folder or self.projects / "plain"
        folder.mkdir(exist_ok=True)
        write(folder, files or {})
        return self.record.start(workspace=str(folder), **options), folder

    def begin(self, session, name="shell", **arguments):
        """Leaves the call running."""
        self.record.stream(session, call(name, **arguments)).end()
        return self.begin_pending(session)

    def begin_pending(self, session):
        lease = self.record.lease(session)
        step = lifecycle.advance(lease, follows_files=True)
        while isinstance(step, TakeSnapshot):
            before = self.look(session, step)
            step = lifecycle.advance(lease, follows_files=True, before=before)
        return Running(lease, step.call, before)

    def look(self, session, step):
        known = surveying.known_of(session.root_id)
        file = measuring.file_of(step.call.name, step.call.input, step.workspace, known.folder)
        return measuring.before(known, step.call.pk, file, None)

    def shell(self, session, command):
        running = self.begin(session, command=command)
        sh(session.workspace, command)
        return running.end()

    def write(self, session, path, content):
        running = self.begin(session, "write", path=path, content=content)
        write(Path(session.workspace), {path: content})
        return running.end()


@dataclass
class Running:
    lease: lifecycle.Lease
    call: Part
    before: measuring.Before

    def end(self, ok=True):
        after = measuring.after(surveying.known_of(self.lease.root_id), self.before, ok)
        if after.changes:
            after = measuring.with_others(after, self.call, self.before.survey.began_at)
        lifecycle.finish_tool(self.lease, self.call.pk, ToolResult(ok, "Done."), after)
        return self.fresh()

    def fresh(self):
        return Part.objects.get(pk=self.call.pk)


def sh(folder, command):
    git = 'git() { command git -c user.name=Pat -c user.email=pat@example.com "$@"; }'
    subprocess.run(["bash", "-ec", f"{git}\n{command}"], cwd=folder, check=True)


def summary(changes):
    return {change.path: (change.status, change.added, change.removed) for change in changes}


def in_all(session):
    return summary(file.change for file in reading.changes_of(session).files)
