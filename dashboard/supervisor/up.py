"""Starts Redis, the web and a worker, keeps them running, and stops them in order."""

import os
import select
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType

from dashboard import environment
from dashboard.data_folder import DataFolder
from dashboard.supervisor import listening, valkey
from dashboard.supervisor.children import Child, describe_exit, say, turnwatch
from dashboard.supervisor.write_lock import FrozenWriterWatch
from sessions_app.config.errors import SetupError

# A signal, or the end of a child, cuts the wait for the next tick short.
TICK_SECONDS = 0.5
STARTING_TICK_SECONDS = 0.02
# How long a child may take to obey a signal before it is killed.
STOP_SECONDS = 8


@dataclass(frozen=True, kw_only=True)
class UpOptions:
    folder: DataFolder
    listener: socket.socket
    host: str
    worker: bool
    concurrency: int | None
    demo: bool
    grace_seconds: float
    notes: list[str]


class _StartEnded(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class Supervisor:
    def __init__(self, plan: UpOptions) -> None:
        self._options = options = plan
        self._signals: list[int] = []
        self._owner = f"up-{options.folder.identity()}"
        self._public_url = environment.public_url(options.folder)
        self._database = database = environment.sqlite_path(options.folder)
        self._database_is_gone = False
        self._write_lock = FrozenWriterWatch(database) if database else None

        self._gate = os.pipe()
        port, gate = options.listener.fileno(), self._gate[0]
        web = turnwatch("web", f"--host={options.host}", f"--fd={port}", f"--gate-fd={gate}")
        worker = turnwatch("worker", f"--owner={self._owner}", f"--gate-fd={gate}")
        if options.concurrency:
            worker.append(f"--concurrency={options.concurrency}")
        self._redis = Child("embedded Redis", [])
        self._preparation = Child("migration", [])
        self._web = Child("web process", web, [port, gate])
        self._worker = Child("worker", worker, [gate])
        self._demo = Child("demo", turnwatch("demo"))

    def run(self) -> int:
        """Blocks until a signal, and returns the exit status."""
        signalled = self._catch_signals()
        try:
            self._start()
            while not self._signals:
                self._tick()
                if select.select([signalled], [], [], TICK_SECONDS)[0]:
                    os.read(signalled, 1024)
        except _StartEnded as ended:
            return ended.status
        finally:
            self._stop()
        return 0

    def _catch_signals(self) -> int:
        """Returns a pipe that each signal makes readable."""

        def note(number: int, frame: FrameType | None) -> None:
            self._signals.append(number)

        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            signal.signal(number, note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As nohup leaves it.
            signal.signal(signal.SIGHUP, note)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        return reading

    def _start(self) -> None:
        if not environment.text("REDIS_URL"):
            socket_path = self._options.folder.redis_socket()
            self._redis.command = valkey.command(socket_path)
            self._redis.start()
            self._await(lambda: valkey.answers(socket_path))
        self._web.start()
        if self._options.worker:
            self._worker.start()
        sign_in_path = self._prepare()
        os.close(self._gate[1])
        self._await(lambda: _is_healthy(self._options.listener))
        for note in self._options.notes:
            say(note)
        data = self._options.folder.path
        say(f"Turnwatch is ready at {self._public_url}, with its data in {data}")
        say(f"Sign in: {self._public_url}{sign_in_path}")
        if self._options.demo:
            self._demo.start()

    def _prepare(self) -> str:
        reading, writing = os.pipe()
        step = self._preparation
        step.command = turnwatch("prepare", f"--owner={self._owner}", f"--link-fd={writing}")
        step.pass_fds = [writing]
        with os.fdopen(reading) as link:
            step.start()
            os.close(writing)
            self._await(lambda: step.status() == 0)
            return link.read()

    def _await(self, condition: Callable[[], bool]) -> None:
        """A child that fails during the start would only fail again, so that ends `up`."""
        while not condition():
            if self._signals:
                raise _StartEnded(0)
            for child in (self._redis, self._preparation, self._web, self._worker):
                status = child.status()
                if status == 1 and child is not self._redis:
                    raise _StartEnded(status)  # It has printed the cause.
                if status:
                    raise SetupError(f"The {child.name} {describe_exit(status)} during the start.")
            time.sleep(STARTING_TICK_SECONDS)

    def _tick(self) -> None:
        if self._database_is_missing():
            return
        frozen = self._write_lock.look(time.monotonic()) if self._write_lock else None
        for child in (self._web, self._worker, self._demo):
            if child.process and child.process.pid == frozen:
                say(f"The {child.name} is frozen inside a database write, and blocks the others.")
                child.kill()
        for child in (self._redis, self._web, self._worker):
            child.keep_alive()
        if (status := self._demo.status()) is not None:
            self._demo.process = None
            if status:
                say(f"The demo {describe_exit(status)}.")

    def _database_is_missing(self) -> bool:
        """No child is restarted meanwhile, since it would make a new, empty data folder."""
        is_gone = self._database is not None and not os.path.lexists(self._database)
        if is_gone and not self._database_is_gone:
            say(f"The database {self._database} is gone. Put it back, or stop and start afresh.")
        self._database_is_gone = is_gone
        return is_gone

    def _stop(self) -> None:
        """The worker goes first, so that open pages still hear how its turns ended."""
        self._end(signal.SIGTERM, self._demo, self._preparation)
        if set(self._signals) == {signal.SIGTERM} and self._worker.is_running():
            say("Stopping. Running turns are handed back after their current step.")
            self._worker.send(signal.SIGTERM)
            deadline = time.monotonic() + self._options.grace_seconds + STOP_SECONDS
            while self._worker.is_running() and time.monotonic() < deadline:
                if set(self._signals) != {signal.SIGTERM}:
                    break
                time.sleep(STARTING_TICK_SECONDS)
        self._end(signal.SIGINT, self._worker)
        self._end(signal.SIGTERM, self._web)
        self._end(signal.SIGTERM, self._redis)

    def _end(self, number: signal.Signals, *children: Child) -> None:
        for child in children:
            if child.process:
                child.send(number)
                child.process.wait(STOP_SECONDS)
                child.kill()


def _is_healthy(listener: socket.socket) -> bool:
    try:
        with socket.create_connection(listening.local_address(listener), timeout=1) as client:
            client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            return client.recv(64).startswith(b"HTTP/1.1 200")
    except OSError:
        return False
