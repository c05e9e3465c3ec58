"""`llmfold demo`"""

import click

from folding.reader import Session
from proxy.commands.common import command_line, dir_option, output_dir


@click.command()
@dir_option
def command(directory: str | None) -> None:
    """Record a scripted agent, with no key or network, and print the result."""
    from replay.summary import print_summary

    from proxy.demo.record import record_demo
    from proxy.process import run_loop

    print("A small agent talks to a scripted local model (no real LLM) through the real proxy and store.\n")
    session = Session(run_loop(record_demo(output_dir(directory))))
    print_summary(session, False)
    print("\nLook further:")
    for words in (["explain"], ["diff", "2"], ["replay", "--verify"]):
        print("  " + command_line([words[0], session.id, *words[1:]], directory))
    print("  " + command_line(["ui"], directory))
