"""Where a piece of content came from, and whether a tool worked, by the marks that clients leave."""

import re

from folding.apis import Part
from folding.apis.view import Role
from replay.analysis.model import Source, ToolStatus

SUMMARY = "summary"
COMPACTION_REQUEST = "compaction request"
BILLING = "billing line"
BILLING_START = "x-anthropic-billing-header"

_TAG = re.compile(r"\s*<([A-Za-z][\w -]{1,50})(?:\s[^<>]{0,300})?>")
_HUMAN_TAGS = ("user-input", "user-message", "user-query", "user-request", "task", "feedback", "answer")
_INJECTED_TAGS = re.compile(
    "system|reminder|environment|^env$|instructions|notification|notice|command|multi-agent|^ide-|hook|summary"
    "|turn-aborted|project-context|memory|skill|^bash-|plugins|collaboration-mode|session-context"
)
_OPENINGS = re.compile(
    r"""\s*(?:
      (?P<project_instructions>\#\ AGENTS\.md\ instructions)
    | (?P<runtime_context>Current\ runtime\ context|This\ is\ the\ \w+\ (?:Code|CLI)\.\ We\ are\ setting\ up)
    | (?P<time>(?:Time\ sampled|Current\ (?:time|date)\b)[^\n]{0,80}\s*\Z)
    | (?P<notice>\[Request\ interrupted|Caveat:\ The\ messages\ below|Continue\ if\ you\ have\ next\ steps
        |What\ did\ we\ do\ so\ far\?\Z
        |The\ (?:connection|previous\ response|stream)\ (?:dropped|was\ (?:cut|interrupted)))
    | (?P<files>I\ have\ \*added\ these\ files|Here\ are\ (?:summaries\ of\ some|some\ READ\ ONLY)\ files
        |I\ am\ not\ sharing\ any\ files|I\ switched\ to\ a\ new\ code\ base)
    | (?P<summary>This\ session\ is\ being\ continued|Another\ language\ model\ started|\W{0,3}(?i:
        (?:here\ is\ a\ )?summary\ of\ (?:the\ |our\ )?(?:(?:earlier|previous|prior)\ \w+|conversation|work\ so\ far)
        |(?:previous\ )?conversation\ summary|summary(?:\ so\ far)?:))
    )""",
    re.VERBOSE,
)
_ASKS_FOR_SUMMARY = re.compile(
    r"(?i)context checkpoint compaction|(?:create|write|provide) a (?:new |detailed |concise |anchored )*summary "
    r"(?:of|from) (?:the|our|this) conversation|summari[sz]e (?:the|our|this) conversation"
)
_ASKS_FOR_TITLE = re.compile(
    r"(?i)title generator|\b(?:generate|create|write|suggest|reply with|come up with|give)\b[^.\n]{0,50}\btitle\b"
)

_EXIT_CODE = re.compile(
    r"(?im)^\[?(?:(?:process|command) exited with (?:code|status)|exit (?:code|status):?) ?(-?\d+)\]?\.?\s*$"
    r'|"exit_?code\\?": ?(-?\d+)'
)
_FAILURE = re.compile(
    r"""\s*(?:(?:Error|ERROR|error)(?::(?!\ \(none\))|\ (?:executing|calling|running)\b)|An\ error\ occurred
    |Traceback\ \(most\ recent|<tool_use_error>|\w+\ failed\ with\ the\ message:|Script\ failed
    |\{\s*"(?:status":\s*"error"|error":\s*(?:"[^"]|\{\s*")|(?:success|ok)":\s*false))""",
    re.VERBOSE,
)
_SUCCESS = re.compile(r'\s*\{\s*"(?:status":\s*"(?:success|ok)"|(?:success|ok)":\s*true)')
_EDGE = 400


def _marked(text: str) -> str | None:
    """The kind of injection that a text's opening shows, if any."""
    if tag := _TAG.match(text):
        name = tag[1].lower().replace("_", "-").replace(" ", "-")
        if name not in _HUMAN_TAGS and _INJECTED_TAGS.search(name):
            return SUMMARY if "summary" in name else name
    opening = _OPENINGS.match(text)
    return opening.lastgroup.replace("_", " ") if opening and opening.lastgroup else None


def split_injection(part: Part) -> list[Part]:
    """Some clients put tagged context and a person's words in one string."""
    pieces: list[Part] = []
    rest = part.text
    while (tag := _TAG.match(rest)) and _marked(rest) and (end := rest.find(f"</{tag[1]}>")) > 0 and len(pieces) < 20:
        end += len(tag[1]) + 3
        if not rest[end:].strip():
            break
        pieces.append(part._replace(text=rest[:end]))
        rest = rest[end:]
    return [*pieces, part._replace(text=rest)]


def classify(role: Role, part: Part, tool_name: str, leading: bool) -> tuple[Source, str]:
    """A part's source and category. `leading` says that only system messages come before it."""
    if part.kind in ("tool-call", "tool-result") or part.call_id:
        return "tool", tool_name or "unknown tool"
    if role == "assistant":
        return "model", "reasoning" if "reasoning" in (part.kind, part.name) else part.name or "text"
    marked = _marked(part.text) if part.kind == "text" else None
    if role == "system":
        if part.text.startswith(BILLING_START):
            return "system", BILLING
        return ("system", "prompt") if leading and not marked else ("injected", marked or "system message")
    if part.origin not in ("", "user"):
        if "trigger" in part.origin:
            return "injected", COMPACTION_REQUEST
        return "injected", SUMMARY if "compact" in part.origin else marked or part.origin
    if part.kind != "text":
        return ("injected", SUMMARY) if part.name == "compaction" else ("user", part.name or "other")
    if marked and not part.origin:
        return "injected", marked
    if not part.origin and len(part.text) > 200 and _ASKS_FOR_SUMMARY.search(part.text, 0, 1000):
        return "injected", COMPACTION_REQUEST
    return "user", "text"


def purpose_in(text: str) -> str | None:
    """What the opening of a prompt says that a side call is for."""
    if _ASKS_FOR_TITLE.search(text, 0, 300):
        return "title"
    return "compaction" if _ASKS_FOR_SUMMARY.search(text, 0, 300) else None


def tool_status(part: Part) -> ToolStatus:
    """Only a flag or an exit code proves success; a result that merely shows no error is unknown."""
    text = part.text
    if part.failed:
        return "failed"
    # Clients put the exit code before or after the output. One in the middle is the output's own text.
    code = _EXIT_CODE.search(text, 0, _EDGE)
    if not code and len(text) > _EDGE:
        code = _EXIT_CODE.search(text, len(text) - _EDGE)
    if code:
        return "failed" if (code[1] or code[2]).strip("-0") else "success"
    if part.failed is False or _SUCCESS.match(text):
        return "success"
    return "failed" if _FAILURE.match(text) else "unknown"
