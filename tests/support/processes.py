"""A real process that a test may signal, kill and start again."""

import signal
import socket
import sys
from contextlib import suppress

import psutil

from dashboard.supervisor.processes import GuardedProcess
from tests.support.waiting import PATIENCE_SECONDS, wait_until

TURNWATCH = [sys.executable, "-m", "dashboard"]


class Process:
    """`ready(process)` says when it is up. It cannot outlive the test run."""

    def __init__(self, command, env, log_path, ready=lambda process: True):
        self.command, self.env, self.log_path, self._ready = command, env, log_path, ready
        self._running = None
        self._log_start = 0

    @property
    def pid(self):
        return self._running.pid

    @property
    def log(self):
        """What it has printed since it last started."""
        return self.log_path.read_bytes()[self._log_start :].decode(errors="replace")

    def start(self, wait=True):
        assert not self.is_running()
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._running = GuardedProcess(self.command, env=self.env, output=log)
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        def is_ready():
            assert self.is_running(), f"{self.log_path.stem} exited:\n{self.log}"
            return self._ready(self)

        wait_until(is_ready, lambda: f"{self.log_path.stem} to start:\n{self.log}")
        return self

    def is_running(self):
        return self._running is not None and self._running.poll() is None

    def send(self, number):
        self._running.send(number)

    def wait(self):
        """Returns its exit status."""
        status = self._running.wait(PATIENCE_SECONDS)
        assert status is not None, f"{self.log_path.stem} did not exit:\n{self.log}"
        return status

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        return self.wait()

    def kill(self):
        if self._running:
            self._running.kill()

    def restart(self):
        self.kill()
        return self.start()

    def freeze(self):
        freeze(psutil.Process(self.pid))

    def thaw(self):
        self.send(signal.SIGCONT)

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def child(self, role):
        """The psutil.Process that `up` runs as "worker", "web", "redis" or "demo"."""

        def find():
            for child in psutil.Process(self.pid).children():
                with suppress(psutil.Error):
                    if role in child.cmdline() or (role == "redis" and "valkey" in child.name()):
                        return child
            return None

        return wait_until(find, f"a child for {role}")


def freeze(process):
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the process to stop")


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Port:
    """A free port. It is bound but does not listen, so nothing else gets it during a restart."""

    def __init__(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        self._socket.bind(("127.0.0.1", 0))
        self.number = self._socket.getsockname()[1]
        if sys.platform != "linux":  # Only Linux lets the server bind beside it.
            self.release()

    def release(self):
        self._socket.close()
