"""Keeps credentials off the disk. A key can have any name, so values are stored by allow-list only."""

import re
from functools import lru_cache
from urllib.parse import quote, unquote, unquote_plus

from multidict import MultiMapping

from folding.jsonvalue import JsonObject
from proxy.call import Call

SECRET_LENGTH = 16

_HEADERS = frozenset(
    """
    accept accept-encoding content-encoding content-type content-length user-agent traceparent date server
    anthropic-beta anthropic-version openai-beta openai-version openai-model openai-processing-ms request-id
    x-request-id x-client-request-id retry-after retry-after-ms x-should-retry x-stainless-lang
    x-stainless-package-version x-stainless-retry-count x-stainless-timeout thread-id x-codex-parent-thread-id
    x-codex-window-id x-openai-subagent x-deepseek-harness-compact x-claude-code-agent-id
    x-claude-code-parent-agent-id x-claude-code-agent-type x-claude-code-request-class x-claude-code-compaction
    x-claude-code-prompt-id
    """.split()
)
_RATE_LIMIT = re.compile(r"(?:x|anthropic)-ratelimit-(?:[a-z-]+-)?(?:limit|remaining|reset)(?:-[a-z-]+)?")
_QUERY = frozenset(
    """
    api-version alt beta stream model purpose include include[] limit order page after before after_id before_id
    starting_after
    """.split()
)
# They describe the connection, not the call. A host name in an error is no secret.
_UNSTORED = frozenset(["host", "connection", "keep-alive", "transfer-encoding", "content-length"])
_WORD = re.compile(rf"[^\s,;\"']{{{SECRET_LENGTH},}}")


@lru_cache(maxsize=1024)
def _is_stored(name: str, configured: frozenset[str]) -> bool:
    return name in _HEADERS or name in configured or bool(_RATE_LIMIT.fullmatch(name))


def stored_headers(call: Call, headers: MultiMapping[str]) -> JsonObject:
    """Lower-case names. Any value that is not on the list is null."""
    stored: JsonObject = {}
    configured = call.config.stored_headers
    for name, value in headers.items():
        if (name := name.lower()) not in _UNSTORED:
            if not _is_stored(name, configured):
                stored[name] = None
            else:
                stored[name] = f"{stored[name]}, {value}" if name in stored else value
    return stored


def _parameters(call: Call, query: str | None) -> list[tuple[str, str, bool]]:
    """Name, raw value, and whether the value may be stored. A bare word counts as a value."""
    pairs = [item.partition("=") for item in (query or "").split("&") if item]
    allowed = _QUERY.union(call.config.record_query)
    return [
        (name, value, unquote(name).lower() in allowed)
        if value and len(name) < 2 * SECRET_LENGTH
        else ("", name + mark + value, False)
        for name, mark, value in pairs
    ]


def stored_query(call: Call) -> list[tuple[str, str | None]]:
    return [(name, value if allowed else None) for name, value, allowed in _parameters(call, call.route.query)]


def secrets_of(call: Call) -> list[bytes]:
    """How an error might spell the header and query values that are not stored, longest first."""
    words: set[str] = set()
    for name, value in call.headers.items():
        if name.lower() not in _UNSTORED and not _is_stored(name.lower(), call.config.stored_headers):
            words.update(_WORD.findall(value), _WORD.findall(value.replace("=", " ")))
    for name, value, allowed in _parameters(call, f"{call.route.upstream.query}&{call.route.query or ''}"):
        if not allowed:
            if len(value) >= SECRET_LENGTH:
                words.update([value, unquote(value), unquote_plus(value)])
            elif name.lower().endswith(("key", "token", "secret", "sig", "password")):
                words.add(f"{name}={value}")
    spellings = {
        spelling
        for word in words
        for spelling in (word, word.replace("/", "\\/"), quote(word, safe="", errors="surrogateescape"))
    }
    return sorted((spelling.encode(errors="surrogateescape") for spelling in spellings), key=len, reverse=True)


def mask(body: bytearray, secrets: list[bytes]) -> bytearray:
    """Lengths stay the same, so chunk boundaries still hold."""
    for secret in secrets:
        if secret in body:
            body = body.replace(secret, b"*" * len(secret))
    return body
