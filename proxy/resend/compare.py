"""Two replies side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from folding.apis.view import spelled
from folding.jsonvalue import JsonObject
from folding.reader import Session
from replay.analysis import Analysis, Prices, Tokens
from replay.tables import NOT_RECORDED, columns, fitting, money, percent, styled, width_of
from replay.terminal import duration, plain

_LABEL = 13


@dataclass(frozen=True)
class Answer:
    session: str
    seq: int
    upstream: str | None
    model: str | None
    status: int | None
    outcome: str
    error: str | None
    tokens: Tokens
    first_token_ms: int | None
    ms: int | None
    cost: float | None
    blocks: list[JsonObject]


def answer_of(session: Session, seq: int, prices: Prices) -> Answer:
    stored, call = session.call(seq), Analysis(session, prices).call(seq)
    wire = stored.response_wire
    return Answer(
        session=session.id,
        seq=seq,
        upstream=stored.wire.get("upstream"),
        model=call.model,
        status=wire.get("status"),
        outcome=call.outcome,
        error=stored.failure.get("message"),
        tokens=call.tokens,
        first_token_ms=wire.get("firstTokenMs"),
        ms=call.ms,
        cost=call.cost,
        blocks=stored.blocks,
    )


def _said(answer: Answer) -> str:
    """Without call ids, which differ every time."""
    paragraphs = []
    for block in answer.blocks:
        kind, text = block.get("type"), spelled(block.get("text") or block.get("transcript"))
        if "arguments" in block:
            paragraphs.append(f"→ {block.get('name')}({block['arguments']})")
        else:
            paragraphs.append(text if kind == "text" else f"[{kind}] {text}")
    if answer.error:
        paragraphs.append(f"[error] {answer.error}")
    return "\n\n".join(paragraphs)


def _prompt(tokens: Tokens) -> str:
    cached = f" ({percent(tokens.hit_rate)} cached)" if tokens.hit_rate is not None else ""
    return NOT_RECORDED if tokens.prompt is None else f"{tokens.prompt:,}{cached}"


_ROWS: dict[str, Callable[[Answer], str]] = {
    "Call": lambda a: f"{a.session} #{a.seq}",
    "Upstream": lambda a: a.upstream or "-",
    "Model": lambda a: a.model or "-",
    "Outcome": lambda a: a.outcome + (f" {a.status}" if (a.status or 0) >= 300 else ""),
    "Tokens in": lambda a: _prompt(a.tokens),
    "Tokens out": lambda a: NOT_RECORDED if a.tokens.output is None else f"{a.tokens.output:,}",
    "First token": lambda a: "-" if a.first_token_ms is None else duration(a.first_token_ms),
    "Time": lambda a: "-" if a.ms is None else duration(a.ms),
    "Cost": lambda a: money(a.cost),
    "Reply": _said,
}


def _folded(text: str, width: int) -> Iterator[str]:
    """Nothing is cut off: a line breaks at a space if it has one."""
    for line in plain(text.replace("\r\n", "\n").expandtabs(4), keep="\n").split("\n"):
        start = 0
        while start + len(part := fitting(line[start : start + 2 * width], width)) < len(line):
            part = part[: part.rfind(" ") + 1] if " " in part.lstrip() else part
            yield part
            start += len(part)
        yield part


def side_by_side(recorded: Answer, resent: Answer) -> Iterator[str]:
    width = (columns() - _LABEL - 2) // 2
    yield styled(" " * _LABEL + "Recorded".ljust(width + 2) + "Resent", "bold")
    for label, cell in _ROWS.items():
        pairs = zip_longest(_folded(cell(recorded), width), _folded(cell(resent), width), fillvalue="")
        for number, (left, right) in enumerate(pairs):
            head = styled(label.ljust(_LABEL), "dim") if not number else " " * _LABEL
            yield (head + left + " " * (width + 2 - width_of(left)) + right).rstrip()
    if recorded.blocks and _said(recorded) == _said(resent):
        yield "The replies say the same."
