"""`llmfold demo`"""

import click

from folding.reader import Session
from proxy.commands.common import command_line, dir_option, output_dir
from proxy.commands.pricing import configured_prices
from proxy.commands.ui import ui_option
from proxy.settings import ConfigFile


@click.command()
@ui_option
@dir_option
def command(ui: bool, directory: str | None) -> None:
    """Record a scripted agent, with no key or network, and print the result."""
    from proxy.demo.record import record_demo
    from proxy.process import run_loop
    from replay.summary import print_summary

    print("A small agent talks to a scripted local model (no real LLM) through the real proxy and store.\n")
    session = Session(run_loop(record_demo(output_dir(directory))))
    print_summary(session, False, prices=configured_prices())
    print("\nLook further:")
    for words in (["explain"], ["diff", "2"], ["replay", "--verify"]):
        print("  " + command_line([words[0], session.id, *words[1:]], directory))
    if ui:
        from proxy.inspector import run_inspector

        print()
        run_inspector(ConfigFile.find(), directory)
    else:
        print("  " + command_line(["ui"], directory))
