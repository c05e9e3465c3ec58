"""`llmfold replay`"""

import sys
from pathlib import Path

import click

from folding import layout
from folding.errors import LlmfoldError
from folding.reader import Session, StoredCall
from proxy.commands.common import check_outside_sessions, dir_option, json_option, open_session, session_argument
from replay.terminal import json_bytes, plain, print_bytes, print_json, say


@click.command()
@session_argument
@click.option("--summary", is_flag=True, help="List the calls.")
@click.option("--verify", is_flag=True, help="Prove every call by its hashes. Exits 1 if one is bad.")
@click.option("--seq", type=int, metavar="N", help="The call to print. Default: the last.")
@click.option("--response", is_flag=True, help="Print the reply, in the API's non-streaming shape.")
@click.option("--raw", is_flag=True, help="Print the exact bytes.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the request or reply to a file.")
@json_option
@dir_option
def command(
    name: str,
    summary: bool,
    verify: bool,
    seq: int | None,
    response: bool,
    raw: bool,
    out: Path | None,
    as_json: bool,
    directory: str | None,
) -> None:
    """Rebuild a request or a reply, list a session's calls, or prove them.

    SESSION is an id, the start of one, `latest`, or a folder.
    """
    wants_body = seq is not None or response or raw or out is not None
    if wants_body and (summary or (verify and as_json)):
        raise click.UsageError("--seq, --response, --raw and --out print one call; leave out --summary and --json.")
    session = open_session(directory, name)
    if summary or verify:
        ok = _report(session, summary=summary, verify=verify, as_json=as_json, aside=wants_body)
        if not ok or not wants_body:
            sys.exit(0 if ok else 1)
    call = session.call(seq)
    if seq is None and session.problems:
        say(f"{session.problems[-1]}; this is call {call.seq}.")
    body = _body(session, call, response=response, raw=raw)
    if out is None or str(out) == "-":
        print_bytes(body)
    else:
        check_outside_sessions(out)
        with open(out, "wb", opener=layout.private) as file:
            file.write(body)


def _report(session: Session, *, summary: bool, verify: bool, as_json: bool, aside: bool) -> bool:
    verdict = None
    if verify:
        from replay.verify import verify as verify_session

        verdict = verify_session(session)
    if summary:
        from proxy.commands.pricing import configured_prices
        from replay.summary import print_summary

        print_summary(session, as_json, {"verify": verdict.to_json()} if verdict else None, configured_prices())
    elif verdict and as_json:
        print_json(verdict.to_json())
    if verdict and not as_json:
        print("\n".join(map(plain, verdict.lines())), file=sys.stderr if aside else sys.stdout)
    return verdict is None or verdict.ok


def _body(session: Session, call: StoredCall, *, response: bool, raw: bool) -> bytes:
    if raw:
        wire = call.response_wire if response else call.wire
        for flag, note in (("redacted", "secrets are masked"), ("truncated", "only the start was stored")):
            if wire.get(flag):
                say(f"in this body, {note}.")
        return session.response_body(call)[0] if response else session.request_bytes(call)
    if response:
        from replay.reply import reply_document

        return json_bytes(reply_document(session, call))
    try:
        return json_bytes(session.request_value(call))
    except ValueError:
        what = "is not JSON. --raw gives its bytes" if call.wire["length"] else "has no body"
        raise LlmfoldError(f"Call {call.seq} ({call.wire['method']} {call.wire['path']}) {what}.") from None
