"""Compresses an original as it is read, so that no part of it is compressed twice."""

import zlib

# Of a longer transcript, only this much is kept as its original. All of it is read.
MAX_ORIGINAL_BYTES = 200 * 1000**2


class Packed:
    def __init__(self, content: bytes = b"") -> None:
        self.size = len(content)
        self._packer = zlib.compressobj(1)
        self._pieces = [self._packer.compress(content)]
        self._is_full = False

    def add(self, line: bytes) -> None:
        self._is_full = self._is_full or self.size + len(line) > MAX_ORIGINAL_BYTES
        if not self._is_full:
            self.size += len(line)
            self._pieces.append(self._packer.compress(line))

    def compressed(self) -> bytes:
        self._pieces = [b"".join(self._pieces)]
        return self._pieces[0] + self._packer.copy().flush()

    def content(self) -> bytes:
        return zlib.decompress(self.compressed())
