"""What a reply cost: the exact figure, a lower bound that says so, or nothing."""

import asyncio
import os
from collections.abc import Mapping
from typing import NamedTuple

from sessions_app import catalog
from sessions_app.config.vendors import vertex_location
from sessions_app.price_list import Listing
from workers.providers.reply import Charge, Extras, Reply

# These cost no less than the standard tier, whose price is therefore a lower bound.
DEARER_TIERS = {"priority", "fast", "ultrafast", "optimized", "us", "eu", "regional"}
# The price list's name for the rate of each unit that we count.
_RATES = {
    "cache_write_1h_tokens": "cache_write_1h_mtok",
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
}
_priced_before: set[str] = set()


class _Cost(NamedTuple):
    usd: float
    is_exact: bool


async def cost_without_stalling(model: str, reply: Reply) -> float | None:
    """A model's first price may load the list, which takes a thread. Later ones take less."""
    if model in _priced_before:
        return cost_of_reply(model, reply)
    cost = await asyncio.to_thread(cost_of_reply, model, reply)
    if reply.charges:
        _priced_before.add(model)
    return cost


def cost_of_reply(model: str, reply: Reply) -> float | None:
    """US dollars, or None where the usage or a price is unknown. `model` is "provider/name".

    Sets `reply.usage_is_partial` where something that was billed has no price.
    """
    if reply.stated_usd is not None:
        return reply.stated_usd
    provider, tiers = model.partition("/")[0], reply.tiers | _regional_tier(model)
    costs = [
        _cost(f"{provider}/{charge.model}" if charge.model else model, charge, tiers)
        for charge in reply.charges
    ]
    known = [cost for cost in costs if cost is not None]
    if not known:
        return None
    if len(known) < len(costs) or not all(cost.is_exact for cost in known):
        reply.usage_is_partial = True
    return sum(cost.usd for cost in known)


def _cost(model: str, charge: Charge, tiers: Mapping[str, str]) -> _Cost | None:
    if catalog.configured_price(model) is None:
        listing = catalog.listing(model)
        return _listed_cost(listing, charge, tiers) if listing else None
    # Whoever sets a price knows the terms of the account, but has no way to state a surcharge.
    usd = catalog.cost_of(model, charge.usage)
    is_plain = charge.extras == Extras() and DEARER_TIERS.isdisjoint(tiers.values())
    return None if usd is None else _Cost(usd, is_plain)


def _listed_cost(listing: Listing, charge: Charge, tiers: Mapping[str, str]) -> _Cost | None:
    usage, extras = charge.usage, charge.extras
    counts = {
        "cache_write_1h_tokens": min(extras.cache_write_1h, usage.cache_write),
        "web_searches": extras.web_searches,
        "storage_searches": extras.file_searches,
    }
    units = {unit: number for unit, number in counts.items() if number}
    priced = listing.price(usage, units, tiers)
    if priced is None:
        return None
    is_exact = not extras.unlisted and all(
        getattr(priced.model_price, _RATES[unit]) is not None for unit in units
    )
    for name, tier in tiers.items():
        # The list answers with the standard rates for a tier that it does not know.
        without = listing.price(usage, units, {key: tiers[key] for key in tiers if key != name})
        if without and without.model_price == priced.model_price:
            if tier not in DEARER_TIERS:
                return None
            is_exact = False
    return _Cost(float(priced.total_price), is_exact)


def _regional_tier(model: str) -> dict[str, str]:
    """Vertex charges more for Claude outside its global endpoint, and its usage does not say so."""
    provider = catalog.find_provider(model)
    if provider is None or catalog.configured_price(model):
        return {}
    is_claude_on_vertex = provider.protocol == "anthropic" and provider.project
    is_regional = (provider.region or vertex_location(os.environ)) != "global"
    return {"endpoint": "regional"} if is_claude_on_vertex and is_regional else {}
