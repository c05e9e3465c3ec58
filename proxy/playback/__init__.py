"""Plays a recording back in place of the upstream. Importing this package loads nothing heavy."""

from typing import TYPE_CHECKING

from folding.errors import LlmfoldError

if TYPE_CHECKING:
    from proxy.config import Config
    from proxy.playback.player import Playback


def open_cassette(
    cassette: str, record: str | None, config: "Config", *, pace: str | None = None, no_mask: bool = False
) -> "Playback":
    """Raises LlmfoldError for whatever would make the cassette fail later."""
    from proxy.playback.cassette import Cassette
    from proxy.playback.player import Playback

    if not cassette.strip():
        raise LlmfoldError("--cassette needs a folder or a session.")
    return Playback(Cassette(cassette, record or "once", config.output_dir), config, pace=pace, mask=not no_mask)
