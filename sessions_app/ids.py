import os
import time
from uuid import UUID


def new_id() -> UUID:
    """A version 7 UUID: ids sort by age, so inserts stay at the end of every index."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    fraction = nanoseconds * 4096 // 1_000_000
    random = int.from_bytes(os.urandom(8)) >> 2
    return UUID(int=milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | random)
