"""Hashes text on the recorder's thread without starving the relay's."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _hashlib import HASH

_HOLDS_THE_GIL = 2047  # bytes; hashlib lets go of it for more
_WORTH_LETTING_GO = 64 << 10


def feed(digest: "HASH", parts: Iterable[bytes | bytearray | memoryview]) -> "HASH":
    """Returns the digest to go on with. Keeps the GIL for all but long parts.

    Letting go for microseconds is too short for a waiting thread to wake, yet restarts its wait for a forced switch.
    Thousands of such hashes in a row would stall every stream.
    """
    for part in parts:
        if len(part) <= _HOLDS_THE_GIL:
            digest.update(part)
        elif len(part) < _WORTH_LETTING_GO:
            for start in range(0, len(part), _HOLDS_THE_GIL):
                digest.update(part[start : start + _HOLDS_THE_GIL])
        else:
            digest.update(part)
            digest = digest.copy()  # one that has let go does so for every later part, however short
    return digest


def fingerprint(parts: Iterable[bytes | bytearray | memoryview]) -> bytes:
    return feed(hashlib.sha1(), parts).digest()
