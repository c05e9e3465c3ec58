"""`llmfold serve`"""

import sys

import click

from proxy.commands.common import config_option, dir_option, upstream_option
from proxy.settings import ConfigFile


@click.command()
@upstream_option
@click.option("--host", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--port", type=int, help="The port to listen on. Default: 8484.")
@config_option
@dir_option
def command(
    upstream: str | None, host: str | None, port: int | None, config: str | None, directory: str | None
) -> None:
    """Run the recording proxy."""
    from proxy.process import run_loop
    from proxy.service import serve

    flags = {"upstream": upstream, "host": host, "port": port, "outputDir": directory}
    sys.exit(run_loop(serve(ConfigFile.find(config), flags)))
