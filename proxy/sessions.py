"""Which session a call belongs to."""

import re
import time
from dataclasses import dataclass

from multidict import MultiMapping

from proxy.call import Call

IDLE_SECONDS = 15 * 60
MAX_BYTES = 256 << 20
MAX_CLIENTS = 10_000

_PRODUCT = re.compile(r"[^/\s(]{1,40}")


def client_of(headers: MultiMapping[str]) -> str:
    """The User-Agent's first product."""
    product = _PRODUCT.match(headers.get("User-Agent", ""))
    return product[0] if product else "unknown"


def first_header(headers: MultiMapping[str], names: list[str]) -> str | None:
    for name in names:
        if value := headers.get(name):
            return value
    return None


@dataclass(slots=True)
class _Automatic:
    name: str
    last_used: float
    open_calls: int = 0


class AutomaticSessions:
    """One session for each client that names none, until it idles or grows large."""

    def __init__(self) -> None:
        self._by_client: dict[tuple[str, str], _Automatic] = {}
        self._by_name: dict[str, _Automatic] = {}

    def enter(self, client: str, address: str) -> str:
        # One program's sync and async clients are one client.
        key, now = (client.removeprefix("Async"), address), time.time()
        session = self._by_client.pop(key, None)
        full = session is not None and session.name not in self._by_name
        if session is None or full or (not session.open_calls and now - session.last_used > IDLE_SECONDS):
            stem = re.sub(r"[^a-z0-9._]+", "-", "-".join(key).lower()).strip("-.")
            name = stem + time.strftime("-%Y%m%d-%H%M%S")
            if session:
                self._by_name.pop(session.name, None)
                name = f"{name}-next" if name == session.name else name
            session = self._by_name[name] = _Automatic(name, now)
        self._by_client[key] = session
        if len(self._by_client) > MAX_CLIENTS:
            self._by_name.pop(self._by_client.pop(next(iter(self._by_client))).name, None)
        session.open_calls += 1
        return session.name

    def leave(self, name: str) -> None:
        if session := self._by_name.get(name):
            session.open_calls -= 1
            session.last_used = time.time()

    def observe(self, call: Call) -> None:
        if call.session_bytes >= MAX_BYTES:
            self._by_name.pop(call.session, None)
