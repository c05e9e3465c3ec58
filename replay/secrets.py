"""Finds keys, tokens and private keys in text, at any depth of JSON escaping.

No secret that is found holds a quote, a backslash or a line break, so replacing one never breaks what is around it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

MIN_LENGTH = 16
TOKEN = rb"[A-Za-z0-9_+/~-]++(?:\.[A-Za-z0-9_+/~-]++)*+={0,2}"

_WINDOW = 256 << 10  # a search holds the GIL
_OVERLAP = 32 << 10

_BY_SHAPE = re.compile(
    rb"""
      sk-[\w-]{20,}                             # OpenAI, Anthropic, DeepSeek, OpenRouter
    | sk_(?:live_|test_)?[A-Za-z0-9]{16,} | rk_(?:live|test)_[A-Za-z0-9]{16,} | whsec_[A-Za-z0-9+/]{24,}
    | gsk_[A-Za-z0-9]{20,} | xai-[A-Za-z0-9]{20,} | pplx-[A-Za-z0-9]{20,} | csk-[A-Za-z0-9]{20,}
    | hf_[A-Za-z0-9]{30,} | r8_[A-Za-z0-9]{30,} | nvapi-[\w-]{30,} | tvly-[\w-]{20,} | lsv2_\w{30,}
    | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
    | npm_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,} | dckr_pat_[\w-]{20,} | dop_v1_[0-9a-f]{40,}
    | xox[abeprs]-[\w-]{10,} | xapp-[\w-]{20,} | SG\.[\w-]{16,}\.[\w-]{16,}
    | A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+])       # AWS
    | AIza[\w-]{35}(?![A-Za-z0-9+]) | ya29\.[\w.-]{20,}[\w-] | GOCSPX-[\w-]{20,}
    | eyJ[\w-]{8,}+(?:\.[\w-]{2,}+\.[\w-]*+|(?P<only_base64>))
    | -----BEGIN[A-Z0-9\ ]{0,30}\ PRIVATE\ KEY(?:\ BLOCK)?(?P<private>-----)
    """,
    re.VERBOSE,
)
# In lower-cased text. The value is looked at ahead, since one that is passed over may be the next name.
_BY_NAME = re.compile(
    rb"""
    (?: (?:key|token|secret|password|passwd) \\*["']?\ {0,8}(?::=|=>|[:=])\ {0,8}(?:\\*["'`])?
      | bearer\ +  |  basic\ (?P<basic>)
    ) (?=(?P<value>(?=[\w+/~.=-]{16})[a-z0-9_+/~-]))
    | ://[\w.%-]{0,64}:(?P<password>[\w.~%!*+=-]{6,256})@
    """,
    re.VERBOSE,
)
_TOKEN = re.compile(TOKEN)
_SECRET_KEY_NAME = re.compile(
    rb"(?:(?i:api|access|secret|private|account|subscription|auth|signing|encryption|master|license|app)[ _-]?"
    rb"|[A-Z0-9](?<!CACHE)(?<!PUBLIC)_|[?&])\Z"
)
_CURSOR_NAME = re.compile(rb"(?i:page|next|continuation|sync|cursor)[_-]?\Z")
_GLUED = re.compile(rb"[\w-]\Z")
_ESCAPE = re.compile(rb"(?:\\[nrtbf]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}|\[[0-9;]*m|:-|[ \"]-[a-zA-Z]|[ \"]_+)\Z")
_CODE = re.compile(rb"[A-Za-z_/~]+[0-9]{0,3}(?:[./][A-Za-z_-]+[0-9]{0,3})+|-?[0-9.]+[eE][+-]?[0-9]+")
_BASE64 = re.compile(rb"\\+(?:u[0-9a-fA-F]{4}|[nrt])|(-----END)|([A-Za-z0-9+/]+=*)")
_KEY_LINE = 40
_KEY_GAP = 200


class Secret(NamedTuple):
    start: int
    end: int
    whole: bytes  # names the secret that this is, or is a line of
    plain: bool  # nothing in its shape marks it, so only a search for its text finds it elsewhere


def secrets_in(data: bytes) -> Iterator[Secret]:
    """In no order, and they may overlap."""
    for offset in range(0, len(data), _WINDOW):
        end = offset + _WINDOW + _OVERLAP
        for found in _BY_SHAPE.finditer(data, offset, end):
            if found.start() >= offset + _WINDOW:
                break
            if found.lastgroup == "private":
                yield from _key_lines(data, found.end())
            elif not found.lastgroup and _stands_alone(data, found.start()):
                yield Secret(*found.span(), found[0], False)
        done = 0
        for found in _BY_NAME.finditer(data[offset:end].lower()):
            if done <= found.start() < _WINDOW and (secret := _named(data, found, offset)):
                done = secret.end - offset
                yield secret


def _stands_alone(data: bytes, start: int) -> bool:
    """Not the end of a word such as `task-`, nor a chance match inside encoded data."""
    before = data[max(0, start - 16) : start]
    return not _GLUED.search(before) or bool(_ESCAPE.search(before))


def _named(data: bytes, found: re.Match[bytes], offset: int) -> Secret | None:
    if found["password"]:
        start, end = (offset + place for place in found.span("password"))
        return Secret(start, end, data[start:end], True)
    before = data[max(0, offset + found.start() - 24) : offset + found.start()]
    if (
        (found[0].startswith(b"key") and not _SECRET_KEY_NAME.search(before))
        or (found[0].startswith(b"token") and _CURSOR_NAME.search(before))
        or (found["basic"] is not None and b"authorization" not in before.lower())
    ):
        return None
    value = _TOKEN.match(data, offset + found.end())
    if not value or len(value[0]) < MIN_LENGTH or data.startswith(b"(", value.end()) or _CODE.fullmatch(value[0]):
        return None
    text = value[0]
    random = (re.search(rb"[0-9]", text) and re.search(rb"[A-Za-z]", text)) or len(re.findall(rb"[a-z][A-Z]", text)) > 5
    return Secret(*value.span(), text, True) if random else None


def _key_lines(data: bytes, position: int) -> Iterator[Secret]:
    """Line by line, since line numbers, indents or quotes may lie between. The key may be cut short."""
    first, short = b"", None
    for run in _BASE64.finditer(data, position, position + _OVERLAP):
        if run[1] and first and short:
            yield Secret(*short.span(), first, False)
        if run[1] or run.start() - position > _KEY_GAP:
            return
        if run[2] and len(run[2]) >= (MIN_LENGTH if first else _KEY_LINE):
            first, short = first or run[2], None
            position = run.end() if len(run[2]) >= _KEY_LINE else position
            yield Secret(*run.span(), first, True)
        elif run[2] and not run[2].isdigit() and not short:
            short = run
