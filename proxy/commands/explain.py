"""`llmfold explain`"""

import sys
from typing import TYPE_CHECKING

import click

from proxy.commands.common import dir_option, json_option, open_session, session_argument
from replay.tables import print_lines, ranges, with_progress
from replay.terminal import counted, print_json, say

if TYPE_CHECKING:
    from replay.analysis.explain import Explanation

_GATES = ("cache-break", "eviction", "unused-tools", "repeated-result", "repeated-call", "failed-attempts")


def _share(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if text.endswith("%") or value > 1:
        value /= 100
    if not 0 <= value <= 1:
        raise click.BadParameter("give a share such as 0.8, or a percentage such as 80%.")
    return value


@click.command()
@session_argument
@click.option("--against", metavar="OTHER", help="Show another session's figures beside this one's.")
@click.option("--fail-on", type=click.Choice(_GATES), multiple=True, help="Exit 1 on such a finding. May be repeated.")
@click.option("--min-hit-rate", metavar="RATE", callback=_share, help="Exit 1 below this cache hit rate (0.8 or 80%).")
@click.option("--all", "everything", is_flag=True, help="Show every finding in full.")
@json_option
@dir_option
def command(
    name: str,
    against: str | None,
    fail_on: tuple[str, ...],
    min_hit_rate: float | None,
    everything: bool,
    as_json: bool,
    directory: str | None,
) -> None:
    """Say why the cache missed, why the context grew and what was wasted, the costliest first."""
    from proxy.commands.pricing import configured_prices
    from replay.analysis import Analysis, to_json
    from replay.analysis.explain import explain
    from replay.report import comparison, comparison_lines, explanation_lines

    prices = configured_prices()
    sessions = [open_session(directory, each) for each in (name, against) if each is not None]
    this, *others = (explain(Analysis(session, prices, with_progress)) for session in sessions)
    failures = _failures(this, fail_on, min_hit_rate)
    if as_json:
        beside = {"against": to_json(others[0]), "comparison": comparison(this, others[0])} if others else {}
        print_json({**to_json(this), **beside, "failures": failures})
    else:
        print_lines(comparison_lines(this, others[0]) if others else explanation_lines(this, everything))
    for failure in failures:
        say(f"{failure}.")
    sys.exit(1 if failures else 0)


def _failures(explanation: "Explanation", fail_on: tuple[str, ...], min_hit_rate: float | None) -> list[str]:
    """A gate that cannot see the whole session does not pass."""
    failures = []
    for gate in dict.fromkeys(fail_on):
        found = [f for f in explanation.findings if gate == ("eviction" if f.cause == "eviction" else f.kind)]
        if seqs := sorted({seq for finding in found for seq in finding.calls}):
            failures.append(f"--fail-on {gate}: found in {counted(len(seqs), 'call')} ({ranges(seqs)})")
    rate = explanation.totals.tokens.hit_rate
    if min_hit_rate is not None and (rate is None or rate < min_hit_rate):
        said = "is not recorded" if rate is None else f"is {rate:.1%}"
        failures.append(f"--min-hit-rate {min_hit_rate:.1%}: the hit rate {said}")
    if (fail_on or min_hit_rate is not None) and (explanation.problems or not explanation.totals.calls):
        failures.append("the session is damaged or empty, so the check is not complete")
    return failures
