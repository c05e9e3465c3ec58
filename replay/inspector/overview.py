"""What the page shows of a whole session: a row for each call, its threads, its totals and its findings."""

from collections.abc import Iterable
from dataclasses import replace

from folding.apis.view import text_of
from folding.jsonvalue import JsonObject
from folding.layout import folder_name
from replay.analysis import Analysis, to_json
from replay.analysis.explain import explain
from replay.analysis.model import SOURCE_NAMES, Call


def overview(analysis: Analysis, calls: list[Call], rows: Iterable[Call]) -> JsonObject:
    """The session as far as it consists of `calls`, with a row for each of `rows`."""
    session = analysis.session
    turns = {(call.thread, call.turn) for call in calls}
    shown = {thread for thread, _ in turns}
    threads = [thread for thread in analysis.threads if thread.id in shown]
    main_first = sorted(threads, key=lambda thread: thread.kind != "main")
    titles = (turn.prompt for thread in main_first for turn in thread.turns if (thread.id, turn.number) in turns)
    parent = text_of(session.info.get("parentSession"))
    return {
        "id": session.id,
        "folder": session.folder.name,
        "title": next(filter(None, titles), ""),
        "client": text_of(session.info.get("client")),
        "parentFolder": folder_name(parent) if parent else None,
        "totals": to_json(analysis.totals(calls)),
        "problems": analysis.problems,
        "threads": [
            {
                "id": thread.id,
                "kind": thread.kind,
                "spawnedBy": thread.spawned_by,
                "prompts": [turn.prompt if (thread.id, turn.number) in turns else None for turn in thread.turns],
            }
            for thread in threads
        ],
        "rows": [_row(analysis, call) for call in rows],
    }


def _row(analysis: Analysis, call: Call) -> JsonObject:
    sizes = analysis.source_bytes(call.seq)
    row = {
        "seq": call.seq,
        "did": call.did,
        "tool": call.tool_runs[0].name if len(call.tool_runs) == 1 else None,
        "outcome": call.outcome,
        "failed": call.failed,
        "messages": call.message_count,
        "tokens": call.tokens.total,
        "ms": call.ms,
        "thread": call.thread,
        "turn": call.turn,
        "segment": call.segment,
        "compacted": call.step and analysis.context(call.seq).compacted,
        "retriedBy": call.retried_by,
        "failedTools": sum(run.status == "failed" for run in call.tool_runs) or None,
        "damage": call.damage,
        "bytes": [sizes.get(source, 0) for source in SOURCE_NAMES] if call.step else None,
    }
    return {key: value for key, value in row.items() if value is not None and value is not False}


def findings(analysis: Analysis, calls: list[Call]) -> JsonObject:
    """Those that concern one of `calls`. A cache break's own facts come with its call."""
    explained, seqs = explain(analysis), {call.seq for call in calls}
    found = []
    for finding in explained.findings:
        if ours := [seq for seq in finding.calls if seq in seqs]:
            place = finding.example.seq if finding.example and finding.example.seq in seqs else ours[0]
            found.append(to_json(replace(finding, calls=ours, example=None)) | {"seq": place})
    breaks = [to_json(item) for item in explained.cache_breaks if item.seq in seqs]
    return {"findings": found, "breaks": breaks, "notes": explained.notes}
