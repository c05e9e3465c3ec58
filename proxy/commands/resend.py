"""`llmfold resend`"""

import sys
from pathlib import Path

import click

from folding.errors import LlmfoldError
from folding.locate import find_session, session_folders
from folding.reader import Session, reading
from proxy.commands.common import config_option, dir_option, json_option, session_argument
from proxy.settings import ConfigFile
from replay.terminal import print_json, say

_SUFFIX = "-resend"


def _find(output_dir: Path, name: str) -> Path:
    """`latest` passes over what `resend` itself recorded, so that the command can be repeated with other flags."""
    if name == "latest":
        for folder in session_folders(output_dir):
            if not folder.name.partition("~")[0].endswith(_SUFFIX):
                return folder
    return find_session(output_dir, name)


@click.command()
@session_argument
@click.option("--seq", type=int, metavar="N", help="The call to send. Default: the last step of a conversation.")
@click.option("--model", metavar="M", help="Ask another model.")
@click.option("--upstream", metavar="URL", help="Another base URL, or the name of one in the config.")
@click.option("--set", "sets", multiple=True, metavar="PATH=VALUE", help="Change a value, as in temperature=0.")
@click.option("--key-env", metavar="NAME", help="The environment variable that holds the key.")
@click.option("--session", "into", metavar="NAME", help="Where to record the new call. Default: SESSION-resend.")
@json_option
@config_option
@dir_option
def command(
    name: str,
    seq: int | None,
    model: str | None,
    upstream: str | None,
    sets: tuple[str, ...],
    key_env: str | None,
    into: str | None,
    as_json: bool,
    config: str | None,
    directory: str | None,
) -> None:
    """Send a recorded request again, and show both replies. Exits 1 if the new call fails.

    A provider's usual variable, such as OPENAI_API_KEY, goes only to that provider.
    """
    import asyncio

    from proxy.config import ConfigSource
    from proxy.resend.compare import answer_of, side_by_side
    from proxy.resend.destination import choose
    from proxy.resend.edits import Edit, edited, read_edit
    from proxy.resend.send import Resend
    from replay.analysis import Prices, to_json
    from replay.tables import print_lines

    edits: list[Edit] = [] if model is None else [(("model",), model)]
    edits += map(read_edit, sets)
    file, flags = ConfigFile.find(config), {"outputDir": directory}
    settings = ConfigSource(file, flags, lambda _: None).current()
    session = Session(_find(settings.output_dir, name))
    steps = [call for call in session.calls if call.api.is_step]
    call = steps[-1] if steps and seq is None else session.call(seq)
    body = edited(session.request_bytes(call), edits)
    if call.wire.get("truncated"):
        raise LlmfoldError(f"Call {call.seq} did not arrive whole, so it cannot be sent again.")
    with reading(call):
        destination = choose(call.wire, settings, upstream, key_env)
        resend = Resend(call.wire, body, destination)
    prices = Prices(file.get("prices"))
    recorded = answer_of(session, call.seq, prices)
    if call.wire.get("redacted"):
        say("secrets in this request were masked, so their placeholders are sent.")
    key = f"the key in {destination.variable}" if destination.variable else "no key"
    say(f"sending call {call.seq} to {destination.upstream.shown} with {key}.")
    into = into or session.id.removesuffix(_SUFFIX) + _SUFFIX
    folder, new_seq = asyncio.run(resend.run(file, flags, into))
    resent = answer_of(Session(folder), new_seq, prices)
    if as_json:
        print_json({"recorded": to_json(recorded), "resent": to_json(resent)})
    else:
        print_lines(side_by_side(recorded, resent))
    if resent.status in (401, 403) and not destination.variable:
        say(f"no key was sent. Add --upstream {destination.upstream.shown} --key-env NAME.")
    sys.exit(1 if resent.outcome in ("error", "aborted", "cut") else 0)
