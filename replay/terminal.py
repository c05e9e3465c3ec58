"""Printing recorded text so that it stays text."""

import re
import sys

from folding.jsonvalue import Json, dumps

# Control characters, marks that reorder or break lines, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ACTIVE_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def plain(text: object, *, keep: str = "") -> str:
    """`text` with whatever a terminal would act on spelled out, except the characters in `keep`."""
    return _ACTIVE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(text))


def say(text: str) -> None:
    print(f"llmfold: {plain(text)}", file=sys.stderr)


def json_bytes(value: Json) -> bytes:
    text = dumps(value, indent=True)
    if not text.isascii() or b"\x7f" in text:
        text = _ACTIVE_IN_JSON.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), text)
    return text + b"\n"


def print_bytes(data: bytes) -> None:
    """Exact into a pipe or a file, harmless on a terminal."""
    if sys.stdout.isatty():
        sys.stdout.write(plain(data.decode(errors="backslashreplace").replace("\r\n", "\n"), keep="\n\t"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    sys.stdout.flush()


def print_json(value: Json) -> None:
    print_bytes(json_bytes(value))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if unit != "B" and size < 99.95 else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 999.5 else f"{milliseconds / 1000:.1f} s"
