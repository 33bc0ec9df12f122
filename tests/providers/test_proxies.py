"""One way out for providers and webhooks, through a real proxy on loopback."""

import asyncio
import base64
import os
import socket
from types import SimpleNamespace
from uuid import uuid4

import pytest
from msgspec.structs import replace
from yarl import URL

from sessions_app import outbound
from sessions_app.config.schema import Webhook
from sessions_app.webhooks import sending
from tests.providers.proxy import HOST, Proxy, write_certificate

PASSWORD = "hunter2-secret"
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
REFUSAL = "HTTP/1.1 {} No\r\nConnection: close\r\n\r\n{{head}}"
transports = pytest.mark.parametrize("transport", ["sse", "websocket"])
schemes = pytest.mark.parametrize("scheme", ["http", "https"])


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A request that missed the proxy fails here, and asks no name server."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    resolve = socket.getaddrinfo

    def loopback(host, *rest, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(f"{host} was not sent to the proxy")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback)


@pytest.fixture
def proxy(lab, caller, tmp_path, monkeypatch):
    running = Proxy(lab.port, write_certificate(tmp_path / "ca.pem"))
    caller.submit(running.start()).result(30)
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"me:{PASSWORD}@{running.address}")
    monkeypatch.setenv("SSL_CERT_FILE", str(running.certificate))
    outbound.trusted_authorities.cache_clear()
    yield running
    outbound.trusted_authorities.cache_clear()
    caller.submit(running.stop()).result(30)


def remote(lab, scheme, transport="sse"):
    return replace(lab.provider("openai-responses", transport), base_url=f"{scheme}://{HOST}/v1")


def post_webhook(url):
    message = SimpleNamespace(body="{}", message_id=uuid4())
    return asyncio.run(sending._post(Webhook(url), message))


@transports
@schemes
def test_a_reply_comes_through_the_proxy(lab, caller, proxy, scheme, transport):
    assert caller.send(remote(lab, scheme, transport), "Go").ending == "stop"
    assert f"Proxy-Authorization: Basic {BASIC}" in proxy.heads[0]
    if scheme == "https":
        assert "proxy-authorization" not in lab.requests[0].headers


@transports
@schemes
def test_a_refused_login_names_the_proxy_and_is_not_retried(lab, caller, proxy, scheme, transport):
    proxy.answer = REFUSAL.format(407)
    got = caller.send(remote(lab, scheme, transport), "Go")
    assert (got.failure.kind, got.failure.transient, got.socket_failed) == ("auth", False, False)
    assert f"proxy {proxy.address}" in got.failure.message
    assert f"{scheme.upper()}_PROXY" in got.failure.message


@schemes
@pytest.mark.parametrize("status", [403, 407, 502, "garbled"])
def test_the_proxys_password_is_never_kept(lab, caller, proxy, scheme, status):
    proxy.answer = REFUSAL.format(status)
    got = caller.send(remote(lab, scheme), "Go")
    assert got.failure
    assert PASSWORD not in repr(got)
    assert BASIC not in repr(got)


@pytest.mark.parametrize(("status", "transient"), [(403, False), (502, True)])
def test_a_refused_tunnel_names_the_proxy(lab, caller, proxy, status, transient):
    proxy.answer = REFUSAL.format(status)
    failure = caller.send(remote(lab, "https"), "Go").failure
    assert (failure.transient, proxy.address in failure.message) == (transient, True)


@pytest.mark.parametrize(
    ("address", "words", "transient"),
    [
        (f"http://me:{PASSWORD}@127.0.0.1:1", "127.0.0.1:1 could not be reached", True),
        (f"socks5://me:{PASSWORD}@127.0.0.1:1", "ALL_PROXY", False),
        (f"http://me:{PASSWORD}#@127.0.0.1:1", "ALL_PROXY", False),
    ],
)
def test_an_unusable_proxy_is_named(lab, caller, monkeypatch, address, words, transient):
    monkeypatch.setenv("ALL_PROXY", address)
    got = caller.send(remote(lab, "https"), "Go")
    assert (words in got.failure.message, got.failure.transient) == (True, transient)
    assert PASSWORD not in repr(got)


def test_a_certificate_from_an_unknown_authority_is_refused(lab, caller, proxy, monkeypatch):
    other = write_certificate(proxy.certificate.with_name("other.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(other))
    failure = caller.send(remote(lab, "https"), "Go").failure
    assert ("certificate" in failure.message, failure.transient, lab.requests) == (True, False, [])


@pytest.mark.parametrize(
    ("exempt", "url", "direct"),
    [
        ("", "https://a.test", False),
        ("", "http://localhost:8080", True),
        ("", "http://[::1]:8080", True),
        ("*", "https://a.test", True),
        ("a.test:8443", "https://a.test:8443", True),
        ("a.test:8443", "https://a.test", False),
        ("a.test:443", "https://a.test", True),
        ("b.test, .a.test", "https://api.a.test:8443", True),
        ("*.a.test", "https://api.a.test", True),
        ("a.test", "https://data.test", False),
        ("10.0.0.0/8", "http://10.1.2.3:8080", True),
        ("10.0.0.0/8", "http://11.1.2.3:8080", False),
        ("fd00::1", "http://[fd00::1]:8080", True),
    ],
)
def test_no_proxy_takes_hosts_ports_and_networks(monkeypatch, exempt, url, direct):
    monkeypatch.setenv("ALL_PROXY", "http://proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert outbound.proxy_for(URL(url)) == (None if direct else "http://proxy.test:3128")


def test_a_webhook_takes_the_same_way_and_no_netrc_login(proxy, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"machine {HOST} login me password private")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
    assert post_webhook(f"http://{HOST}/hook").status == 404
    assert "Authorization" not in proxy.heads[0]
    proxy.answer = REFUSAL.format(407)
    result = post_webhook(f"https://{HOST}/hook").result
    assert (proxy.address in result, PASSWORD in result) == (True, False)
