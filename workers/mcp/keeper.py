"""Runs one MCP server, and ends all its processes once it, or the worker, is gone.

A server need not exit when its input closes, and a worker that is killed can do nothing about it.
This is run as `keeper.py GUARDIAN WORKER_PID PROGRAM...`, and imports only the standard library.
"""

import importlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO

MAX_MESSAGE_BYTES = 64 << 20
_POLL_SECONDS = 0.1
_LAST_LINES_SECONDS = 2


def relay(lines: IO[bytes], worker: IO[bytes]) -> None:
    """The SDK would gather a line of any length in the worker's memory."""
    with suppress(BrokenPipeError), lines, worker:
        while line := lines.readline(MAX_MESSAGE_BYTES + 1):
            if len(line) > MAX_MESSAGE_BYTES:
                print(f"Error: a message of over {MAX_MESSAGE_BYTES >> 20} MiB", file=sys.stderr)
                return
            worker.write(line)
            worker.flush()


def main() -> None:
    guardian_file, worker, *program = sys.argv[1:]
    sys.path.append(str(Path(guardian_file).parent))
    guardian = importlib.import_module(Path(guardian_file).stem)
    told_to_end: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, frame: told_to_end.append(number))

    def wait(parent: int, has_ended: Callable[[], bool]) -> bool:
        """Returns whether it ended by itself."""
        # The worker must see the server's pipes close when the server does.
        os.close(0)
        os.close(1)
        while os.getppid() == parent and not told_to_end:
            if has_ended():
                return True
            time.sleep(_POLL_SECONDS)
        return False

    # The SDK may kill this process outright, so the server belongs to a second one that it cannot.
    first = os.getpid()
    if second := os.fork():
        if not wait(int(worker), lambda: os.waitpid(second, os.WNOHANG)[0] != 0):
            os.kill(second, signal.SIGTERM)
            os.waitpid(second, 0)
        return
    os.setsid()
    server = subprocess.Popen(program, stdout=subprocess.PIPE, start_new_session=True)
    relaying = Thread(target=relay, args=[server.stdout, os.fdopen(os.dup(1), "wb")], daemon=True)
    relaying.start()
    try:
        wait(first, lambda: server.poll() is not None)
    finally:
        guardian.end_sessions({server.pid})
        relaying.join(_LAST_LINES_SECONDS)


if __name__ == "__main__":
    main()
