"""Which models can be asked, and what is known of their price and window."""

from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING

from django.conf import settings

from sessions_app.config.schema import Price, Provider
from sessions_app.refusals import Invalid
from sessions_app.text import clip
from sessions_app.values import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# The simulated provider behind the demo. A worker serves it on loopback when it is first asked.
DEMO_PROVIDER = "demo"
DEMO_MODEL = f"{DEMO_PROVIDER}/simulated"
_DEMO = Provider(
    protocol="openai-chat", prices={"simulated": Price(input=3, output=15, cache_read=0.3)}
)

_VENDORS = {"anthropic": "anthropic", "bedrock": "aws", "gemini": "google"}


def offered_models() -> list[str]:
    providers = settings.TURNWATCH.providers
    return [f"{name}/{model}" for name, provider in providers.items() for model in provider.models]


def find_provider(model: str) -> Provider | None:
    name = model.partition("/")[0]
    provider: Provider | None = settings.TURNWATCH.providers.get(name)
    return provider or (_DEMO if model == DEMO_MODEL else None)


def require_provider(model: str, variant: str = "") -> Provider:
    name, _, bare = model.partition("/")
    if not bare.strip() or len(model) > 300 or not model.isprintable():
        raise Invalid(f'A model is written "provider/name", not {clip(model, 80)!r}.')
    provider = find_provider(model)
    if provider is None:
        raise Invalid(_unknown("provider", name, list(settings.TURNWATCH.providers)))
    if variant and variant not in provider.variants:
        raise Invalid(_unknown("variant", variant, list(provider.variants)))
    return provider


def cost_of(model: str, usage: Usage) -> float | None:
    """US dollars, or None where the price is unknown."""
    provider = find_provider(model)
    if provider is None:
        return None
    bare = model.partition("/")[2]
    if price := provider.prices.get(bare):
        cache_read = price.input if price.cache_read is None else price.cache_read
        cache_write = price.input if price.cache_write is None else price.cache_write
        cached = usage.cache_read * cache_read + usage.cache_write * cache_write
        return (usage.input * price.input + cached + usage.output * price.output) / 1e6
    listed = _listed_price(provider.protocol, provider.base_url, bare, usage)
    return float(listed.total_price) if listed else None


def has_price(model: str) -> bool:
    return cost_of(model, Usage()) is not None


def context_window(model: str) -> int | None:
    provider = find_provider(model)
    if provider is None or provider.context_window:
        return provider.context_window if provider else None
    listed = _listed_price(provider.protocol, provider.base_url, model.partition("/")[2], Usage())
    return listed.model.context_window if listed else None


@lru_cache(maxsize=256)
def _listed_price(
    protocol: str, base_url: str, model: str, usage: Usage
) -> "PriceCalculation | None":
    import genai_prices  # Its tables are large, and most processes never need them.

    tokens = genai_prices.Usage(
        input_tokens=usage.input + usage.cache_read + usage.cache_write,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    if base_url:
        try:
            return genai_prices.calc_price(tokens, model, provider_api_url=base_url)
        except LookupError:
            pass  # An address that nobody lists is taken for a gateway to the protocol's vendor.
    try:
        return genai_prices.calc_price(tokens, model, provider_id=_VENDORS.get(protocol, "openai"))
    except LookupError:
        return None


def _unknown(kind: str, name: str, known: list[str]) -> str:
    sentence = f"There is no {kind} named {clip(name, 80)!r}."
    if nearest := get_close_matches(name, known, n=1):
        return f"{sentence} Did you mean {nearest[0]!r}?"
    return f"{sentence} Configured: {', '.join(known) or 'none'}."
