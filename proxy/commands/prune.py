"""`llmfold prune`"""

import re
import sys
from typing import TYPE_CHECKING

import click

from folding.errors import LlmfoldError
from folding.jsonvalue import JsonObject
from folding.layout import timestamp
from proxy.commands.common import config_option, dir_option, json_option
from proxy.settings import ConfigFile
from replay.terminal import byte_size, counted, plain, print_json, say

if TYPE_CHECKING:
    from replay.retention import Expired

_DAYS = {"s": 1 / 86_400, "m": 1 / 1440, "h": 1 / 24, "d": 1, "w": 7}


def _days(text: str) -> float:
    """A capital M might mean months, and must not be read as minutes."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdwSHDW]?)", text.strip())
    if not found:
        raise LlmfoldError(f"--older-than takes days, or a time such as 90m, 12h, 30d or 2w; not {text!r}.")
    return float(found[1]) * _DAYS[found[2].lower() or "d"]


@click.command()
@click.option("--older-than", metavar="AGE", help="Such as 30d or 12h. Default: `retentionDays` in the config.")
@click.option("--max-size", metavar="SIZE", help="Such as 10GB. Default: `retentionBytes` in the config.")
@click.option("--dry-run", is_flag=True, help="Say what would be deleted, and delete nothing.")
@json_option
@config_option
@dir_option
def command(
    older_than: str | None,
    max_size: str | None,
    dry_run: bool,
    as_json: bool,
    config: str | None,
    directory: str | None,
) -> None:
    """Delete old sessions, by age and by total size. A session in use is kept."""
    from proxy.checks import size_in_bytes
    from proxy.config import ConfigSource
    from replay.retention import prune

    settings = ConfigSource(ConfigFile.find(config), {"outputDir": directory}, say).current()
    days = settings.retention_days if older_than is None else _days(older_than)
    if max_size and re.fullmatch(r"[1-9]\d{0,2}(\.\d+)?", max_size.strip()):  # so few bytes would delete everything
        raise LlmfoldError(f"--max-size needs a unit, as in {max_size.strip()}GB.")
    try:
        max_bytes = settings.retention_bytes if max_size is None else size_in_bytes(max_size)
    except ValueError as error:
        raise LlmfoldError(f"--max-size {error}.") from None
    if days is None and max_bytes is None:
        say("No limit is set. Give --older-than or --max-size, or set `retentionDays` or `retentionBytes`.")
    verb = "Would delete" if dry_run else "Deleted"
    expired = []
    for session in prune(settings.output_dir, days, max_bytes, dry_run=dry_run):
        expired.append(session)
        if not as_json:
            print(plain(session.told(verb)))
    gone = [session for session in expired if not session.kept]
    freed = sum(session.bytes for session in gone)
    if as_json:
        kept = [_as_json(session) | {"why": session.kept} for session in expired if session.kept]
        print_json({"dryRun": dry_run, "deleted": list(map(_as_json, gone)), "kept": kept, "freedBytes": freed})
    else:
        print(plain(f"{verb} {counted(len(gone), 'session')}, {byte_size(freed)}, in {settings.output_dir}."))
    sys.exit(1 if any(session.failed for session in expired) else 0)


def _as_json(session: "Expired") -> JsonObject:
    written = timestamp(session.written_at)
    return {"folder": str(session.folder), "bytes": session.bytes, "writtenAt": written, "limit": session.limit}
