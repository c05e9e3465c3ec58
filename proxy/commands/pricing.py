"""The prices that commands reckon with."""

from proxy.settings import ConfigFile
from replay.analysis import Prices


def configured_prices() -> Prices:
    return Prices(ConfigFile.find().get("prices"))
