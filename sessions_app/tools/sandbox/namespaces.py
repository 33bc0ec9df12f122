"""Makes sockets on a sandbox's own network, so that the worker can listen there.

Only a process with one thread may enter a user namespace, and it cannot leave again. So a small
helper forks for each socket, which takes a tenth of the time that starting a program would. Run as
a script, this is that helper. It imports only the standard library.
"""

import ctypes
import fcntl
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock

# The request by which a namespace gives the user namespace that owns it.
_NS_GET_USERNS = 0xB701
_PATIENCE_SECONDS = 30


def _pair(kind: socket.SocketKind) -> tuple[socket.socket, socket.socket]:
    """Celery gives all new sockets a timeout while it reconnects, and the helper must wait."""
    pair = socket.socketpair(type=kind)
    for end in pair:
        end.setblocking(True)
    return pair


class Helper:
    """It is started when first needed, and ends when its worker does."""

    def __init__(self, python: Sequence[str]) -> None:
        self._python = python
        self._lock = Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def socket_in(self, network: int, family: int = socket.AF_INET) -> socket.socket:
        """`network` is a descriptor of the namespace. Raises OSError."""
        ours, theirs = _pair(socket.SOCK_STREAM)
        with ours:
            with theirs, self._lock:
                socket.send_fds(self._requests(), [bytes([family])], [network, theirs.fileno()])
            ours.settimeout(_PATIENCE_SECONDS)
            error, made, _, _ = socket.recv_fds(ours, 1, 1)
        if not made:
            raise OSError(*error, os.strerror(error[0]) if error else "The helper has ended")
        os.set_inheritable(made[0], False)
        return socket.socket(fileno=made[0])

    def close(self) -> None:
        if self._running:
            process, requests = self._running
            requests.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)

    def _requests(self) -> socket.socket:
        if self._running is None or self._running[0].poll() is not None:
            self.close()
            ours, theirs = _pair(socket.SOCK_SEQPACKET)
            with theirs:
                process = subprocess.Popen(
                    [*self._python, __file__],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
            self._running = process, ours
        return self._running[1]


def _answer(libc: ctypes.CDLL, network: int, family: int, asker: socket.socket) -> None:
    try:
        for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
            if libc.setns(namespace, 0):
                raise OSError(ctypes.get_errno(), "setns")
        made = socket.socket(family)
        socket.send_fds(asker, [b"\0"], [made.fileno()])
    except OSError as error:
        asker.send(bytes([error.errno or 0]))


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    libc = ctypes.CDLL(None, use_errno=True)
    requests = socket.socket(fileno=sys.stdin.fileno())
    while (request := socket.recv_fds(requests, 1, 2))[0]:
        (family,), (network, asker), _, _ = request
        if os.fork() == 0:
            try:
                _answer(libc, network, family, socket.socket(fileno=asker))
            finally:
                os._exit(0)
        os.close(network)
        os.close(asker)


if __name__ == "__main__":
    main()
