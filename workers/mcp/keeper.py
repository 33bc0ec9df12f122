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
from pathlib import Path

_POLL_SECONDS = 0.1


def main() -> None:
    guardian_file, worker, *program = sys.argv[1:]
    sys.path.append(str(Path(guardian_file).parent))
    guardian = importlib.import_module(Path(guardian_file).stem)
    told_to_end: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, frame: told_to_end.append(number))

    server = subprocess.Popen(program, start_new_session=True)
    try:
        # The worker must see the server's pipes close when the server does.
        os.close(0)
        os.close(1)
        while server.poll() is None and os.getppid() == int(worker) and not told_to_end:
            time.sleep(_POLL_SECONDS)
    finally:
        guardian.end_sessions({server.pid})


if __name__ == "__main__":
    main()
