"""`llmfold serve`"""

import sys
from functools import partial

import click

from proxy.commands.common import config_option, dir_option, upstream_option
from proxy.commands.ui import inspector_beside, ui_option
from proxy.playback import open_cassette
from proxy.playback.options import cassette_options
from proxy.settings import ConfigFile


@click.command()
@upstream_option
@click.option("--host", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--port", type=int, help="The port to listen on. Default: 8484.")
@click.option("--log-format", type=click.Choice(["text", "json"]), help="Print text (the default), or JSON lines.")
@ui_option
@cassette_options
@config_option
@dir_option
def command(
    upstream: str | None,
    host: str | None,
    port: int | None,
    log_format: str | None,
    ui: bool,
    cassette: str | None,
    record: str | None,
    pace: str | None,
    no_mask: bool,
    config: str | None,
    directory: str | None,
) -> None:
    """Run the recording proxy."""
    from proxy.process import run_loop
    from proxy.service import serve

    file = ConfigFile.find(config)
    flags = {"upstream": upstream, "host": host, "port": port, "logFormat": log_format, "outputDir": directory}
    playback = None if cassette is None else partial(open_cassette, cassette, record, pace=pace, no_mask=no_mask)
    inspector = (lambda settings, say: inspector_beside(settings.output_dir, say, file, settings.port)) if ui else None
    sys.exit(run_loop(serve(file, flags, playback, inspector)))
