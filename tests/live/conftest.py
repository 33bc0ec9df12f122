"""The real model server that `make test-live URL=...` names."""

import os

import pytest
import requests

from sessions_app.config.schema import Provider

KEY_VARIABLE = "TURNWATCH_TEST_KEY"
TOKEN_LIMITS = {
    "anthropic": "max_tokens",
    "openai-chat": "max_tokens",
    "openai-responses": "max_output_tokens",
}


@pytest.fixture
def live_url():
    return os.environ.get("TURNWATCH_TEST_URL", "").rstrip("/") or pytest.skip("no URL was given")


@pytest.fixture
def live_model(live_url):
    if named := os.environ.get("TURNWATCH_TEST_MODEL"):
        return named
    key = os.environ.get(KEY_VARIABLE)
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    response = requests.get(f"{live_url}/models", headers=headers, timeout=30)
    response.raise_for_status()
    return response.json()["data"][0]["id"]


@pytest.fixture(params=TOKEN_LIMITS)
def live_provider(request, live_url):
    """Makes a provider whose replies have at most so many tokens."""
    protocol = request.param
    return lambda tokens: Provider(
        protocol=protocol,
        base_url=live_url.removesuffix("/v1") if protocol == "anthropic" else live_url,
        api_key_env=KEY_VARIABLE if os.environ.get(KEY_VARIABLE) else None,
        body={TOKEN_LIMITS[protocol]: tokens, "temperature": 0},
    )
