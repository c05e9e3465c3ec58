"""What a recording means: threads, turns, changes, sources, cost and findings. Nothing here is ever stored.

`Analysis` is the entry point. `diff.diff` and `explain.explain` are built on it.
"""

from replay.analysis.model import Call, Changes, Thread, Tokens, ToolRun, Totals, Turn, to_json
from replay.analysis.prices import Prices
from replay.analysis.session import Analysis, Entry

__all__ = ["Analysis", "Call", "Changes", "Entry", "Prices", "Thread", "Tokens", "ToolRun", "Totals", "Turn", "to_json"]
