"""What a model server's calls cost. A price that is not known is None, and never zero."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct

_Dollars = Annotated[float, Meta(ge=0, le=1e9)]
_MILLION = 1_000_000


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


def listed_cost(uses: Sequence[TokenUse], model: str, upstream: str, at_ms: int) -> float | None:
    """At the list price of that day, from the table that comes with genai-prices."""
    import genai_prices

    total = 0.0
    for use in uses:
        usage = genai_prices.Usage(input_tokens=use.prompt, output_tokens=use.output)
        when = datetime.fromtimestamp(at_ms / 1000, UTC)
        try:
            found = genai_prices.calc_price(
                usage, model, provider_api_url=upstream, genai_request_timestamp=when
            )
        except LookupError:
            return None
        total += float(found.total_price)
    return total
