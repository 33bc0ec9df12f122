"""How Turnwatch reaches other servers: providers, webhook receivers and watched tools.

All of them obey the usual proxy variables and trust the system's certificate authorities. aiohttp's
own `trust_env` is not used: it sends `~/.netrc` logins, ignores `ALL_PROXY`, and quotes the proxy's
password in its errors.
"""

import ipaddress
import os
import ssl
import sys
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

_TLS_SCHEMES = ("https", "wss")


class ProxyError(aiohttp.ClientError):
    """The request got no further than the proxy. The text is a sentence with no secret in it."""

    def __init__(self, sentence: str, *, status: int = 0, transient: bool = False) -> None:
        super().__init__(sentence)
        self.status = status
        self.transient = transient


class _Proxy(NamedTuple):
    variable: str
    url: URL

    @property
    def name(self) -> str:
        return f"The proxy {self.url.host}:{self.url.port}"

    @property
    def login(self) -> dict[str, str]:
        if self.url.user is None and self.url.password is None:
            return {}
        basic = aiohttp.encode_basic_auth(self.url.user or "", self.url.password or "")
        return {"Proxy-Authorization": basic}

    def refusal(self, status: int) -> ProxyError:
        if status == 407:
            advice = f"Check the user and password in {self.variable}."
            return ProxyError(f"{self.name} did not accept the login. {advice}", status=status)
        sentence = f"{self.name} answered with status {status} and made no connection."
        return ProxyError(sentence, status=status, transient=status in (408, 429) or status >= 500)


def client_session(
    *, middlewares: Sequence[aiohttp.ClientMiddlewareType] = (), **options: Any
) -> aiohttp.ClientSession:
    """A `ClientSession` that keeps this policy. Its requests may raise `ProxyError`."""
    return aiohttp.ClientSession(
        request_class=_RoutedRequest, middlewares=(*middlewares, _name_the_proxy), **options
    )


def proxy_for(url: URL) -> str | None:
    """The address of the proxy that a request to `url` goes through."""
    proxy = _proxy(url)
    return str(proxy.url) if proxy else None


def proxy_secrets(url: URL) -> list[str]:
    """The forms in which a proxy's error page could quote its password."""
    proxy = _proxy(url)
    if proxy is None or not proxy.url.password:
        return []
    return [proxy.url.password, *(value.split()[-1] for value in proxy.login.values())]


@cache
def trusted_authorities() -> ssl.SSLContext:
    """`SSL_CERT_FILE` and `SSL_CERT_DIR` take the place of the system's."""
    context: ssl.SSLContext
    if sys.platform == "darwin" and not {"SSL_CERT_FILE", "SSL_CERT_DIR"} & set(os.environ):
        import truststore  # OpenSSL cannot read the keychain.

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


class _RoutedRequest(aiohttp.ClientRequest):
    def __init__(self, method: str, url: URL, **options: Any) -> None:
        self.route = proxy = _proxy(url)
        is_secure = url.scheme in _TLS_SCHEMES
        if proxy:
            # The login goes in a header, so that no error can quote it with the address. Inside
            # a tunnel, the request's own headers would be read by the far server.
            options["proxy"] = proxy.url.origin()
            carrier = "proxy_headers" if is_secure else "headers"
            options[carrier] = {**(options.get(carrier) or {}), **proxy.login}
        if is_secure or (proxy and proxy.url.scheme in _TLS_SCHEMES):
            options["ssl"] = trusted_authorities()
        super().__init__(method, url, **options)


async def _name_the_proxy(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    assert isinstance(request, _RoutedRequest)
    if (proxy := request.route) is None:
        return await send(request)
    try:
        response = await send(request)
    except aiohttp.ClientHttpProxyError as error:
        raise proxy.refusal(error.status) from None
    except (
        aiohttp.ClientProxyConnectionError,
        aiohttp.ClientConnectorDNSError,
        aiohttp.ConnectionTimeoutError,
    ) as error:
        raise ProxyError(f"{proxy.name} could not be reached.", transient=True) from error
    if response.status == 407:
        response.close()
        raise proxy.refusal(407)
    return response


def _proxy(url: URL) -> _Proxy | None:
    proxies = urllib.request.getproxies()
    scheme = "https" if url.scheme in _TLS_SCHEMES else "http"
    chosen = next((name for name in (scheme, "all") if proxies.get(name, "").strip()), None)
    if chosen is None or _is_exempt(url, proxies.get("no")):
        return None
    variable, given = f"{chosen.upper()}_PROXY", proxies[chosen].strip()
    with suppress(ValueError):
        address = URL(given if "://" in given else f"http://{given}")
        # An unescaped "#" or "/" in a password makes the login read as the host.
        is_whole = address.host and "@" not in address.path_qs + address.fragment
        if address.scheme in ("http", "https") and is_whole and ":" not in (address.user or ""):
            return _Proxy(variable, address)
    raise ProxyError(
        f"{variable} must be an http or https proxy, such as http://USER:PASSWORD@HOST:PORT, "
        "with any special character in the password percent-encoded."
    )


def _is_exempt(url: URL, no_proxy: str | None) -> bool:
    host = (url.raw_host or "").rstrip(".")
    entries = (no_proxy or "").lower().replace(",", " ").split()
    if host == "localhost" or host.endswith(".localhost"):
        return True
    if any(_is_in_network(host, network) for network in ("127.0.0.0/8", "::1", *entries)):
        return True
    if no_proxy is None:
        # macOS keeps its exceptions in the system's settings.
        return bool(urllib.request.proxy_bypass(host))
    names = (f".{host}", f".{url.host_subcomponent}:{url.port}")
    return any(
        entry == "*" or name.endswith(f".{entry.lstrip('*.')}")
        for entry in entries
        for name in names
    )


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip("[]"), strict=False)
    except ValueError:
        return False
