"""What `serve` prints: notices, and a line for each call."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from typing import TextIO

from proxy.call import Call
from replay.terminal import duration, plain

MAX_UNPRINTED = 10_000


def outcome(call: Call) -> str:
    reason = (call.reply.reason if call.reply else None) or {}
    if call.tunnelled:
        return "WebSocket relayed, not recorded"
    if failure := reason.get("failure"):
        status = f" {call.status}" if call.status >= 300 else ""
        target = f" at {call.route.shown}" if call.status == 404 else ""
        return f"{reason['kind']}{status}{target}: {str(failure.get('message'))[:200]}"
    if not call.api.is_step:
        return str(call.status)
    return str(reason.get("kind", "cut short"))


def call_line(call: Call) -> str:
    receipt, usage = call.receipt, (call.reply.usage if call.reply else None) or {}
    number = f"#{receipt.seq}" if receipt else "(lost)" if call.lost else "(held)" if call.queued else "(not recorded)"
    parts = [time.strftime("%H:%M:%S", time.localtime(call.at)), f"{call.session[:48]} {number}"]
    if receipt and receipt.model:
        parts.append(receipt.model[:48])
    if receipt and call.api.is_step:
        parts.append(f"+{receipt.new_messages}/{receipt.messages} msgs")
    else:
        parts.append(f"{call.method} {call.route.path[:80]}")
    if "inputTokens" in usage:
        prompt = usage["inputTokens"] + usage.get("cacheReadTokens", 0) + usage.get("cacheWriteTokens", 0)
        parts.append(f"{prompt:,} in" + (f", {usage['outputTokens']:,} out" if "outputTokens" in usage else ""))
        if prompt and "cacheReadTokens" in usage:
            parts.append(f"{usage['cacheReadTokens'] / prompt:.0%} cached")
    return "  ".join([*parts, duration(call.ms), outcome(call)])


class Console:
    """Prints from a thread of its own, so that a pipe that nobody reads stops neither calls nor recording."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lines: deque[str | None] = deque(maxlen=MAX_UNPRINTED)
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="console", daemon=True)
        self._thread.start()

    def say(self, text: str) -> None:
        self._lines.append(plain(text))
        if not self._wake.is_set():
            self._wake.set()

    def observe(self, call: Call) -> None:
        if call.recorded or call.lost or call.status >= 400:
            self.say(call_line(call))

    def close(self) -> None:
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
            with suppress(OSError, ValueError):
                # Past the stream's buffer, whose lock a blocked thread would still hold at exit.
                data = memoryview(text.encode(self._stream.encoding, "backslashreplace"))
                while data:
                    data = data[os.write(self._stream.fileno(), data) :]
