"""One POST, whose response is SSE or an AWS event stream."""

import io

import aiohttp
from yarl import URL

from sessions_app import outbound
from sessions_app.vocabulary import ErrorKind
from workers.providers import wire_json
from workers.providers.errors import ProviderError, classify
from workers.providers.transports.attempt import Attempt, error_body

CONNECT_SECONDS = 30
NOT_A_STREAM = "The provider's address answered with something other than a stream of events."


def new_session(*middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    return outbound.client_session(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=middlewares,
    )


async def post(
    session: aiohttp.ClientSession, url: URL, headers: dict[str, str], body: bytes, attempt: Attempt
) -> None:
    capture, reader = attempt.capture, attempt.reader
    # A redirect would be a second request, and would carry the key to another address.
    response = await session.post(
        url, data=io.BytesIO(body), headers=headers, allow_redirects=False
    )
    try:
        capture.response(response.status, response.headers)
        attempt.connected()
        _avoid_false_keep_alive(response)
        if not 200 <= response.status < 300:
            refusal = await error_body(response)
            capture.received(refusal)
            capture.exchange.ended_normally = response.content.at_eof()
            raise ProviderError(
                classify(wire_json.loose(refusal), response.status, response.headers, len(body))
            )
        while data := await response.content.readany():
            capture.received(data)
            reader.feed(data)
            attempt.note_progress()
        capture.exchange.ended_normally = True
        reader.end_of_body()
        _require_a_stream(response, attempt)
    finally:
        # A body that was read to its end has already given its connection back for reuse.
        response.close()


def _avoid_false_keep_alive(response: aiohttp.ClientResponse) -> None:
    """llama.cpp promises keep-alive and hangs up after a stream, which could cut the next one."""
    protocol = response.connection.protocol if response.connection else None
    if protocol is not None and response.headers.get("Server") == "llama.cpp":
        protocol.force_close()


def _require_a_stream(response: aiohttp.ClientResponse, attempt: Attempt) -> None:
    """A wrong `base_url` often answers 200 with a page, and no retry would change that."""
    reader = attempt.reader
    page = response.content_type in ("text/html", "application/json")
    if page and reader.assembler.first_output_at is None and not attempt.said_everything:
        cause = f"The response is {response.content_type}."
        raise ProviderError.of(ErrorKind.PROTOCOL, cause, sentence=NOT_A_STREAM)
