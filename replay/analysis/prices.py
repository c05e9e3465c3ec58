"""What tokens cost: by the config's prices, else by the genai-prices table, which is read offline."""

from fnmatch import fnmatchcase
from functools import cache
from operator import mul
from typing import NamedTuple

from folding.apis.view import object_of, text_of
from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject
from replay.analysis.model import Call, Tokens
from replay.analysis.price_table import PriceTable, Schedule, tiers_at

_MILLION = 1e6
_USAGE_KEYS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens", "totalTokens")


class Rates(NamedTuple):
    """US dollars for one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    hour_cache_write: float

    def of_prompt(self, tokens: Tokens) -> float:
        read, write = tokens.cache_read or 0, tokens.cache_write or 0
        return (tokens.input or 0) * self.input + read * self.cache_read + write * self.cache_write


def tokens_in(usage: Json) -> Tokens:
    if type(usage) is not dict:
        return Tokens()
    counts = [count if type(count) is int and count >= 0 else None for count in map(usage.get, _USAGE_KEYS)]
    missed, read, write, output, reasoning, total = counts
    prompt = None if missed is None else missed + (read or 0) + (write or 0)
    if prompt and not missed and total and output is not None and 0 < total - output < prompt:
        prompt = total - output  # the provider's cache counts overlap
    if total is None and prompt is not None and output is not None:
        total = prompt + output
    rate = min(1.0, read / prompt) if read is not None and prompt else None
    return Tokens(missed, read, write, output, reasoning, total, prompt, rate)


class Prices:
    """`configured` maps a model's name, or a glob, to US dollars per million tokens."""

    def __init__(self, configured: Json = None, *, table: bool = True) -> None:
        self._table = PriceTable() if table else None
        if configured is not None and type(configured) is not dict:
            raise LlmfoldError('"prices" in the config must be an object, with one entry for each model.')
        self._configured = {name.lower(): _configured(name, price) for name, price in (configured or {}).items()}
        self._models: dict[tuple[str, ...], Rates | Schedule] = {}

    def rates(self, request: JsonObject, response: JsonObject, tokens: Tokens, at: float) -> Rates | None:
        upstream = text_of(object_of(request.get("wire")).get("upstream"))
        key = text_of(response.get("model")), text_of(request.get("model")), text_of(request.get("provider")), upstream
        if key not in self._models:
            self._models[key] = self._look_up([name.lower() for name in key[:2] if name], *key[2:])
        found = self._models[key]
        if isinstance(found, Rates):
            return found
        for start, base, *others in reversed(tiers_at(found, at) if found else ()):
            if (tokens.prompt or 0) > start:
                return None if base is None else _per_million(base, *others)
        return None

    def _look_up(self, names: list[str], provider: str, upstream: str) -> Rates | Schedule:
        for pattern in sorted(self._configured, key=lambda pattern: (pattern not in names, -len(pattern))):
            if any(name == pattern or fnmatchcase(name, pattern) for name in names):
                return self._configured[pattern]
        return self._table.schedule(names, provider, upstream) if names and self._table else []


@cache
def _per_million(
    input: float, output: float | None, read: float | None, write: float | None, hour: float | None
) -> Rates:
    write = input if write is None else write
    prices = (input, output or 0, input if read is None else read, write, write if hour is None else hour)
    return Rates(*(price / _MILLION for price in prices))


def _configured(model: str, price: Json) -> Rates:
    values = [object_of(price).get(key) for key in ("input", "output", "cacheRead", "cacheWrite")]
    given: list[Json] = values[:2] + [value for value in values[2:] if value is not None]
    if not all(type(value) in (int, float) and value >= 0 for value in given):
        raise LlmfoldError(
            f'The price of "{model}" in the config needs "input" and "output" (and may have "cacheRead" and '
            '"cacheWrite"), each a number of US dollars per million tokens.'
        )
    return _per_million(price["input"], values[1], values[2], values[3], None)


def implied_rates(calls: list[Call]) -> Rates | None:
    """The rates behind a provider's own figures for one model, if the calls pin them down and all agree with them."""
    bills = [
        ([tokens.input, tokens.output or 0, tokens.cache_read or 0, tokens.cache_write or 0], call.cost)
        for call in calls
        if (tokens := call.tokens).input is not None and call.cost is not None
    ]
    used = [kind for kind in range(4) if any(counts[kind] for counts, _ in bills)]
    if used[:3] != [0, 1, 2] or len(bills) <= len(used):
        return None
    # Least squares: Gauss-Jordan elimination on the normal equations.
    columns = [[float(counts[kind]) for counts, _ in bills] for kind in used]
    sides = [*columns, [cost for _, cost in bills]]
    rows = [[sum(map(mul, column, side)) for side in sides] for column in columns]
    for at, column in enumerate(columns):
        if rows[at][at] < 1e-9 * sum(map(mul, column, column)):
            return None
        pivot = [value / rows[at][at] for value in rows[at]]
        rows = [
            pivot if row is rows[at] else [a - row[at] * b for a, b in zip(row, pivot, strict=True)] for row in rows
        ]
    rates = [row[-1] for row in rows]
    if min(rates) < 0 or any(abs(sum(map(mul, counts, rates)) - cost) > cost / 1000 for counts, cost in bills):
        return None
    write = rates[3] if len(rates) > 3 else rates[0]
    return Rates(rates[0], rates[1], rates[2], write, write)


def cost_of(response: JsonObject, tokens: Tokens, rates: Rates | None) -> float | None:
    """The provider's own figure, else tokens by rates. Unknown stays unknown."""
    if type(response.get("cost")) in (int, float):
        return float(response["cost"])
    if rates is None or tokens.input is None:
        return None
    cost = rates.of_prompt(tokens) + (tokens.output or 0) * rates.output
    if "rawUsage" in response:
        for_an_hour = object_of(object_of(response["rawUsage"]).get("cache_creation")).get("ephemeral_1h_input_tokens")
        cost += (for_an_hour if type(for_an_hour) is int else 0) * (rates.hour_cache_write - rates.cache_write)
    return cost
