from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from django.core.management.base import CommandError

from dashboard.management.base import RecordCommand
from sessions_app import importing
from sessions_app.doorbell import doorbell
from sessions_app.importing.sharing import SharedImport
from sessions_app.refusals import Refused

# Progress is told after each tenth of the files, and at least this often.
MOST_FILES_UNTOLD = 100


class Command(RecordCommand):
    help = "Read Turnwatch's or other tools' files, and print one session id a line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "paths",
            nargs="+",
            type=Path,
            metavar="PATH",
            help="a file, a zip, or a folder such as ~/.claude or ~/.codex",
        )

    def handle(self, *args: Any, paths: list[Path], **options: Any) -> None:
        self._refusals: list[str] = []
        self._printed: set[UUID] = set()
        self._told = 0
        run = SharedImport(list(map(importing.entry_of, self._files(paths))), self.actor)
        for outcome in run:
            if isinstance(outcome, Refused):
                self._refusals.append(str(outcome))
            else:
                self._print(outcome)
            if run.done - self._told >= min(run.total / 10, MOST_FILES_UNTOLD):
                self._tell_progress(run)
        self._tell_progress(run)
        if self._printed:
            doorbell().flush()
        if self._refusals:
            raise CommandError("\n".join(self._refusals))

    def _files(self, paths: list[Path]) -> Iterator[Path]:
        for path in paths:
            try:
                yield from importing.files_under(path)
            except Refused as refusal:
                self._refusals.append(str(refusal))

    def _print(self, imported: importing.Imported) -> None:
        if imported.remark:
            self.stderr.write(f"{imported.file}: {imported.remark}", style_func=str)
        if imported.session_id not in self._printed:
            self._printed.add(imported.session_id)
            self.stdout.write(str(imported.session_id))

    def _tell_progress(self, run: SharedImport) -> None:
        if run.total > 1 and run.done > self._told:
            self._told = run.done
            self.stderr.write(f"Read {run.done:,} of {run.total:,} files.", style_func=str)
