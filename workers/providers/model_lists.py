"""Asks a provider which models it has."""

import re
from http import HTTPStatus
from urllib.parse import urlsplit, urlunsplit

import aiohttp
import msgspec

from sessions_app import outbound
from sessions_app.config import vendors
from sessions_app.config.schema import Provider
from workers.providers import endpoints
from workers.providers.errors import ProviderError
from workers.providers.request import Target

SECONDS = 20
MAX_MIB = 16
MAX_MODELS = 1000
MAX_NAME_LENGTH = 200
# The list lies beside the endpoint that gives replies.
_REPLIES = re.compile(r"/(chat/completions|responses|messages|models/[^/]+)$")
_WHOLE_PAGE = {"anthropic": f"limit={MAX_MODELS}", "gemini": f"pageSize={MAX_MODELS}"}


class NoList(Exception):
    """The message is a sentence that holds no secret."""


class _Model(msgspec.Struct, rename="camel"):
    # Google has `name`, and the others `id`.
    id: str = ""
    name: str = ""
    supported_generation_methods: list[str] | None = None


class _Page(msgspec.Struct):
    data: list[_Model] | None = None
    models: list[_Model] | None = None


async def fetch(name: str, provider: Provider) -> list[str]:
    try:
        endpoint = endpoints.locate(Target(name, provider, "any"))
    except ProviderError as error:
        raise NoList(error.failure.message) from None
    if provider.protocol == "bedrock" or "/publishers/" in endpoint.url:
        raise NoList("This cloud gives no list of models at the address that answers requests.")
    parts = urlsplit(endpoint.url)
    query = [urlsplit(vendors.base_url(provider)).query, _WHOLE_PAGE.get(provider.protocol, "")]
    path = _REPLIES.sub("/models", parts.path)
    url = urlunsplit(parts._replace(path=path, query="&".join(filter(None, query))))
    if names := _names(await _get(url, endpoint.headers)):
        return names
    raise NoList("The server lists no models.")


async def _get(url: str, headers: dict[str, str]) -> bytes:
    body = bytearray()
    try:
        async with (
            outbound.client_session(timeout=aiohttp.ClientTimeout(total=SECONDS)) as client,
            # A redirect would carry the key to another address.
            client.get(url, headers=headers, allow_redirects=False) as response,
        ):
            if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise NoList(f"The provider did not accept the key (HTTP {response.status}).")
            if response.status == HTTPStatus.NOT_FOUND and urlsplit(url).path == "/models":
                raise NoList("The server gave no list of models. Should its address end in /v1?")
            if response.status != HTTPStatus.OK:
                raise NoList(f"The server gave no list of models (HTTP {response.status}).")
            async for data in response.content.iter_any():
                body += data
                if len(body) > MAX_MIB * 2**20:
                    raise NoList(f"The server's list of models is over {MAX_MIB} MiB.")
    except outbound.ProxyError as error:
        raise NoList(str(error)) from None
    except TimeoutError:
        raise NoList(f"The server gave no list of models in {SECONDS} s.") from None
    except (aiohttp.ClientError, OSError, ValueError):
        raise NoList("The server cannot be reached. Check the address, and that it runs.") from None
    return bytes(body)


def _names(body: bytes) -> list[str]:
    try:
        page = msgspec.json.decode(body, type=_Page | list[_Model])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise NoList("What the server sent is no list of models. Check the address.") from None
    names = dict.fromkeys(
        model.id or model.name.removeprefix("models/")
        for model in (page if isinstance(page, list) else page.data or page.models or [])
        if "generateContent" in (model.supported_generation_methods or ["generateContent"])
    )
    fit = (name for name in names if name.isprintable() and len(name) <= MAX_NAME_LENGTH)
    return list(filter(str.strip, fit))[:MAX_MODELS]
