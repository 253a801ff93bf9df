"""What requests cost, when their program was killed before it could say."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import asdict, astuple
lazy import genai_prices

from outlive.store.records.coding import Usage


class Tokens(Struct, frozen=True):
    """Counted as genai-prices takes them: `input_tokens` includes both counts of the cache."""

    input_tokens: int = 0
    cache_write_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


def estimate(by_model: dict[str, Tokens]) -> Usage:
    """At list prices. A model that has none counts in tokens alone."""
    total = Usage()
    for model, tokens in by_model.items():
        cost = 0.0
        with suppress(LookupError, ValueError):
            price = genai_prices.calc_price(genai_prices.Usage(**asdict(tokens)), model)
            cost = float(price.total_price)
        total += Usage(tokens.total, cost)
    return total
