"""What `serve` prints: notices, and a line for each call."""

import json
import re
import threading
import time
from collections import deque
from contextlib import suppress
from typing import TextIO

from folding.jsonvalue import JsonObject
from folding.layout import timestamp
from proxy.call import Call
from replay.terminal import duration, plain

MAX_UNPRINTED = 10_000
_CODE = re.compile(r"[\w.-]{1,60}")


def outcome_kind(call: Call) -> str:
    """One of a few fixed words."""
    reason = call.reply.reason if call.reply else None
    if reason:
        return str(reason["kind"])
    return "error" if call.status >= 400 else "cut" if call.api.is_step else "stop"


def failure_code(call: Call) -> str | None:
    """Unlike an upstream's message, which may quote the prompt, this is safe in a log."""
    failure = ((call.reply.reason if call.reply else None) or {}).get("failure")
    if not failure:
        return None
    code = str(failure.get("code"))
    return code if _CODE.fullmatch(code) else "UNKNOWN"


def own_failure(call: Call) -> str | None:
    """What went wrong, where the words are llmfold's own. A 400 is left out: a cassette's miss quotes the request."""
    if call.cut:
        return call.cut.message
    return _message(call) if call.ended_by == "proxy" and call.status > 400 and failure_code(call) else None


def _message(call: Call) -> str:
    assert call.reply and call.reply.reason
    return str(call.reply.reason["failure"].get("message"))[:400]


def prompt_tokens(usage: JsonObject) -> int:
    return int(usage.get("inputTokens", 0) + usage.get("cacheReadTokens", 0) + usage.get("cacheWriteTokens", 0))


def outcome(call: Call, *, quote: bool = True) -> str:
    """With `quote`, an error is told in the upstream's words."""
    if call.tunnelled:
        return "WebSocket relayed, not recorded"
    if code := failure_code(call):
        status = f" {call.status}" if call.status >= 300 else ""
        target = f" at {call.route.shown}" if call.status == 404 else ""
        return f"{outcome_kind(call)}{status}{target}: {_message(call) if quote else own_failure(call) or code}"
    return outcome_kind(call) if call.api.is_step else str(call.status)


def record_state(call: Call) -> str:
    if call.played:
        return "played"
    return "lost" if call.lost else "stored" if call.receipt else "held" if call.queued else "not recorded"


def call_line(call: Call, *, quote: bool = True) -> str:
    receipt, usage = call.receipt, (call.reply.usage if call.reply else None) or {}
    number = f"#{receipt.seq}" if receipt else f"({record_state(call)})"
    parts = [time.strftime("%H:%M:%S", time.localtime(call.at)), f"{call.session[:48]} {number}"]
    if receipt and receipt.model:
        parts.append(receipt.model[:48])
    if receipt and call.api.is_step:
        parts.append(f"+{receipt.new_messages}/{receipt.messages} msgs")
    else:
        parts.append(f"{call.method} {call.route.path[:80]}")
    if "inputTokens" in usage:
        prompt = prompt_tokens(usage)
        parts.append(f"{prompt:,} in" + (f", {usage['outputTokens']:,} out" if "outputTokens" in usage else ""))
        if prompt and "cacheReadTokens" in usage:
            parts.append(f"{usage['cacheReadTokens'] / prompt:.0%} cached")
    return "  ".join([*parts, duration(call.ms), outcome(call, quote=quote)])


def call_fields(call: Call) -> JsonObject:
    receipt, code = call.receipt, failure_code(call)
    fields = {
        "session": call.session[:200],
        "seq": receipt and receipt.seq,
        "record": record_state(call),
        "method": call.method,
        "target": call.route.shown[:200],
        "model": receipt and receipt.model and receipt.model[:200],
        "messages": receipt and receipt.messages,
        "newMessages": receipt and receipt.new_messages,
        "status": call.status or None,
        "outcome": outcome_kind(call),
        "code": code,
        "error": code and own_failure(call),
        "ms": call.ms,
        "firstTokenMs": call.first_token_ms,
        "usage": call.reply and call.reply.usage,
    }
    return {key: value for key, value in fields.items() if value is not None}


def _json_line(at: float, event: str, fields: JsonObject) -> str:
    return json.dumps({"at": timestamp(at), "event": event, **fields}, separators=(",", ":"))


class Console:
    """Prints from a thread of its own, so that a pipe that nobody reads stops neither calls nor recording."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._as_json = False
        self._early: list[str] | None = []  # notices about the config, which itself says how to print them
        self._quote = stream.isatty()  # anything else may be a log
        self._lines: deque[str | None] = deque(maxlen=MAX_UNPRINTED)
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="console", daemon=True)
        self._thread.start()

    def open(self, *, as_json: bool) -> None:
        early, self._early, self._as_json = self._early, None, as_json
        for text in early or ():
            self.say(text)

    def say(self, text: str) -> None:
        if self._early is not None:
            self._early.append(text)
        else:
            self._print(_json_line(time.time(), "notice", {"message": text.strip()}) if self._as_json else plain(text))

    def observe(self, call: Call) -> None:
        if call.recorded or call.played or call.lost or call.status >= 400:
            if self._as_json:
                self._print(_json_line(call.at, "call", call_fields(call)))
            else:
                self._print(plain(call_line(call, quote=self._quote)))

    def _print(self, line: str) -> None:
        self._lines.append(line)
        if not self._wake.is_set():
            self._wake.set()

    def close(self) -> None:
        self.open(as_json=self._as_json)
        self._lines.append(None)
        self._wake.set()
        self._thread.join(1)

    def _run(self) -> None:
        lines: list[str | None] = []
        while None not in lines:
            self._wake.wait()
            time.sleep(0.02)  # the rest of the recorder's batch
            self._wake.clear()
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            text = "".join(f"{line}\n" for line in lines if line is not None)
            # Past the stream's own buffer, whose lock a blocked thread would still hold at exit.
            with suppress(OSError, ValueError), open(self._stream.fileno(), "wb", closefd=False) as output:
                output.write(text.encode(self._stream.encoding, "backslashreplace"))
