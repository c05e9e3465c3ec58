"""The genai-prices table, read offline. Loading it outlasts most analyses, so what it said is kept in a cache file."""

import hashlib
import os
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from folding import layout
from folding.apis.view import object_of
from folding.jsonvalue import JsonObject, dumps, loads
from replay.analysis.memory import collector_paused

Schedule = list[JsonObject]
"""A model's prices over time. Each has `tiers`, and may hold only `since` a time or `daily` between two."""

_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_DAY = 86_400
_REMEMBERED = 500


class PriceTable:
    def schedule(self, names: list[str], provider: str, upstream: str) -> Schedule:
        """Empty if the table does not know the model."""
        upstream = re.sub(r":\d+(?=/|$)", "", upstream)
        key = hashlib.sha256(dumps([self._edition, names, provider, upstream])).hexdigest()[:24]
        if key not in self._known:
            self._known[key] = _schedule(_model(names, provider, upstream))
            with suppress(OSError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                layout.replace_file(self._file, dumps(dict(list(self._known.items())[-_REMEMBERED:])))
        return list(self._known[key])

    @cached_property
    def _file(self) -> Path:
        import platformdirs

        return platformdirs.user_cache_path("llmfold", appauthor=False) / "prices.json"

    @cached_property
    def _edition(self) -> list[int]:
        """Changes when the table, or this way of reading it, is upgraded."""
        table = str(getattr(find_spec("genai_prices"), "origin", __file__))
        return [number for stat in map(os.stat, (table, __file__)) for number in (stat.st_size, stat.st_mtime_ns)]

    @cached_property
    def _known(self) -> JsonObject:
        with suppress(OSError, ValueError):
            return object_of(loads(self._file.read_bytes()))
        return {}


def tiers_at(schedule: Schedule, at: float) -> list[list[Any]]:
    """The last price that holds, else the first. A tier is the prompt size that it starts above, and five prices."""
    for price in reversed(schedule):
        start, stop = price.get("daily", (0, _DAY))
        if at >= price.get("since", at) and (at - start) % _DAY < ((stop - start) % _DAY or _DAY):
            return list(price["tiers"])
    return list(schedule[0]["tiers"])


def _model(names: list[str], provider: str, upstream: str) -> Any:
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


def _schedule(model: Any) -> Schedule:
    if model is None:
        return []
    if type(model.prices) is not list:
        return [{"tiers": _tiers(model.prices)}]
    return [{"tiers": _tiers(price.prices), **_when(price.constraint)} for price in model.prices]


def _when(constraint: Any) -> JsonObject:
    def seconds(day: date, clock: time) -> float:
        return datetime.combine(day, clock, clock.tzinfo or UTC).timestamp()

    if hasattr(constraint, "start_date"):
        return {"since": seconds(constraint.start_date, time())}
    if hasattr(constraint, "start_time"):
        return {"daily": [seconds(date(1970, 1, 1), clock) for clock in (constraint.start_time, constraint.end_time)]}
    return {}


def _tiers(price: Any) -> list[list[Any]]:
    amounts = [vars(price).get(key) for key in _KEYS]
    starts = sorted({-1, *(tier.start for amount in amounts for tier in getattr(amount, "tiers", ()))})
    return [[start, *(_above(amount, start) for amount in amounts)] for start in starts]


def _above(amount: Any, start: int) -> float | None:
    if hasattr(amount, "tiers"):
        amount = [amount.base, *(tier.price for tier in amount.tiers if tier.start <= start)][-1]
    return None if amount is None else float(amount)
