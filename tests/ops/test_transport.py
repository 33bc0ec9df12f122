"""Frames go out at once, and in order when the socket is full."""

import socket
from unittest.mock import Mock

import pytest

from dashboard.serving.transport import EagerTransport


@pytest.fixture
def link():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        theirs = socket.create_connection(listener.getsockname(), timeout=30)
        ours, address = listener.accept()
    reactor = Mock()
    with ours, theirs:
        yield EagerTransport(ours, Mock(), address, Mock(), 0, reactor), theirs, reactor


def test_a_short_frame_is_sent_without_the_poller(link):
    transport, theirs, reactor = link

    transport.writeSequence([b"one ", b"frame"])

    assert theirs.recv(100) == b"one frame"
    reactor.addWriter.assert_not_called()


def test_a_frame_waits_behind_what_the_socket_did_not_take(link):
    transport, theirs, reactor = link
    large = bytes(range(256)) * 4096

    transport.write(large)
    received = theirs.recv(len(large))
    transport.write(b"last")
    while len(received) < len(large) + 4:
        transport.doWrite()
        received += theirs.recv(len(large))

    assert received == large + b"last"
    reactor.addWriter.reset_mock()
    transport.write(b"at once again")
    assert theirs.recv(100) == b"at once again"
    reactor.addWriter.assert_not_called()
