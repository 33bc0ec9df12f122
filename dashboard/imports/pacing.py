"""Sends a download no faster than its reader takes it. Daphne would buffer all of it."""

from contextlib import ExitStack, suppress

from dashboard.api.backpressure import Backpressure
from dashboard.api.stream import Application, Message, Receive, Send


class _ReaderStalled(Exception):
    pass


def with_paced_downloads(inner: Application) -> Application:
    """It must be given the server's own `send`, so it goes outside whatever wraps that."""

    async def application(scope: Message, receive: Receive, send: Send) -> None:
        backpressure: Backpressure | None = None

        async def paced(message: Message) -> None:
            nonlocal backpressure
            if message["type"] == "http.response.start":
                if _is_download(message):
                    backpressure = pacing.enter_context(Backpressure(send))
            elif backpressure and not await backpressure.drained():
                raise _ReaderStalled
            elif not message.get("more_body"):
                pacing.close()
            await send(message)

        with suppress(_ReaderStalled), ExitStack() as pacing:
            await inner(scope, receive, paced)

    return application


def _is_download(start: Message) -> bool:
    return any(name.lower() == b"content-disposition" for name, _ in start["headers"])
