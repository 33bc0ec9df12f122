"""What a usage report says about money, apart from its token counts."""

from typing import Any

from workers.providers.wire_json import Json, dig

MAX_STATED_USD = 1_000_000
XAI_TICKS_PER_USD = 10**10
_STANDARD = {
    "",
    "auto",
    "default",
    "global",
    "not_available",
    "on_demand",
    "standard",
    "traffic_type_unspecified",
    "unspecified",
}


def special_tiers(**reported: Any) -> dict[str, str]:
    """Those that are not the standard one, by the price list's names for them."""
    named = {name: str(tier or "").lower() for name, tier in reported.items()}
    return {
        name: tier.removeprefix("on_demand_")
        for name, tier in named.items()
        if tier not in _STANDARD
    }


def stated_usd(counters: Json) -> float | None:
    """As OpenRouter, Perplexity or xAI writes it."""
    candidates = (
        _dollars(counters.get("cost")),
        _dollars(dig(counters, "cost", "total_cost")),
        _dollars(counters.get("cost_in_usd_ticks"), XAI_TICKS_PER_USD),
    )
    stated = next((each for each in candidates if each is not None), None)
    return None if stated is None else stated + (_billed_upstream(counters) or 0)


def hides_a_bill(counters: Json) -> bool:
    return _billed_upstream(counters) is None


def _billed_upstream(counters: Json) -> float | None:
    """With the user's own key at the vendor, a gateway's cost is only its fee."""
    if not counters.get("is_byok"):
        return 0
    return _dollars(dig(counters, "cost_details", "upstream_inference_cost"))


def _dollars(amount: Any, per_dollar: int = 1) -> float | None:
    sound = type(amount) in (int, float) and 0 <= amount <= MAX_STATED_USD * per_dollar
    return float(amount / per_dollar) if sound else None
