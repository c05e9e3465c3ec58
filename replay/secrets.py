"""Finds keys, tokens and private keys in text, at any depth of JSON escaping.

No secret that is found holds a quote, a backslash or a line break, so replacing one never breaks what is around it.
"""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

MIN_LENGTH = 16
_TOKEN_TEXT = rb"[A-Za-z0-9_+/~-]++(?:\.[A-Za-z0-9_+/~-]++)*+={0,2}"

_WINDOW = 256 << 10  # a search holds the GIL
_OVERLAP = 32 << 10

_BY_SHAPE = re.compile(
    rb"""
      sk-[\w-]{20,}                             # OpenAI, Anthropic, DeepSeek, OpenRouter
    | sk_(?:live_|test_)?[A-Za-z0-9]{16,} | rk_(?:live|test)_[A-Za-z0-9]{16,} | whsec_[A-Za-z0-9+/]{24,}
    | gsk_[A-Za-z0-9]{20,} | xai-[A-Za-z0-9]{20,} | pplx-[A-Za-z0-9]{20,} | csk-[A-Za-z0-9]{20,}
    | hf_[A-Za-z0-9]{30,} | r8_[A-Za-z0-9]{30,} | nvapi-[\w-]{30,} | tvly-[\w-]{20,} | lsv2_\w{30,}
    | fw_[A-Za-z0-9]{22,} | tgp_v1_[\w-]{30,} | pcsk_\w{30,} | dapi[0-9a-f]{32}
    | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | gl(?:pat|rt|dt)-[\w-]{20,} | glsa_\w{30,}
    | npm_[A-Za-z0-9]{30,} | pypi-AgE[\w-]{30,} | dckr_pat_[\w-]{20,} | dop_v1_[0-9a-f]{40,}
    | hv[sb]\.[\w-]{24,} | shp(?:at|ca|ss)_[A-Za-z0-9]{32} | lin_api_[A-Za-z0-9]{30,} | ntn_[A-Za-z0-9]{30,}
    | sbp_[0-9a-f]{40} | sb_secret_[\w-]{20,} | AGE-SECRET-KEY-1[A-Za-z0-9]{30,}
    | xox[abeprs]-[\w-]{11,} | xapp-[\w-]{20,} | SG\.[\w-]{16,}\.[\w-]{16,}
    | A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+])       # AWS
    | AIza[\w-]{35}(?![A-Za-z0-9+]) | ya29\.[\w.-]{20,}[\w-] | GOCSPX-[\w-]{20,}
    | eyJ[\w-]{8,}+(?:\.[\w-]{2,}+\.[\w-]*+|(?P<only_base64>))
    | LS0tLS1CRUdJTi[A-Za-z0-9+/]{60,}={0,2}(?P<encoded_pem>)
    """,
    re.VERBOSE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?: BLOCK)?-----")
# Python's engine is many times quicker when a pattern starts with fixed text, so candidates are found that way first.
_WORD_BYTES = bytes(ord("w" if re.fullmatch(rb"[\w.+/=-]", bytes([byte])) else " ") for byte in range(256))
_LONG_WORD = re.compile(b"w" * MIN_LENGTH + b"+")
_NAME_STARTS = b"key token secret pass pwd credential auth sig bearer basic cookie".split()
_SPELLINGS = {
    b"QUOTE": rb"""(?:\\*+["'`])""",
    b"BLANK": rb"(?:[\ \t]|\\++t)",
    b"BREAK": rb"(?:\s|\\++[nrt])",
}
# In lower-cased text: a name, and all that may stand between it and its value.
_NAMES = rb"""
    (?P<name> key | token | secret | pass(?:word|wd|phrase)? | pwd | credentials? | auth(?:orization)? | sig
            | bearer | basic | cookie )
    (?P<suffix> (?:[_-](?!key|token|secret|pass)[a-z0-9]{1,12}){0,2}? )
    (?: QUOTE | [\]*] ){0,3}+
    (?: BLANK{0,40}+ (?P<assigned> :\ ?str(?:ing)?\ ?= | := | => | [:=] | %3d ) \*{0,2} BLANK{0,40}+
        (?P<next_line> (?<![=d]) BREAK{1,60}+ )?
      | ,? BREAK{0,60}+ QUOTE? value QUOTE? :\ ?    # a list of names and values
      | (?:\ is:?)?\ ++ | > | (?:\(|,\ ?)(?=QUOTE) )
    (?P<quoted> b?QUOTE )?
    (?=[!#-&(-Z^-~]{8})
"""
_BY_NAME = re.compile(re.sub(b"|".join(_SPELLINGS), lambda word: _SPELLINGS[word[0]], _NAMES), re.VERBOSE)
_IN_ADDRESS = re.compile(
    rb"""
      ://(?: [\w.%-]{0,64}:(?P<password>[\w.~%!$&*+=-]{6,256})@ | (?P<user>[\w-]{20,256})@
           | hooks\.slack\.com/\w+/\w+/\w+/(?P<slack>\w{20,}) | discord\.com/api/webhooks/\d+/(?P<discord>[\w-]{20,}) )
    """,
    re.VERBOSE,
)
_CURL_USER = re.compile(rb" -(?:u|-user) \\*[\"']?[\w.@-]{1,64}:(?P<password>[\w.~%!*+=-]{8,256})")
_ATTACHED_TO_P = re.compile(rb" -p\\*[\"']?(?P<mysql>[\w.~%!*+=@#$^-]{8,256})")
_MYSQL_COMMAND = re.compile(rb"(?:mysql|mariadb)[\w-]*(?: (?:[^|;&\\\n]|\\++\")*+)?\Z")
_TELEGRAM = re.compile(rb":(?<=\d{8}:)(?P<bot>AA[\w-]{33})")

_TOKEN = re.compile(_TOKEN_TEXT)
# PHP escapes a slash, also in JSON inside JSON.
_VALUE = re.compile(rb"%b(?:\\++/(?:%b)?)*+" % (_TOKEN_TEXT, _TOKEN_TEXT))
_BETWEEN_ESCAPES = re.compile(rb"\\+/|([^\\]+)")
_PASSWORD = re.compile(rb"(?![$%{<])[!#-&(-Z^_a-~]{8,256}+(?!\w|\\+/)")
_BARE_PASSWORD = re.compile(rb"(?![$%{<])[!#-%*+\--:=?-Z^_a-z~]{8,256}+(?![(\[\w]|\\+/)")
_ELEMENT_TEXT = re.compile(rb"(?![$%{])[!#-&(-;=-\[\]-~]{8,256}+(?=<)")
_COOKIES = re.compile(rb"[ !#-&(-9;-Z^-~]{0,4096}")
_SECRET_KEY = re.compile(
    rb"(?:(?i:api|access|secret|private|account|subscription|auth|signing|encryption|master|license|app)[ _-]?"
    rb"|[A-Z0-9]_|[?&])\Z"
)
_NO_SECRET = re.compile(
    rb"(?:(?:cache|public|pub|idempotency|partition|sort|object)[ _-]?key"
    rb"|(?:page|next|continuation|sync|cursor)[_-]?token|(?:by|com)pass)\Z"
)
_NO_SECRET_SUFFIX = re.compile(
    rb"[_-](?:ids?|name|path|file|dir|url|uri|type|arn|hash|sha\d*|digest|fingerprint|env|ref|version|request)\Z"
)
_SURE_NAMES = (b"token", b"secret", b"password", b"passwd", b"passphrase")
_CHANGE = re.compile(rb"[a-z](?=[A-Z])|[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])")
_GLUED = re.compile(rb"[\w-]\Z")
_ESCAPE = re.compile(rb"(?:\\[nrtbf]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}|\[[0-9;]*m|:-|[ \"]-[a-zA-Z]|[ \"]_+)\Z")
_CODE = re.compile(rb"[A-Za-z_/~]+[0-9]{0,3}(?:[./][A-Za-z_-]+[0-9]{0,3})+|-?[0-9.]+[eE][+-]?[0-9]+")
_BASE64 = re.compile(rb"\\+(?:u[0-9a-fA-F]{4}|[nrt])|(-----END)|([A-Za-z0-9+/]+=*)")
# Before a name that only a space parts from its value: a flag's dashes, or the rest of a .netrc entry.
_TAKES_A_WORD = re.compile(rb"(?:\ --?[\w-]*|(?:login|machine)[ ]+[^\s\\]+(?:\s|\\+[nrt])+)\Z")
_CSS_CLASS = re.compile(rb"(?:class(?:Name)?=\\*[\"'][\w -]*|\.)\Z")
_WORDS = re.compile(rb"[a-z]{1,15}(?:-{1,2}[a-z]{1,15}){2,}")
_UUID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LOOK_BACK = 200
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
        window = data[offset : offset + _WINDOW + _OVERLAP]
        yield from _shaped(data, window, offset)
        yield from _placed(data, offset)
        yield from _all_named(data, window, offset)


def _shaped(data: bytes, window: bytes, offset: int) -> Iterator[Secret]:
    spans = [word.span() for word in _LONG_WORD.finditer(window.translate(_WORD_BYTES))]
    if not _BY_SHAPE.search(b" ".join({window[start:end] for start, end in spans})):
        return
    for found in _BY_SHAPE.finditer(data, offset, offset + len(window)):
        if found.start() >= offset + _WINDOW:
            return
        if found.lastgroup == "encoded_pem":
            if b"PRIVATE KEY" in base64.b64decode(found[0][:72]):
                yield Secret(*found.span(), found[0], False)
        elif not found.lastgroup and _stands_alone(data, found.start()) and not _is_css_class(data, found):
            yield Secret(*found.span(), found[0], False)


def _is_css_class(data: bytes, found: re.Match[bytes]) -> bool:
    """Words alone do not rule a key out: people choose the master keys of their own gateways."""
    return bool(_WORDS.fullmatch(found[0])) and _comes_after(_CSS_CLASS, data, found.start())


def _placed(data: bytes, offset: int) -> Iterator[Secret]:
    """What the text around it marks: a private key's armour, an address, a command."""
    for pattern in (_PRIVATE_KEY, _IN_ADDRESS, _CURL_USER, _ATTACHED_TO_P, _TELEGRAM):
        for found in pattern.finditer(data, offset, offset + _WINDOW + _OVERLAP):
            if found.start() >= offset + _WINDOW:
                break
            if not (part := found.lastgroup):
                yield from _key_lines(data, found.end())
            elif _is_placed_secret(data, found, part):
                yield Secret(*found.span(part), found[part], True)


def _is_placed_secret(data: bytes, found: re.Match[bytes], part: str) -> bool:
    if found[part][0] in b"$%*":
        return False
    if part == "mysql":
        return _comes_after(_MYSQL_COMMAND, data, found.start())
    return part != "user" or _is_random(found[part])


def _comes_after(pattern: re.Pattern[bytes], data: bytes, position: int) -> bool:
    return bool(pattern.search(data, max(0, position - _LOOK_BACK), position))


def _all_named(data: bytes, window: bytes, offset: int) -> Iterator[Secret]:
    lower, starts, done = window.lower(), [], 0
    for name in _NAME_STARTS:
        start = -1
        while 0 <= (start := lower.find(name, start + 1)) < _WINDOW:
            starts.append(start)
    for start in sorted(starts):
        if start >= done and (found := _BY_NAME.match(lower, start)):
            for secret in _named(data, found, offset):
                done = secret.end - offset
                yield secret


def _stands_alone(data: bytes, start: int) -> bool:
    """Not the end of a word such as `task-`, nor a chance match inside encoded data."""
    before = data[max(0, start - 16) : start]
    return not _GLUED.search(before) or bool(_ESCAPE.search(before))


def _is_mixed(text: bytes) -> bool:
    return bool(re.search(rb"[0-9]", text) and re.search(rb"[A-Za-z]", text))


def _is_random(text: bytes) -> bool:
    """It changes between digits and the two cases far more often than a name or a path does."""
    text = text[:256]
    changes = len(_CHANGE.findall(text))
    return changes >= max(5, len(text) // (6 if _is_mixed(text) else 4))


def _named(data: bytes, found: re.Match[bytes], offset: int) -> Iterator[Secret]:
    """After a name that can only mean a secret, nearly any value is one. After others, it must look random."""
    name, start, position = found["name"], offset + found.start(), offset + found.end()
    before, assigned = data[max(0, start - 24) : start], found["assigned"] and not found["next_line"]
    if _NO_SECRET.search(before.lower() + name) or _NO_SECRET_SUFFIX.search(found["suffix"]):
        return
    if name == b"cookie":
        if assigned:
            yield from _cookies(data, position)
        return
    telling = name in _SURE_NAMES or (name == b"key" and bool(_SECRET_KEY.search(before)))
    is_scheme = name == b"bearer" or (name == b"basic" and b"authorization" in before.lower())
    sure = is_scheme or bool(telling and assigned and not found["suffix"])
    if sure and (name.startswith(b"pass") or (found["quoted"] and b"secret" in before[-7:].lower() + name)):
        whole_line = found["quoted"] or (data[start:position].isupper() and data[position - 1] == ord("="))
        value = (_PASSWORD if whole_line else _BARE_PASSWORD).match(data, position)
        if value and _is_mixed(value[0]) and not _CODE.fullmatch(value[0]):
            yield Secret(*value.span(), value[0], True)
            return
    elif telling and name.startswith(b"pass") and (value := _unassigned_password(data, found, offset)):
        yield Secret(*value.span(), value[0], True)
        return
    value = _VALUE.match(data, position)
    text = value[0].replace(b"\\", b"") if value else b""
    if not value or len(text) < MIN_LENGTH or data.startswith(b"(", value.end()) or _CODE.fullmatch(text):
        return
    if sure:
        is_secret = _is_mixed(text) or len(_CHANGE.findall(text[:256])) > 5
    else:
        # "key" alone, in quotes, usually belongs to a list of keys and values.
        is_field = name == b"key" and found[0][3:4] in b"\\\"'" and before.endswith((b'"', b"'"))
        is_row_id = name == b"key" and assigned and not _GLUED.search(before) and _UUID.fullmatch(text)
        is_label = name == b"basic" or is_field or is_row_id
        is_named = telling or (not is_label and (found["assigned"] or b" is" in found[0]))
        is_secret = bool(is_named) and text[0] not in b"/~" and _is_random(text)
    if is_secret:
        parts = _BETWEEN_ESCAPES.finditer(data, *value.span())
        yield from (Secret(*part.span(), text, True) for part in parts if part[1])


def _unassigned_password(data: bytes, found: re.Match[bytes], offset: int) -> re.Match[bytes] | None:
    """After `<password>` or a space. Prose has such spaces too, so there it must look random."""
    start, position, in_element = offset + found.start(), offset + found.end(), found[0].endswith(b">")
    value = (_ELEMENT_TEXT if in_element else _PASSWORD if found["quoted"] else _BARE_PASSWORD).match(data, position)
    if not value or found["suffix"] or not _is_mixed(value[0]) or _CODE.fullmatch(value[0]):
        return None
    return value if in_element or _is_random(value[0]) or _comes_after(_TAKES_A_WORD, data, start) else None


def _cookies(data: bytes, position: int) -> Iterator[Secret]:
    if cookies := _COOKIES.match(data, position):
        for word in _TOKEN.finditer(data, *cookies.span()):
            if len(word[0]) >= MIN_LENGTH and _is_random(word[0]):
                yield Secret(*word.span(), word[0], True)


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
