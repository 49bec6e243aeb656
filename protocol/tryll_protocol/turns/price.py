"""What a model server's calls cost. A price that is not known is None, and never zero."""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

_Dollars = Annotated[float, Meta(ge=0, le=1e9)]
_MILLION = 1_000_000
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
_PRICE_PERIOD_MS = 30 * 60 * 1000
"""Prices change with the date, and some with the time of day, but only on the half hour."""
_LATEST_S = 2**32
_CACHED = 256
_CLOSED_MODEL = re.compile(
    r"(.*/)?(gpt-(?!oss)|chatgpt-|o\d|claude-|gemini-|grok-|text-embedding-(3|ada))", re.IGNORECASE
)
"""Nobody runs these at home, so whatever answers as one has paid its maker."""


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens: one entry of `[prices]`."""

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None
    """For input that was read from the server's cache. None: as `input`."""
    cache_write: _Dollars | None = None


class TokenUse(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What one call is charged for."""

    prompt: int
    """With those that were read from the cache, or written to it."""
    output: int
    cached: int = 0
    cache_write: int = 0


def price_for(model: str, prices: Mapping[str, Price]) -> Price | None:
    """The user's price. A name may hold `*`, and the longest one that matches wins."""
    name = model.casefold()
    matching = [key for key in prices if fnmatchcase(name, key.casefold().replace("[", "[[]"))]
    exact = [key for key in matching if key.casefold() == name]
    return prices[max(exact or matching, key=len)] if matching else None


def cost_at(price: Price, use: TokenUse) -> float:
    fresh = max(use.prompt - use.cached - use.cache_write, 0)
    cached = price.input if price.cached is None else price.cached
    cache_write = price.input if price.cache_write is None else price.cache_write
    reading = fresh * price.input + use.cached * cached + use.cache_write * cache_write
    return (reading + use.output * price.output) / _MILLION


def listed_cost(
    uses: Sequence[TokenUse], model: str, upstream: str, at_ms: int, *, is_self_hosted: bool
) -> float | None:
    """The cost at the list price of that time, from the table that comes with genai-prices."""
    listing = _listing(model, upstream, is_self_hosted)
    if listing is None:
        return None
    total = 0.0
    for use in uses:
        price = listing.price(at_ms // _PRICE_PERIOD_MS, bisect_left(listing.tiers, use.prompt))
        if price is None:
            return None
        total += cost_at(price, use)
    return total


class _ListPrices:
    """One model's list prices. The library's own sum is too slow to do for every turn."""

    def __init__(self, model: "ModelInfo") -> None:
        self._model = model
        self.price = lru_cache(_CACHED)(self._price)
        listed = model.prices
        tables = [version.prices for version in listed] if isinstance(listed, list) else [listed]
        rates = [getattr(table, key, None) for table in tables for key in _RATES]
        self.tiers: list[int] = sorted(
            {tier.start for rate in rates for tier in getattr(rate, "tiers", ())}
        )
        """A prompt longer than one of these is charged at other rates."""

    def _price(self, period: int, tier: int) -> Price | None:
        when = datetime.fromtimestamp(min(period * _PRICE_PERIOD_MS / 1000, _LATEST_S), UTC)
        table = self._model.get_prices(when)
        prompt = self.tiers[tier - 1] + 1 if tier else 0
        reading, writing, cached, cache_write = (
            _rate(getattr(table, key), prompt) for key in _RATES
        )
        if reading is None or table.requests_kcount is not None:
            return None  # it is not charged by the token alone
        return Price(reading, writing or 0, cached, cache_write)


@lru_cache(_CACHED)
def _listing(model: str, upstream: str, is_self_hosted: bool) -> _ListPrices | None:
    """A service's own price; or its maker's, for a closed model that a gateway passed on."""
    services: list[str | None] = [upstream] if upstream.startswith("https://") else []
    if _CLOSED_MODEL.match(model) and not is_self_hosted:
        services.append(None)
    for service in services:
        import genai_prices  # it takes half a second, which a local model should not pay

        name = model if service else model.rpartition("/")[2]
        with suppress(LookupError):
            found = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=service)
            return _ListPrices(found.model)
    return None


def _rate(listed: "Decimal | TieredPrices | None", prompt: int) -> float | None:
    if listed is None:
        return None
    if isinstance(listed, Decimal):
        return float(listed)
    reached = [tier.price for tier in listed.tiers if prompt > tier.start]
    return float(reached[-1] if reached else listed.base)
