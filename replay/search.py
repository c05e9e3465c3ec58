"""Finds text in recordings. The store holds each message once, so its files are scanned as they are."""

import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from folding import layout
from folding.apis import Message
from folding.apis.view import objects_in, spelled, text_of
from folding.errors import DamagedError, LlmfoldError
from folding.frame import HASH_LENGTH
from folding.reader import Session, StoredCall
from folding.rows import ref_in, split_object
from replay.analysis.pieces import respaced

_AROUND = 60
_BLOCK = 1 << 20


@dataclass(frozen=True, slots=True)
class Hit:
    session: str
    seq: int  # the call where it first appeared
    where: str  # system, user, assistant, reasoning, tool call, tool result or tool definition
    path: str  # in the request; "reply" for the call's own reply
    offset: int
    before: str
    match: str
    after: str


class Query:
    """Literal text, in any letter case and either Unicode spelling of accents."""

    def __init__(self, text: str) -> None:
        if not text.strip():
            raise LlmfoldError("Give some text to search for.")
        forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")} | {text}
        self._pattern = re.compile("|".join(re.escape(form) for form in sorted(forms)), re.IGNORECASE)
        self._probes = [_probe(form) for form in forms]

    def may_match(self, raw: bytes) -> bool:
        """Whether stored JSON, however it is escaped, can hold the text. Never wrongly False."""
        lowered = raw.lower()
        return any(all(any(s in lowered for s in spellings) for spellings in probe) for probe in self._probes)

    def find(self, text: str) -> re.Match[str] | None:
        return self._pattern.search(text)


def _probe(text: str) -> list[set[bytes]]:
    """Groups of byte strings. JSON that holds the text has, once lower-cased, one string of each group."""
    groups = [{word.lower().encode()} for word in re.findall(r"[A-Za-z0-9_ .,:-]{2,}", text)]
    for character in dict.fromkeys(c for c in text if not c.isascii()):
        cases = {c for c in (character, character.lower(), character.upper(), character.upper().lower()) if len(c) == 1}
        cases |= {"ς"} if "σ" in cases else set()  # noqa: RUF001
        escapes = {b"\\u" + c.encode("utf-16-be", "surrogatepass")[:2].hex().encode() for c in cases if not c.isascii()}
        groups.append(escapes | {c.encode(errors="surrogatepass").lower() for c in cases})
    return sorted(groups, key=lambda group: -min(map(len, group)))[:6]


def _lines_that_may_match(path: Path, query: Query) -> Iterator[bytes]:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        if file.read(len(BOM_UTF8)) != BOM_UTF8:
            file.seek(0)
        while block := file.read(_BLOCK) + file.readline():
            if query.may_match(block):
                yield from filter(query.may_match, block.split(b"\n"))


def search(folder: Path, query: Query, problems: list[str]) -> Iterator[Hit]:
    """A session's hits, each once, in the order of its calls. What cannot be read is added to `problems`."""
    lines = _lines_that_may_match(folder / layout.OBJECTS, query)
    hashes = {stored[0] for line in lines if (stored := split_object(line))}
    in_replies = any(_lines_that_may_match(folder / layout.RESPONSES, query))
    if not (hashes or in_replies or any(_lines_that_may_match(folder / layout.REQUESTS, query))):
        return
    session = Session(folder)
    problems += [f"{session.id}: {problem}" for problem in session.problems]
    seen: set[tuple[str, str, int]] = set()
    for call in session.calls:
        try:
            texts = list(_request_texts(session, call, hashes))
        except DamagedError as error:
            problems.append(f"{session.id}: call {call.seq}: {error}")
            texts = []
        for where, path, call_id, text in [*texts, *(_reply_texts(call) if in_replies else ())]:
            if found := query.find(text):
                start, end = found.span()
                before, after = text[max(0, start - _AROUND) : start], text[end : end + _AROUND]
                # A system prompt with a clock in it is still the same prompt.
                same = (
                    re.sub(r"\w*\d\w*", "", before[-20:] + after[:20]) + found[0] if where == "system" else text.strip()
                )
                if (key := (where, call_id, hash(same))) not in seen:
                    seen.add(key)
                    yield Hit(session.id, call.seq, where, path, start, before, found[0], after)


_Text = tuple[str, str, str, str]  # where, path, call id, text


def _request_texts(session: Session, call: StoredCall, hashes: set[str]) -> Iterator[_Text]:
    """Takes each object out of `hashes` once it has been looked at."""
    api, row = call.api, call.request
    if row.get("tools") in hashes:
        hashes.discard(row["tools"])
        for tool in api.tools(session.objects.value(row["tools"])):
            yield "tool definition", tool.path, "", " ".join(spelled(value) for _, value in tool.fields)
    top = {}
    for key in (api.system_key, "input", "prompt"):
        value = row["top"].get(key)
        ref = ref_in(value) or ""
        if value and (not ref or ref in hashes):
            top[key] = session.objects.value(ref) if ref else value
            hashes.discard(ref)
    head = api.head(top)
    for message in filter(None, (head.system, head.prompt)):
        yield from _message_texts(message, "")
    for key in ("input", "prompt"):
        if key in head.parameters:
            yield "user", key, "", spelled(head.parameters[key])
    if (hashes and not hashes.isdisjoint(call.suffix)) or call.wire.get("spellings"):
        for index, ref in enumerate(call.suffix, row["prefixLen"]):
            if ref[:HASH_LENGTH] in hashes:
                hashes.discard(ref[:HASH_LENGTH])
                path = f"{call.wire.get('historyKey', 'messages')}[{index}]"
                yield from _message_texts(api.message(session.objects.value(ref)), path)


def _message_texts(message: Message, path: str) -> Iterator[_Text]:
    for part in message.parts:
        if part.kind == "tool-call":
            yield "tool call", path + part.path, part.call_id, f"{part.name} {respaced(part.text)}"
        elif part.kind == "tool-result":
            yield (
                "tool result",
                path + part.path,
                part.call_id,
                respaced(part.text) if "\\u" in part.text else part.text,
            )
        elif part.kind in ("text", "reasoning", "tools"):
            where = {"text": message.role, "reasoning": "reasoning", "tools": "tool definition"}[part.kind]
            yield where, path + part.path, "", part.text


def _reply_texts(call: StoredCall) -> Iterator[_Text]:
    for block in call.blocks + objects_in((call.response or {}).get("dropped")):
        if "arguments" in block:
            arguments = respaced(text_of(block["arguments"]))
            yield "tool call", "reply", text_of(block.get("id")), f"{text_of(block.get('name'))} {arguments}"
        else:
            text = text_of(block.get("text") or block.get("transcript"))
            yield "reasoning" if block.get("type") == "reasoning" else "assistant", "reply", "", text
    if failure := call.failure:
        yield "error", "reply", "", text_of(failure.get("message"))
