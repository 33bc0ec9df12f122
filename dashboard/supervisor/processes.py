"""A child process that cannot outlive its parent."""

import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

# Its input is a pipe from the parent, which closes however the parent dies. It joins the child's
# process group, so the child's id cannot pass to another process while it waits.
_GUARD = 'trap "" HUP INT TERM; read -r _; kill -KILL "$1" 2>/dev/null'


class GuardedProcess:
    """Runs in a process group of its own, so a terminal's Ctrl-C reaches only the parent."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        output: IO[bytes] | None = None,
    ) -> None:
        self._process = subprocess.Popen(
            command,
            env=env,
            pass_fds=pass_fds,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        self.pid = self._process.pid
        self._guard: subprocess.Popen[bytes] | None = None
        with suppress(PermissionError):  # The group is gone: the child has already exited.
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, "turnwatch-guard", str(self.pid)],
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=self.pid,
            )

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        status = self._process.poll()
        if status is not None and self._guard:
            self._guard.communicate()
            self._guard = None
        return status

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def wait(self, timeout: float | None = None) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self.poll()

    def kill(self) -> None:
        self._process.kill()
        self.wait()
