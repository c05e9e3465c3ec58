"""`llmfold export`"""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import click

from folding import layout
from folding.errors import LlmfoldError
from folding.locate import find_session
from proxy.commands.common import check_outside_sessions, dir_option, output_dir
from proxy.settings import ConfigFile
from replay import exports
from replay.terminal import byte_size, plain, print_bytes

_SHOWN = 10


@click.command()
@click.argument("name", metavar="SESSION", required=False)
@click.option(
    "--format",
    "format_name",
    type=click.Choice([*exports.FORMATS, "parquet"], case_sensitive=False),
    required=True,
    help="What to write.",
)
@click.option("--out", metavar="PATH", help="A file or folder, instead of standard output. Parquet: a folder or s3://.")
@click.option("--seq", type=int, metavar="N", help="Only this call.")
@click.option("--turn", metavar="N|latest", help="Only this turn, with its sub-agents.")
@click.option("--thread", type=int, metavar="N", help="Only this thread, or the one that --turn counts in.")
@click.option("--all", "every", is_flag=True, help="Every session, for parquet.")
@click.option("--no-mask", is_flag=True, help="Keep keys, tokens and private keys.")
@dir_option
def command(
    name: str | None,
    format_name: str,
    out: str | None,
    seq: int | None,
    turn: str | None,
    thread: int | None,
    every: bool,
    no_mask: bool,
    directory: str | None,
) -> None:
    """Write a session, a turn or one call in another format, with secrets masked.

    \b
      llmfold export latest --format markdown --turn latest
      llmfold export latest --format html --out session.html
      llmfold export --all --format parquet --out s3://bucket/llm
    """
    from proxy.commands.pricing import configured_prices
    from replay.exports.job import Export
    from replay.listing import sessions_in

    if every and (name is not None or format_name != "parquet"):
        raise click.UsageError("--all goes with --format parquet, in place of SESSION.")
    if name is None and not every:
        raise click.UsageError("Missing argument 'SESSION'.")
    root = output_dir(directory)
    folders = sessions_in(root) if name is None else [find_session(root, name)]
    if format_name == "parquet":
        if not out or out == "-" or (seq, turn, thread) != (None, None, None):
            raise click.UsageError("--format parquet writes whole sessions, and needs --out: a folder or an s3:// URL.")
        _parquet(folders, out, mask=not no_mask)
    job = Export(folders[0], seq=seq, turn=turn, thread=thread, mask=not no_mask, prices=configured_prices())
    chunks, said = exports.write(format_name, job), []
    if out is None and format_name == "html" and sys.stdout.isatty():
        out = "."
    if out is None or out == "-":
        for chunk in chunks:
            print_bytes(chunk)
    else:
        path = Path(out).expanduser()
        path = path / job.file_name(format_name) if path.is_dir() or out.endswith(("/", os.sep)) else path
        said.append(f"Wrote {path} ({byte_size(_save(path, chunks))}).")
    _finish(job.notes, job.problems, " ".join([*said, job.masker.summary()]))


def _save(path: Path, chunks: Iterator[bytes]) -> int:
    """A failed export leaves what was there. A device or a pipe is written directly."""
    check_outside_sessions(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") if path.exists() and not path.is_file() else layout.replacing(path.resolve()) as file:
            return sum(map(file.write, chunks))
    except OSError as error:
        raise LlmfoldError(f"Cannot write {path}: {error.strerror}.") from None


def _parquet(folders: list[Path], out: str, *, mask: bool) -> NoReturn:
    if find_spec("pyarrow") is None:
        raise LlmfoldError("--format parquet needs pyarrow. Install llmfold with its `parquet` extra.")
    from replay.exports.parquet import ParquetExport

    export = ParquetExport(out, mask=mask, prices=ConfigFile.find().get("prices"))
    export.add(folders)
    _finish([], export.written.problems, export.summary())


def _finish(notes: list[str], problems: list[str], summary: str) -> NoReturn:
    more = [f"And {len(problems) - _SHOWN:,} more."] if len(problems) > _SHOWN else []
    for line in [*notes, *(f"Damaged: {problem}." for problem in problems[:_SHOWN]), *more, summary]:
        print(plain(line), file=sys.stderr)
    sys.exit(1 if problems else 0)
