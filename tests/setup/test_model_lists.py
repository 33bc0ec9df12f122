import asyncio

import pytest
from msgspec.structs import replace

from sessions_app.setup import keys
from workers.lab import Lab, Rules
from workers.lab.server import LISTED_MODELS
from workers.providers import model_lists


@pytest.fixture(scope="module")
def lab():
    with Lab() as running:
        yield running


def fetch(provider, key):
    sealed = replace(provider, api_key_env="", api_key_sealed=keys.seal(key, provider))
    return asyncio.run(model_lists.fetch("p", sealed))


@pytest.mark.parametrize("protocol", ["anthropic", "gemini", "openai-chat", "openai-responses"])
def test_each_protocol_lists_its_models_for_the_right_key_only(lab, protocol):
    provider = lab.provider(protocol, rules=Rules(key="right-key"))
    assert fetch(provider, "right-key") == list(LISTED_MODELS)
    with pytest.raises(model_lists.NoList, match="did not accept the key"):
        fetch(provider, "wrong-key")


def test_a_wrong_address_and_a_cloud_say_why_there_is_no_list(lab):
    provider = lab.provider("openai-chat")
    with pytest.raises(model_lists.NoList, match="HTTP 404"):
        fetch(replace(provider, base_url=f"{provider.base_url}/more"), "any-key")
    with pytest.raises(model_lists.NoList, match="end in /v1"):
        fetch(replace(provider, base_url=provider.base_url.removesuffix("/v1")), "any-key")
    with pytest.raises(model_lists.NoList, match="This cloud"):
        fetch(lab.provider("bedrock"), "any-key")
