from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from django.core.management.base import CommandError

from dashboard.management.base import RecordCommand
from sessions_app import importing
from sessions_app.doorbell import doorbell
from sessions_app.refusals import Refused


class Command(RecordCommand):
    help = "Read Turnwatch's or other tools' files, and print one session id a line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "paths", nargs="+", type=Path, metavar="PATH", help="a file, a folder or a zip"
        )

    def handle(self, *args: Any, paths: list[Path], **options: Any) -> None:
        self._refusals: list[str] = []
        printed: set[UUID] = set()
        for file in self._files(paths):
            for imported in self._import(file):
                if imported.remark:
                    self.stderr.write(f"{file}: {imported.remark}", style_func=str)
                if imported.session_id not in printed:
                    printed.add(imported.session_id)
                    self.stdout.write(str(imported.session_id))
        if printed:
            doorbell().flush()
        if self._refusals:
            raise CommandError("\n".join(self._refusals))

    def _files(self, paths: list[Path]) -> Iterator[Path]:
        for path in paths:
            try:
                yield from importing.files_under(path)
            except Refused as refusal:
                self._refusals.append(str(refusal))

    def _import(self, file: Path) -> list[importing.Imported]:
        """A file that is refused does not hold up the others."""
        outcomes = importing.outcomes_of_file(file, self.actor)
        self._refusals += [str(each) for each in outcomes if isinstance(each, Refused)]
        return [each for each in outcomes if isinstance(each, importing.Imported)]
