"""One job that `up` keeps filled with a process."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dashboard.supervisor.processes import GuardedProcess

# A child that lived this long was not failing at start, so it is restarted at once.
STEADY_SECONDS = 10
MAX_PAUSE_SECONDS = 10


def turnwatch(*arguments: str) -> list[str]:
    """The command line for this very installation, whatever the working folder holds."""
    manage = Path(__file__).resolve().parents[2] / "manage.py"
    entry = [str(manage)] if manage.exists() else ["-P", "-m", "dashboard"]
    return [sys.executable, *entry, *arguments]


def say(line: str) -> None:
    with suppress(OSError):  # A closed terminal must not cut an orderly stop short.
        os.write(sys.stdout.fileno(), os.fsencode(f"{line}\n"))


@dataclass
class Child:
    name: str
    command: list[str]
    pass_fds: Sequence[int] = ()
    process: GuardedProcess | None = None
    _started_at: float = 0
    _restart_at: float | None = None
    _early_deaths: int = 0

    def start(self) -> None:
        self.process = GuardedProcess(self.command, pass_fds=self.pass_fds)
        self._started_at, self._restart_at = time.monotonic(), None

    def status(self) -> int | None:
        return self.process.poll() if self.process else None

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def keep_alive(self) -> None:
        now = time.monotonic()
        if self._restart_at is None and (status := self.status()) is not None:
            self._restart_at = now + self._pause(status, lifetime=now - self._started_at)
            say(f"The {self.name} {describe_exit(status)}. Starting it again.")
        if self._restart_at is not None and now >= self._restart_at:
            self.start()

    def send(self, number: signal.Signals) -> None:
        if self.process:
            self.process.send(number)
            self.process.send(signal.SIGCONT)

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def _pause(self, status: int, lifetime: float) -> float:
        if lifetime >= STEADY_SECONDS:
            self._early_deaths = 0
            return 0
        self._early_deaths += 1
        pause: float = min(2 ** (self._early_deaths - 1) - 1, MAX_PAUSE_SECONDS)
        # One that was killed from outside is not failing, and its turns wait to be settled.
        return min(pause, 1) if status == -signal.SIGKILL else pause


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
