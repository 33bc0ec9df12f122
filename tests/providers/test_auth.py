"""Keys at the wire, and nowhere else."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from msgspec.structs import replace

from sessions_app.config.schema import Provider
from tests.providers.caller import target
from workers import lab as play
from workers.lab import Rules
from workers.providers.capture import END_BYTES, Wiretap
from workers.providers.endpoints import locate
from workers.providers.errors import ProviderError

KEY = "sk-made-up/0123456789"


@pytest.fixture
def no_cloud(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in (
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def token_url():
    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": KEY, "expires_in": 3600}).encode())

    with HTTPServer(("127.0.0.1", 0), Issuer) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_key_is_sent_and_a_missing_one_is_named(lab, caller, provider, monkeypatch):
    locked = lab.provider(
        provider.protocol, provider.transport, rules=Rules(key=KEY), api_key_env="LAB_KEY"
    )
    missing = caller.send(locked, "Go").failure
    assert (missing.kind, missing.transient, lab.requests) == ("auth", False, [])
    assert "LAB_KEY" in missing.message
    monkeypatch.setenv("LAB_KEY", "a wrong key")
    wrong = caller.send(locked, "Go")
    assert (wrong.failure.kind, wrong.socket_failed) == ("auth", False)
    monkeypatch.setenv("LAB_KEY", f"{KEY}\n")
    assert caller.send(locked, "Go").ending == "stop"


def test_no_secret_is_kept_even_when_the_server_echoes_it(lab, caller, provider, monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)
    provider = replace(
        provider,
        api_key_env="LAB_KEY",
        headers={"x-gateway": "header-secret"},
        base_url=f"{provider.base_url}?code=query-secret",
    )
    echo = f"{KEY} header-secret query-secret"
    lab.script("", play.http_error(400, f"Bad: {echo}", headers={"x-echo": echo}))
    got = caller.send(provider, f"My key is {KEY}")
    assert "Bad" in got.failure.cause
    assert not any(secret in repr(got) for secret in echo.split())


@pytest.mark.parametrize("before", [END_BYTES - 9, 3 * END_BYTES])
@pytest.mark.parametrize("after", [0, END_BYTES - 9, 3 * END_BYTES])
def test_a_secret_across_the_edge_of_a_capture_is_hidden(before, after):
    capture = Wiretap()
    capture.request("http://127.0.0.1/", {"authorization": f"Bearer {KEY}"}, b"")
    capture.received(b"." * before + KEY.encode() + b"." * after)
    exchange = capture.so_far()
    assert set(exchange.response_head + exchange.response_tail) <= set(b".*")


def test_what_is_no_secret_is_kept_byte_for_byte(lab, caller, provider):
    labels = {"x-team": "billing", "x-author": "Ada Lovelace", "x-cost-centre": "platform-2026"}
    provider = replace(provider, headers=labels, base_url=f"{provider.base_url}?tenant=research")
    words = "Fix billing for research, says Ada Lovelace of platform-2026."
    lab.script("", play.reply(play.text(words, "")))
    exchange = caller.send(provider, words).exchange
    assert exchange.request_body == lab.requests[0].raw_body
    assert exchange.request_headers.items() >= labels.items()
    assert "tenant=research" in exchange.url
    assert words.encode() in exchange.response_head


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cf-aig-authorization", "swordfish"),
        ("x-portkey-api-key", "swordfish"),
        ("x-gateway", "Bearer swordfish"),
        ("x-gateway", "gw_4f9Kq2Lx8Zt7Pw3n"),
        ("x-gateway", "0b9c1f2e-7a3d-4c5b-8e6f-1a2b3c4d5e6f"),
        ("x-own-header", "swordfish"),
    ],
)
def test_a_secret_is_known_by_its_source_name_or_look(lab, caller, monkeypatch, name, value):
    monkeypatch.setenv("LAB_KEY", value)
    as_key = {"api_key_env": "LAB_KEY", "api_key_header": name}
    provider = lab.provider(**(as_key if name == "x-own-header" else {"headers": {name: value}}))
    secret = value.split()[-1]
    assert secret not in repr(caller.send(provider, f"It is {secret}"))


def test_a_login_in_a_quoted_address_is_hidden():
    assert Wiretap().scrub("407 from http://me:pw@proxy/") == "407 from http://[redacted]@proxy/"


def test_the_key_can_go_in_another_header(lab, caller, monkeypatch):
    monkeypatch.setenv("LAB_KEY", KEY)
    caller.send(lab.provider(api_key_env="LAB_KEY", api_key_header="API-Key"), "Go")
    headers = lab.requests[0].headers
    assert (headers["api-key"], "authorization" in headers) == (KEY, False)


@pytest.mark.parametrize(
    ("protocol", "variable", "url"),
    [
        ("anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages"),
        ("openai-responses", "OPENAI_API_KEY", "https://api.openai.com/v1/responses"),
        ("gemini", "GOOGLE_API_KEY", "https://generativelanguage.googleapis.com/v1beta/models/"),
    ],
)
def test_a_vendors_key_goes_to_that_vendor_alone(protocol, variable, url, monkeypatch):
    with pytest.raises(ProviderError, match=variable):
        locate(target(Provider(protocol=protocol)))
    monkeypatch.setenv(variable, KEY)
    own = locate(target(Provider(protocol=protocol)))
    assert own.url.startswith(url)
    assert KEY in repr(own.headers)
    other = Provider(protocol=protocol, base_url="http://127.0.0.1:1")
    assert KEY not in repr(locate(target(other)))


def test_bedrock_is_signed_with_sigv4(lab, caller, no_cloud, monkeypatch):
    provider = lab.provider("bedrock", rules=Rules(aws_keys=("AKIDMADEUP", "made-up-secret")))
    to = target(provider, "arn:aws:bedrock:us-east-1:1:inference-profile/us.model-v1:0")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDMADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "made-up-token")
    got = caller.send(to, "Go")
    assert (got.ending, lab.requests[0].model) == ("stop", to.model)
    assert "made-up" not in repr(got)


def test_bedrock_with_no_credentials_says_which_to_set(caller, no_cloud, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    failure = caller.send(Provider(protocol="bedrock"), "Go").failure
    assert failure.kind == "auth"
    assert "AWS_BEARER_TOKEN_BEDROCK" in failure.message


def test_vertex_trades_its_credentials_for_a_token(lab, caller, no_cloud, token_url, monkeypatch):
    provider = lab.provider("gemini", rules=Rules(key=KEY), project="demo", region="eu")
    assert "GOOGLE_APPLICATION_CREDENTIALS" in caller.send(provider, "Go").failure.message
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "demo")
    login = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "made-up")
    login |= {"type": "external_account_authorized_user", "token_url": token_url}
    (no_cloud / "GOOGLE_APPLICATION_CREDENTIALS").write_text(json.dumps(login))
    assert caller.send(provider, "Go").ending == "stop"
    assert "/projects/demo/locations/eu/publishers/google/" in lab.requests[0].path


def test_the_client_imports_neither_django_nor_a_cloud_library():
    check = "import sys, workers.providers.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"django", "botocore", "google.auth"} & set(loaded)
