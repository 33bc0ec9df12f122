"""The vendors' environment variables, from start-up to the request that goes out."""

import os

import pytest

from sessions_app.config.loading import load_config
from sessions_app.config.schema import Provider
from tests.providers.caller import target
from workers.lab import Rules
from workers.providers.endpoints import locate

GATEWAY = "http://127.0.0.1:1"
VERTEX = {"GOOGLE_GENAI_USE_VERTEXAI": "True", "GOOGLE_CLOUD_PROJECT": "mine"}


@pytest.fixture
def switch_on(monkeypatch, tmp_path):
    def switch_on(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_config(tmp_path, os.environ).providers

    return switch_on


@pytest.mark.parametrize(
    ("variables", "in_url", "headers"),
    [
        (
            {"ANTHROPIC_AUTH_TOKEN": "token"},
            "https://api.anthropic.com/v1/messages",
            {"authorization": "Bearer token"},
        ),
        (
            {
                "ANTHROPIC_API_KEY": "key",
                "ANTHROPIC_AUTH_TOKEN": "token",
                "ANTHROPIC_BASE_URL": GATEWAY,
                "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a:b\nX-Desk:c\n",
            },
            f"{GATEWAY}/v1/messages",
            {"authorization": "Bearer key", "x-team": "a:b", "x-desk": "c"},
        ),
        (
            {
                "OPENAI_API_KEY": "key",
                "OPENAI_BASE_URL": f"{GATEWAY}/v1",
                "OPENAI_ORG_ID": "org",
                "OPENAI_PROJECT_ID": "project",
                "OPENAI_CUSTOM_HEADERS": "X-Team: a",
            },
            f"{GATEWAY}/v1/responses",
            {"openai-organization": "org", "openai-project": "project", "x-team": "a"},
        ),
        ({"GOOGLE_API_KEY": "key"}, "googleapis.com/v1beta/models", {"x-goog-api-key": "key"}),
        ({"GOOGLE_API_KEY": "a", "GEMINI_API_KEY": "b"}, "/models/", {"x-goog-api-key": "a"}),
        ({"GEMINI_API_KEY": "key", "GOOGLE_GENAI_API_VERSION": "beta"}, ".com/v1beta/models", {}),
        ({"GEMINI_API_KEY": "key", "GOOGLE_GENAI_API_VERSION": "v1"}, ".com/v1/models", {}),
        (
            {**VERTEX, "GOOGLE_CLOUD_LOCATION": "eu", "GOOGLE_GENAI_API_VERSION": "beta"},
            "aiplatform.eu.rep.googleapis.com/v1beta1/projects/mine/locations/eu/",
            {},
        ),
        (
            {**VERTEX, "GOOGLE_VERTEX_BASE_URL": GATEWAY, "GOOGLE_GENAI_API_VERSION": "v1"},
            f"{GATEWAY}/v1/projects/mine/locations/global/",
            {},
        ),
        (
            {**VERTEX, "GOOGLE_GENAI_USE_ENTERPRISE": "false", "GEMINI_API_KEY": "key"},
            "generativelanguage.googleapis.com",
            {},
        ),
        ({"AWS_BEARER_TOKEN_BEDROCK": "key", "AWS_REGION": "eu-west-1"}, ".eu-west-1.", {}),
        ({"AWS_BEARER_TOKEN_BEDROCK": "key", "AWS_ENDPOINT_URL": GATEWAY}, GATEWAY, {}),
    ],
)
def test_variables_mean_what_they_mean_to_the_vendors_sdk(switch_on, variables, in_url, headers):
    [provider] = switch_on(**variables).values()
    endpoint = locate(target(provider))
    assert in_url in endpoint.url
    assert endpoint.headers.items() >= headers.items()


def test_a_vendors_headers_go_to_no_other_server(switch_on):
    switch_on(ANTHROPIC_BASE_URL=GATEWAY, ANTHROPIC_CUSTOM_HEADERS="X-Token: private")
    other = Provider(protocol="anthropic", base_url="http://127.0.0.1:2")
    assert "x-token" not in locate(target(other)).headers


def test_custom_headers_stay_out_of_the_settings_that_are_printed(switch_on):
    providers = switch_on(ANTHROPIC_API_KEY="key", ANTHROPIC_CUSTOM_HEADERS="X-Token: private")
    assert "private" not in repr(providers)


def test_claude_on_vertex_goes_from_the_settings_file_to_a_reply(lab, caller, switch_on, tmp_path):
    url = lab.provider("anthropic", rules=Rules(key="k")).base_url
    (tmp_path / "turnwatch.toml").write_text(
        '[providers.vertex]\nprotocol = "anthropic"\nproject = "mine"\nregion = "us-east5"\n'
        f'api_key_env = "LAB_KEY"\nbase_url = "{url}"'
    )
    to = target(switch_on(LAB_KEY="k")["vertex"], "claude-haiku-4-5@20251001")
    assert caller.send(to, "Go").ending == "stop"
    assert "/locations/us-east5/publishers/anthropic/" in lab.requests[0].path
