"""From the usage on the wire to a cost that is right, or says that it is not."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from genai_prices import UpdatePrices
from genai_prices.data_snapshot import set_custom_snapshot
from msgspec.structs import replace

from sessions_app import catalog, price_list
from sessions_app.config.schema import Price, Prices, Provider
from sessions_app.values import Usage
from tests.providers.streams import block, candidate, chunk, frames, message_end, message_start
from tests.providers.support import read
from tests.support.waiting import wait_until
from workers.pricing import cost_of_reply

LOCAL = "http://127.0.0.1:8080/v1"
MILLION = 1_000_000
# A price list of our own, so that no test depends on what a vendor charges today.
STANDARD = {"input_mtok": 2, "output_mtok": 10, "cache_write_mtok": 3, "cache_read_mtok": 1}
MODELS = [
    {"id": "plain", "match": {"equals": "plain"}, "prices": STANDARD, "context_window": 5000},
    {
        "id": "tiered",
        "match": {"equals": "tiered"},
        "prices": STANDARD
        | {"cache_write_1h_mtok": 4, "web_searches_kcount": 1000}
        | {"input_mtok": {"base": 2, "tiers": [{"start": 2 * MILLION, "price": 5}]}},
        "price_variants": [
            {"when": {"speed": "fast"}, "prices": {"output_mtok": 60}},
            {"when": {"service_tier": "priority"}, "prices": {"output_mtok": 20}},
            {"when": {"service_tier": "flex"}, "prices": {"output_mtok": 5}},
        ],
    },
]
FEED = [
    {"id": name, "name": name, "api_pattern": rf"https://api\.{name}\.com", "models": MODELS}
    for name in ("anthropic", "openai", "google", "aws")
]


class Feed(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(FEED).encode())


@pytest.fixture(scope="module")
def feed():
    with HTTPServer(("127.0.0.1", 0), Feed) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def snapshot(feed):
    return UpdatePrices(url=feed).fetch()


@pytest.fixture
def cost(snapshot, configure):
    """Gives the dollars, and whether they are only a lower bound."""

    def of(protocol, events, model="tiered", **settings):
        configure(providers={"p": Provider(protocol=protocol, **settings)})
        reply = read(protocol, *frames(protocol, events))
        dollars = cost_of_reply(f"p/{model}", reply)
        return dollars if dollars is None else (round(dollars, 6), reply.usage_is_partial)

    set_custom_snapshot(snapshot)
    yield of
    set_custom_snapshot(None)


WORDS = block("start", 0, content_block={"type": "text", "text": "Hi"})


def claude(**usage):
    return "anthropic", [message_start(**usage), WORDS, *message_end(output_tokens=MILLION)]


def chat(tier=None, **usage):
    counted = {"usage": {"completion_tokens": MILLION, **usage}, "service_tier": tier}
    return "openai-chat", [chunk("stop", content="Hi"), counted]


def responses(tier=None, output=(), **usage):
    response = {"usage": {"output_tokens": MILLION, **usage}, "service_tier": tier}
    done = {"type": "response.completed", "response": response | {"output": list(output)}}
    return "openai-responses", [done]


def gemini(grounding=None, **usage):
    said = candidate({"text": "Hi"}, finishReason="STOP", groundingMetadata=grounding)
    return "gemini", [said | {"usageMetadata": {"candidatesTokenCount": MILLION, **usage}}]


def bedrock(tier=None, **usage):
    metadata = {"usage": {"outputTokens": MILLION, **usage}, "serviceTier": {"type": tier}}
    return "bedrock", [("messageStop", {"stopReason": "end_turn"}), ("metadata", metadata)]


AN_HOUR = {
    "cache_creation_input_tokens": MILLION,
    "cache_creation": {"ephemeral_1h_input_tokens": MILLION},
}
HALF_A_DAY = {"cache_write_tokens": MILLION, "cache_write_tokens_details": {"ttl_12h_tokens": 9}}
# The stream; its cost where the list has the tier; its cost where the list has only standard rates.
TIERS = {
    "standard": (claude(service_tier="standard", inference_geo="global"), (10, False), (10, False)),
    "an hour's cache": (claude(**AN_HOUR), (14, False), (13, True)),
    "an hour's cache on Bedrock": (
        bedrock(
            cacheWriteInputTokens=MILLION, cacheDetails=[{"ttl": "1h", "inputTokens": MILLION}]
        ),
        (14, False),
        (13, True),
    ),
    "half a day's cache": (
        responses(input_tokens=MILLION, input_tokens_details=HALF_A_DAY),
        (13, True),
        (13, True),
    ),
    "fast": (claude(speed="fast"), (60, False), (10, True)),
    "one country": (claude(inference_geo="us"), (10, True), (10, True)),
    "long context": (claude(input_tokens=3 * MILLION), (25, False), (16, False)),
    "searches": (claude(server_tool_use={"web_search_requests": 3}), (13, False), (10, True)),
    "OpenAI's search": (responses(output=[{"type": "web_search_call"}]), (11, False), (10, True)),
    "an image": (responses(output=[{"type": "image_generation_call"}]), (10, True), (10, True)),
    "grounding": (gemini({"webSearchQueries": ["a"]}), (10, True), (10, True)),
    "priority on Chat": (chat("priority"), (20, False), (10, True)),
    "priority on Bedrock": (bedrock("priority"), (20, False), (10, True)),
    "priority on Vertex": (gemini(trafficType="ON_DEMAND_PRIORITY"), (20, False), (10, True)),
    "flex": (responses("flex"), (5, False), None),
    "flex on Gemini": (gemini(serviceTier="flex"), (5, False), None),
    "paid in advance": (gemini(trafficType="PROVISIONED_THROUGHPUT"), None, None),
}


@pytest.mark.parametrize(("stream", "listed", "unlisted"), TIERS.values(), ids=TIERS)
def test_each_tier_has_its_own_price_or_the_cost_is_not_exact(cost, stream, listed, unlisted):
    assert cost(*stream) == listed
    assert cost(*stream, model="plain") == unlisted


def test_a_price_in_the_settings_wins_but_knows_no_surcharge(cost):
    prices = {"tiered": Price(input=1, output=7)}
    assert cost(*chat("flex"), prices=prices) == (7, False)
    assert cost(*chat("priority"), prices=prices) == (7, True)
    assert cost(*claude(**AN_HOUR), prices=prices) == (8, True)


def test_claude_outside_vertexs_global_endpoint_costs_at_least_the_listed_price(cost):
    assert cost(*claude(), project="mine", region="global") == (10, False)
    assert cost(*claude(), project="mine", region="europe-west1") == (10, True)


OWN_KEY = {"cost": 0.1, "is_byok": True}


@pytest.mark.parametrize("stream", [claude, chat, responses])
@pytest.mark.parametrize(
    ("stated", "dollars"),
    [
        ({"cost": 0.5}, (0.5, False)),
        ({"cost": 0}, (0, False)),
        ({"cost": {"total_cost": 0.5}}, (0.5, False)),
        ({"cost_in_usd_ticks": 5 * 10**9}, (0.5, False)),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, (0.5, False)),
        (OWN_KEY | {"cost_details": {"upstream_inference_cost": 2}}, (2.1, False)),
        (OWN_KEY, (0.1, True)),
        *[({"cost": junk}, (10, False)) for junk in (-1, 1e30, True, "free")],
    ],
)
def test_a_stated_cost_is_the_cost(cost, stream, stated, dollars):
    assert cost(*stream(**stated)) == dollars


EARLY_USAGE = {
    "a reset": ("anthropic", [message_start(input_tokens=MILLION, output_tokens=1), WORDS]),
    "no last count": (
        "anthropic",
        [message_start(input_tokens=MILLION, output_tokens=1), WORDS, *message_end()],
    ),
    "gemini": ("gemini", [candidate() | {"usageMetadata": {"promptTokenCount": MILLION}}]),
    "no output counted": (
        "openai-chat",
        [chunk("stop", content="Hi") | {"usage": {"prompt_tokens": MILLION}}],
    ),
}


@pytest.mark.parametrize("stream", EARLY_USAGE.values(), ids=EARLY_USAGE)
def test_usage_from_before_the_end_gives_a_lower_bound(cost, stream):
    assert cost(*stream) == (pytest.approx(2, abs=0.001), True)


def test_a_server_that_no_list_knows_borrows_no_figures(cost):
    assert cost(*chat(), "plain", base_url=LOCAL) is None
    assert (catalog.context_window("p/plain"), catalog.has_price("p/plain")) == (None, False)
    for known in ({"base_url": LOCAL, "priced_as": "openai"}, {"base_url": "https://api.aws.com"}):
        assert cost(*chat(), "plain", **known) == (10, False)
        assert catalog.context_window("p/plain") == 5000


def test_an_address_from_the_environment_borrows_no_figures(cost, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", LOCAL)
    assert cost(*chat()) is None


def test_prices_are_fetched_only_when_the_settings_ask(feed, configure, settings):
    configure(providers={"p": Provider(protocol="anthropic")})
    settings.TURNWATCH = replace(settings.TURNWATCH, prices=Prices(url=feed))
    assert not catalog.has_price("p/plain")
    assert price_list.updater(Prices(url=feed)) is None

    asked = Prices(refresh=True, url=feed)
    settings.TURNWATCH = replace(settings.TURNWATCH, prices=asked)
    try:
        wait_until(lambda: catalog.has_price("p/plain"), "the new price list")
        assert catalog.cost_of("p/plain", Usage(output=MILLION)) == 10
    finally:
        price_list.updater(asked).stop()
        price_list.updater.cache_clear()
        set_custom_snapshot(None)
