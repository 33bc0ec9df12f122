"""The web's port. `up` holds it itself, so requests wait for a restarting Daphne, not fail."""

import errno
import ipaddress
import os
import socket

from sessions_app.config.errors import SetupError

BACKLOG = 1024


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        listener = socket.create_server(place, family=family, backlog=BACKLOG)
    except (socket.gaierror, UnicodeError):
        raise SetupError(f"The host {host!r} is not known.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Choose another with --port.") from None
        cause = os.strerror(error.errno or 0)
        raise SetupError(f"Port {port} on {host} cannot be opened: {cause}.") from None
    # Connections inherit this. Without it a small frame can wait 40 ms for the last one's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def local_address(listener: socket.socket) -> tuple[str, int]:
    """Where a program on this machine reaches it."""
    ip, port = listener.getsockname()[:2]
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(ip, ip), port


def address(listener: socket.socket, host: str) -> str:
    ip, port = local_address(listener)
    return f"http://{_bracketed(ip if _is_everywhere(listener) else host)}:{port}"


def host_names(listener: socket.socket, host: str) -> list[str]:
    """What a browser may put in the Host header."""
    if not _is_everywhere(listener):
        return [_bracketed(host), _bracketed(listener.getsockname()[0])]

    import psutil

    entries = [entry for entries in psutil.net_if_addrs().values() for entry in entries]
    ips = [_bracketed(entry.address) for entry in entries if entry.family == listener.family]
    return [socket.gethostname(), f"{socket.gethostname()}.local", *ips]


def _is_everywhere(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_unspecified


def _bracketed(host: str) -> str:
    return f"[{host.strip('[]')}]" if ":" in host else host
