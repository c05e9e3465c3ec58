"""Our reading of the genai-prices table agrees with its own, and is remembered."""

import sys
from datetime import UTC, datetime

import pytest

from replay.analysis import Prices, Tokens
from replay.analysis.price_table import _schedule, tiers_at


def test_every_model_has_the_tables_price_at_any_time_and_size():
    """Prices change by date, by time of day and by the prompt's size."""
    from genai_prices.data import providers

    times = [datetime(year, 3, 9, hour, 15, tzinfo=UTC) for year in (2024, 2026, 2028) for hour in (0, 3, 8, 17)]
    for model in (model for provider in providers for model in provider.models):
        schedule = _schedule(model)
        for at in times:
            price = vars(model.get_prices(at)).get("input_mtok")
            tiers = [(-1, getattr(price, "base", price)), *((t.start, t.price) for t in getattr(price, "tiers", ()))]
            ours = {start: base for start, base, *_ in tiers_at(schedule, at.timestamp())}
            assert [ours[start] for start, _ in tiers] == [None if p is None else float(p) for _, p in tiers], model.id


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache folder with XDG_CACHE_HOME")
def test_a_price_is_looked_up_once(tmp_path, monkeypatch):
    """Whatever a local upstream's port. A damaged cache file costs only time."""

    def rates(port):
        request = {"model": "gpt-4o", "wire": {"upstream": f"http://127.0.0.1:{port}/v1"}}
        return Prices().rates(request, {}, Tokens(prompt=9), 1.8e9)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "llmfold").mkdir()
    (tmp_path / "llmfold" / "prices.json").write_text("{")
    first = rates(1)
    monkeypatch.setitem(sys.modules, "genai_prices.data_snapshot", None)
    assert rates(2) == first
    assert first.input > first.cache_read > 0
