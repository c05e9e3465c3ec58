"""What tokens cost: by the config's prices, else by the genai-prices table, which is read offline."""

from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from folding.apis.view import object_of, text_of
from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject
from replay.analysis.memory import collector_paused
from replay.analysis.model import Tokens

_MILLION = 1e6
_USAGE_KEYS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens", "totalTokens")
_TABLE_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


class Rates(NamedTuple):
    """US dollars for one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    hour_cache_write: float

    @classmethod
    def per_million(
        cls, input: float, output: float | None, read: float | None, write: float | None, hour: float | None
    ) -> "Rates":
        write = input if write is None else write
        prices = (input, output or 0, input if read is None else read, write, write if hour is None else hour)
        return cls(*(price / _MILLION for price in prices))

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
        self._uses_table = table  # loading it takes a third of a second
        if configured is not None and type(configured) is not dict:
            raise LlmfoldError('"prices" in the config must be an object, with one entry for each model.')
        self._configured = {name.lower(): _configured(name, price) for name, price in (configured or {}).items()}
        self._models: dict[tuple[str, ...], Any] = {}
        self._prices: dict[tuple[int, int], tuple[Any, list[int]]] = {}
        self._rates: dict[tuple[int, int], Rates | None] = {}

    def rates(self, request: JsonObject, response: JsonObject, tokens: Tokens, at: float) -> Rates | None:
        upstream = text_of(object_of(request.get("wire")).get("upstream"))
        key = (
            text_of(response.get("model")),
            text_of(request.get("model")),
            text_of(request.get("provider")),
            upstream,
        )
        if key not in self._models:
            self._models[key] = self._look_up([name.lower() for name in key[:2] if name], *key[2:])
        model = self._models[key]
        if model is None or type(model) is Rates:
            return model
        minute = id(model), int(at // 60)  # some prices depend on the day, or on the time of day
        if minute not in self._prices:
            price = model.get_prices(datetime.fromtimestamp(max(at, 0), UTC))
            self._prices[minute] = price, [tier.start for tier in getattr(vars(price).get("input_mtok"), "tiers", ())]
        return self._from_table(*self._prices[minute], tokens.prompt or 0)

    def _look_up(self, names: list[str], provider: str, upstream: str) -> Any:
        for pattern in sorted(self._configured, key=lambda pattern: (pattern not in names, -len(pattern))):
            if any(name == pattern or fnmatchcase(name, pattern) for name in names):
                return self._configured[pattern]
        if not names or not self._uses_table:
            return None
        with collector_paused():
            from genai_prices.data_snapshot import get_snapshot

            table, seller = get_snapshot(), None
        for provider_id, url in ((None, upstream), (None, f"https://{provider}"), (provider, None)):
            with suppress(LookupError):
                seller = seller or table.find_provider(None, provider_id, url)
        for name in names:
            # An unknown host is taken for a gateway at the maker's price, unless the name is that of local weights.
            if seller or not (":" in name or name.endswith(".gguf")):
                with suppress(LookupError):
                    return table.find_provider_model(name, seller, None, None)[1]
        return None

    def _from_table(self, price: Any, tiers: list[int], prompt: int) -> Rates | None:
        """The table's own arithmetic takes 0.3 ms a call, so its rates are read once for each tier."""
        tier = bisect_left(tiers, prompt)
        if (id(price), tier) not in self._rates:
            base, *others = (_tiered(vars(price).get(key), prompt) for key in _TABLE_KEYS)
            self._rates[id(price), tier] = None if base is None else Rates.per_million(base, *others)
        return self._rates[id(price), tier]


def _configured(model: str, price: Json) -> Rates:
    values = [object_of(price).get(key) for key in ("input", "output", "cacheRead", "cacheWrite")]
    given: list[Json] = values[:2] + [value for value in values[2:] if value is not None]
    if not all(type(value) in (int, float) and value >= 0 for value in given):
        raise LlmfoldError(
            f'The price of "{model}" in the config needs "input" and "output" (and may have "cacheRead" and '
            '"cacheWrite"), each a number of US dollars per million tokens.'
        )
    return Rates.per_million(price["input"], values[1], values[2], values[3], None)


def _tiered(price: Any, prompt: int) -> float | None:
    if hasattr(price, "tiers"):
        price = [price.base, *(tier.price for tier in price.tiers if prompt > tier.start)][-1]
    return None if price is None else float(price)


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
