"""The vendors' published prices and context windows, as genai-prices lists them."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from django.conf import settings

from sessions_app.config.schema import Prices
from sessions_app.values import Usage

# Its tables are large, and most processes never need them, so it is imported where it is used.
if TYPE_CHECKING:
    from genai_prices import UpdatePrices
    from genai_prices.types import PriceCalculation

logger = logging.getLogger(__name__)


class Listing(NamedTuple):
    """Where a model is looked up: under a vendor's name if there is one, else by its address."""

    model: str
    vendor: str = ""
    address: str = ""

    def price(
        self,
        usage: Usage,
        units: Mapping[str, int] | None = None,
        tiers: Mapping[str, str] | None = None,
    ) -> "PriceCalculation | None":
        """`units` and `tiers` are in the list's own words, such as "web_searches" and "speed"."""
        import genai_prices

        updater(settings.TURNWATCH.prices)
        counted = genai_prices.Usage(
            input_tokens=usage.input + usage.cache_read + usage.cache_write,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
            **(units or {}),
        )
        try:
            if self.vendor:
                return genai_prices.calc_price(
                    counted, self.model, provider_id=self.vendor, price_context=tiers
                )
            return genai_prices.calc_price(
                counted, self.model, provider_api_url=self.address, price_context=tiers
            )
        except LookupError:
            return None
        except ValueError as error:
            logger.warning("The listed price of %s cannot be used: %s", self.model, error)
            return None


@cache
def updater(prices: Prices) -> "UpdatePrices | None":
    """Starts this process's hourly fetch, once, if the settings ask for it."""
    if not prices.refresh:
        return None
    from genai_prices import UpdatePrices

    fetching = UpdatePrices(url=prices.url) if prices.url else UpdatePrices()
    fetching.start()
    return fetching
