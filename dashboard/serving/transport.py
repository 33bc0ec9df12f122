"""Twisted sends on the loop's next pass, and changes the poller's list twice to get there.

For a short frame that is most of its cost. This sends at once what the socket will take.
"""

from collections.abc import Iterable
from typing import Any

from twisted.internet import tcp


class EagerTransport(tcp.Server):
    # Twisted holds bytes that are still to be sent, and later ones must queue behind them.
    _has_backlog = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # A response is several writes, and none should wait for the last one's acknowledgement.
        self.setTcpNoDelay(True)

    def write(self, data: bytes) -> None:
        if data and self.connected and not self.disconnecting and not self._has_backlog:
            sent = self.writeSomeData(data)
            # A lost connection is left for Twisted to find and report.
            data = data[sent:] if isinstance(sent, int) else data
        if data:
            super().write(data)  # type: ignore[no-untyped-call]

    def writeSequence(self, iovec: Iterable[bytes]) -> None:
        self.write(b"".join(iovec))

    def startWriting(self) -> None:
        self._has_backlog = True
        super().startWriting()  # type: ignore[no-untyped-call]

    def stopWriting(self) -> None:
        self._has_backlog = False
        super().stopWriting()  # type: ignore[no-untyped-call]
