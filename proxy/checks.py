"""The kinds of value that a config holds. pydantic enforces them, but naming them does not import it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from yarl import URL


@dataclass(frozen=True)
class Check:
    """A function that returns the value to keep, or raises ValueError. `raw` runs it before the type is checked."""

    function: Callable[[Any], Any]
    raw: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import AfterValidator, BeforeValidator

        validator = BeforeValidator(self.function) if self.raw else AfterValidator(self.function)
        return validator.__get_pydantic_core_schema__(source, handler)


def _requiring(condition: Callable[[Any], object], demand: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not condition(value):
            raise ValueError(f"must {demand}")
        return value

    return check


def check_base_url(text: str) -> str:
    """The messages never quote the URL, which may hold a key."""
    try:
        url = URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and url.port and " " not in url.host
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("must be an http:// or https:// URL, such as http://localhost:11434/v1")
    if url.user or url.password:
        raise ValueError("must not hold a user name or password; the client's own key is passed on")
    return str(url.with_fragment(None))


def size_in_bytes(value: object) -> int:
    """From a number, or from text such as "10GB" or "64 MiB"."""
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not found:
        raise ValueError('must be a number of bytes, or a size such as "10GB"')
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


check_host = _requiring(str.strip, "not be empty")
check_port = _requiring(lambda port: 0 <= port <= 65535, "be from 0 to 65535")

_NUMBER = Check(_requiring(lambda value: not isinstance(value, bool), "be a number"), raw=True)  # `true` is not 1
_POSITIVE = Check(_requiring(lambda number: number > 0, "be more than 0"))
ANY_CASE = Check(lambda word: word.strip().lower() if isinstance(word, str) else word, raw=True)

Amount = Annotated[float, _NUMBER, Check(_requiring(lambda number: number >= 0, "not be negative"))]
BaseUrl = Annotated[str, Check(check_base_url)]
Days = Annotated[float, _NUMBER, _POSITIVE]
Host = Annotated[str, Check(check_host)]
Name = Annotated[str, ANY_CASE]
Port = Annotated[int, _NUMBER, Check(check_port)]
Size = Annotated[int, Check(size_in_bytes, raw=True), _POSITIVE]
