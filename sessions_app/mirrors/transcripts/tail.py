"""Reads one transcript as it grows."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO

from sessions_app.mirrors.difference import Written
from sessions_app.mirrors.packing import Packed
from sessions_app.mirrors.transcripts import lines
from sessions_app.mirrors.transcripts.inventory import stamp_of
from sessions_app.mirrors.transcripts.reading import Format, Reader, Row
from sessions_app.mirrors.transcripts.story import Live
from sessions_app.mirrors.writer import Mirror

# If the file no longer has these bytes where they were read, it has been rewritten.
_REMEMBERED_BYTES = 1024


class Tail:
    def __init__(self, format: Format, path: Path, stored: bytes = b"") -> None:
        """`stored` is what was read of it before, which a rewritten file must not take back."""
        self.format, self.path = format, path
        self.offset, self._last_bytes, self._inode = 0, b"", 0
        self._stored, self._written = stored, Written()
        self._sidecar: Row | None = None
        # Hashes of the lines from before a rewrite, which may yet be written again.
        self._earlier: set[int] = set()
        self._begin([])

    def catch_up(self) -> bool:
        """Reads the whole rows that are new, and says if anything changed. Raises `OSError`."""
        with self.path.open("rb") as file:
            inode = os.fstat(file.fileno()).st_ino
            sidecar = self._sidecar or self._read_sidecar()
            starts_over = sidecar != self._sidecar or not self._continues(file, inode)
            self._inode, self._sidecar, before = inode, sidecar, self.offset
            if starts_over:
                self._start_over(file, self._stored or self._packed.content())
            file.seek(self.offset)
            self._add(self._whole_lines(file))
        return starts_over or self.offset > before

    def mirror(self, live: Live | None, watch: str = "") -> Mirror | None:
        found = lines.mirror_of(self.reader, live, self._packed)
        return found and replace(found, watch=watch, written=self._written)

    def _continues(self, file: IO[bytes], inode: int) -> bool:
        size = len(self._last_bytes)
        found = os.pread(file.fileno(), size, self.offset - size)
        return inode == self._inode and found == self._last_bytes

    def _start_over(self, file: IO[bytes], earlier: bytes) -> None:
        self.offset, self._last_bytes, self._stored = 0, b"", b""
        only_grew = file.read(len(earlier)) == earlier
        file.seek(0)
        self._begin(self._whole_lines(file))
        if only_grew:
            return
        present, keys = self._packed.content(), _keys(self.reader)
        self._begin(lines.lines_of(BytesIO(earlier.removesuffix(b"\n") + b"\n")))
        if _keys(self.reader) <= keys:
            self._begin(())
        else:
            self._earlier = {hash(line.strip()) for line in earlier.split(b"\n")}
        self._add(lines.lines_of(BytesIO(present)))

    def _begin(self, found: Iterable[lines.Line]) -> None:
        self.reader: Reader = self.format.reader(self.path, self._sidecar)
        self._packed = Packed()
        self._earlier = set()
        self._add(found)

    def _add(self, found: Iterable[lines.Line]) -> None:
        for line, size in found:
            if self._earlier and hash(line.strip()) in self._earlier:
                continue
            lines.add_line(self.reader, line, size)
            self._packed.add(line)

    def _whole_lines(self, file: IO[bytes]) -> Iterator[lines.Line]:
        for line, size in lines.lines_of(file):
            if lines.is_half_written(line):
                return
            self.offset += size
            self._last_bytes = line[-_REMEMBERED_BYTES:]
            yield line, size

    def _read_sidecar(self) -> Row | None:
        if (path := self.format.sidecar(self.path)) and stamp_of(str(path)):
            with suppress(OSError), Path(path).open("rb") as file:
                return lines.sidecar_in(file)
        return None


def _keys(reader: Reader) -> set[str]:
    _, turns = reader.judge(None) or (None, [])
    return {turn.key for turn in turns} | {a.key for turn in turns for a in turn.attempts}
