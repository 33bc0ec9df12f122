"""Where a request goes, and which key goes with it.

A vendor's key variables are read only for a provider that has no `base_url`, so its key never
reaches another server by default. `sessions_app.config.vendors` has the table of variables.
"""

import os
import re
from collections.abc import Callable
from typing import Literal
from urllib.parse import quote, urlsplit, urlunsplit

from msgspec import Struct

from sessions_app.config import vendors
from sessions_app.config.schema import Provider
from sessions_app.vocabulary import ErrorKind
from workers.providers.errors import ProviderError
from workers.providers.options import header_options
from workers.providers.request import Target

ANTHROPIC_VERSION = "2026-10-21"
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
USUAL_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",
    "user-agent": "turnwatch",
}


class Endpoint(Struct):
    url: str
    headers: dict[str, str] = {}
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"
    # Whose credentials to look for when there is no key.
    cloud: Literal["aws", "google", ""] = ""
    region: str = ""
    # The key that is in `headers`, for the capture to hide.
    key: str = ""


def locate(target: Target) -> Endpoint:
    """The endpoint with its final headers. `cloud` is left set only if it must still sign."""
    provider = target.provider
    endpoint = _LOCATORS[provider.protocol](target)
    if not vendors.vertex_project(provider, os.environ):
        endpoint.key_variables = vendors.vendor_of(provider).key_variables
        endpoint.headers |= vendors.headers(provider, os.environ)
    chosen = header_options(target)
    endpoint.key = key = _key(provider, endpoint)
    if key:
        header = provider.api_key_header.lower()
        bearer = not header and endpoint.key_header == "authorization"
        endpoint.headers[header or endpoint.key_header] = f"Bearer {key}" if bearer else key
    endpoint.headers = USUAL_HEADERS | endpoint.headers | chosen
    if key or any(name in chosen for name in KEY_HEADERS):
        endpoint.cloud = ""
    elif not endpoint.cloud and not provider.base_url:
        raise _no_key(endpoint.key_variables[0])
    for name, value in endpoint.headers.items():
        if not (name + value).isprintable():
            raise _misconfigured(f"The header {name!r} holds a character that cannot be sent.")
    return endpoint


def _key(provider: Provider, endpoint: Endpoint) -> str:
    if provider.api_key_sealed:
        from sessions_app.setup import keys  # It brings in Django, which nothing else here needs.

        try:
            return keys.unseal(provider)
        except keys.Unusable as cause:
            raise ProviderError.of(ErrorKind.AUTH, str(cause), sentence=str(cause)) from None
    if not provider.api_key_env:
        usual = not provider.base_url or endpoint.cloud == "aws"
        return vendors.value_of(os.environ, *endpoint.key_variables) if usual else ""
    if key := vendors.value_of(os.environ, provider.api_key_env):
        return key
    raise _no_key(provider.api_key_env)


def _no_key(variable: str) -> ProviderError:
    sentence = f"There is no key: enter one in Settings, or start the worker with {variable} set."
    return ProviderError.of(ErrorKind.AUTH, f"{variable} is not set.", sentence=sentence)


def _misconfigured(sentence: str) -> ProviderError:
    return ProviderError.of(ErrorKind.INVALID_REQUEST, sentence, sentence=sentence)


def _join(base: str, path: str, query: str = "") -> str:
    """Keeps a query that the base has, such as Azure's `api-version`."""
    try:
        parts = urlsplit(base)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise _misconfigured("The provider's address is not a valid http or https URL.")
    query = "&".join(filter(None, (parts.query, query)))
    return urlunsplit((parts.scheme, parts.netloc, parts.path.rstrip("/") + path, query, ""))


def _anthropic(target: Target) -> Endpoint:
    provider = target.provider
    if provider.project:
        return _vertex(target, provider.project, "v1", "anthropic", "streamRawPredict")
    base = vendors.base_url(provider) or "https://api.anthropic.com"
    path = "/messages" if base.rstrip("/").endswith("/v1") else "/v1/messages"
    return Endpoint(_join(base, path), {"anthropic-version": ANTHROPIC_VERSION})


def _openai(target: Target) -> Endpoint:
    base = vendors.base_url(target.provider) or "https://api.openai.com/v1"
    path = "/chat/completions" if target.provider.protocol == "openai-chat" else "/responses"
    return Endpoint(_join(base, path))


def _bedrock(target: Target) -> Endpoint:
    region = target.provider.region or vendors.aws_region(os.environ)
    base = vendors.base_url(target.provider) or f"https://bedrock-runtime.{region}.amazonaws.com"
    url = _join(base, f"/model/{quote(target.model, safe='')}/converse-stream")
    return Endpoint(url, cloud="aws", region=region)


def _gemini(target: Target) -> Endpoint:
    if project := vendors.vertex_project(target.provider, os.environ):
        version = vendors.gemini_version(os.environ, beta="v1beta1")
        return _vertex(target, project, version, "google", "streamGenerateContent", "alt=sse")
    base = vendors.base_url(target.provider) or "https://generativelanguage.googleapis.com"
    version = _version(base, vendors.gemini_version(os.environ, beta="v1beta"))
    model = quote(target.model.removeprefix("models/"), safe="")
    url = _join(base, f"{version}/models/{model}:streamGenerateContent", "alt=sse")
    return Endpoint(url, key_header="x-goog-api-key")


def _vertex(
    target: Target, project: str, version: str, publisher: str, method: str, query: str = ""
) -> Endpoint:
    location = target.provider.region or vendors.vertex_location(os.environ)
    host = f"{location}-aiplatform.googleapis.com"
    if location == "global":
        host = "aiplatform.googleapis.com"
    elif location in ("us", "eu"):
        host = f"aiplatform.{location}.rep.googleapis.com"
    base = vendors.base_url(target.provider) or f"https://{host}"
    path = (
        f"{_version(base, version)}/projects/{quote(project, safe='')}/locations/{location}"
        f"/publishers/{publisher}/models/{quote(target.model, safe='@')}:{method}"
    )
    return Endpoint(_join(base, path, query), key_header="x-goog-api-key", cloud="google")


def _version(base: str, usual: str) -> str:
    return "" if re.search(r"/v\d\w*/?(\?|$)", base) else f"/{usual}"


_LOCATORS: dict[str, Callable[[Target], Endpoint]] = {
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
    "openai-chat": _openai,
    "openai-responses": _openai,
}
