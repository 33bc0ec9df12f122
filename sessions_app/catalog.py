"""Which models can be asked, and what is known of their price and window."""

from datetime import datetime
from difflib import get_close_matches

from django.conf import settings

from sessions_app.config import vendors
from sessions_app.config.schema import Price, Provider
from sessions_app.price_list import Listing
from sessions_app.refusals import Invalid
from sessions_app.setup import reloading
from sessions_app.text import clip
from sessions_app.values import Usage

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
        raise Invalid(unknown("provider", name, list(settings.TURNWATCH.providers)))
    if variant and variant not in provider.variants:
        raise Invalid(unknown("variant", variant, list(provider.variants)))
    return provider


def provider_of_turn(model: str, variant: str, created_at: datetime) -> Provider:
    """A turn goes on with a provider, or a variant, that was removed after it was accepted."""
    provider = find_provider(model)
    if provider is None or variant not in ("", *provider.variants):
        reloading.catch_up()  # The process that accepted it may have been first to see a change.
    try:
        return require_provider(model, variant)
    except Invalid:
        if former := reloading.former_provider(model.partition("/")[0], created_at, variant):
            return former
        raise


def _last_known(model: str) -> Provider | None:
    return find_provider(model) or reloading.former_provider(model.partition("/")[0])


def cost_of(model: str, usage: Usage) -> float | None:
    """US dollars at the standard rates, or None where the price is unknown."""
    if price := configured_price(model):
        cache_read = price.input if price.cache_read is None else price.cache_read
        cache_write = price.input if price.cache_write is None else price.cache_write
        cached = usage.cache_read * cache_read + usage.cache_write * cache_write
        return (usage.input * price.input + cached + usage.output * price.output) / 1e6
    listed = listing(model)
    calculation = listed.price(usage) if listed else None
    return float(calculation.total_price) if calculation else None


def has_price(model: str) -> bool:
    return cost_of(model, Usage()) is not None


def context_window(model: str) -> int | None:
    provider = _last_known(model)
    if provider and provider.context_window:
        return provider.context_window
    listed = listing(model)
    calculation = listed.price(Usage()) if listed else None
    return calculation.model.context_window if calculation else None


def configured_price(model: str) -> Price | None:
    provider = _last_known(model)
    return provider.prices.get(model.partition("/")[2]) if provider else None


def listing(model: str) -> Listing | None:
    """A server is priced by its address, so a local model never gets a hosted one's figures."""
    provider, bare = _last_known(model), model.partition("/")[2].removeprefix("models/")
    if provider is None:
        return None
    if provider.priced_as:
        return Listing(bare, vendor=provider.priced_as)
    if address := vendors.base_url(provider):
        return Listing(bare, address=address)
    return Listing(
        bare, "google" if provider.project else _VENDORS.get(provider.protocol, "openai")
    )


def unknown(kind: str, name: str, known: list[str]) -> str:
    sentence = f"There is no {kind} named {clip(name, 80)!r}."
    if nearest := get_close_matches(name, known, n=1):
        return f"{sentence} Did you mean {nearest[0]!r}?"
    return f"{sentence} Configured: {', '.join(known) or 'none'}."
