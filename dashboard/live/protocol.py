from typing import Any

from daphne.ws_protocol import WebSocketProtocol


class SendsAnySize(WebSocketProtocol):  # type: ignore[misc]
    """Daphne's limit on a message is meant for clients, but it also stops a large page of ours."""

    maxMessagePayloadSize: int

    def sendMessage(self, *args: Any, **kwargs: Any) -> None:
        limit, self.maxMessagePayloadSize = self.maxMessagePayloadSize, 0
        try:
            super().sendMessage(*args, **kwargs)
        finally:
            self.maxMessagePayloadSize = limit
