"""JSON as JavaScript reads and writes it, which the store's hashes depend on."""

import json
import math
from typing import Any, NoReturn

import orjson

Json = Any
JsonObject = dict[str, Any]

MAX_DEPTH = 256
_EXACT_INTEGERS = 2**53


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def loads(data: bytes | bytearray | str) -> Json:
    """Parse JSON or raise ValueError. Unlike orjson alone, accepts lone surrogates and `1e999`."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return DECODER.decode(data if isinstance(data, str) else data.decode())
        except RecursionError:
            raise ValueError("JSON is nested too deeply") from None


def dumps(value: Json, *, indent: bool = False) -> bytes:
    """Write JSON in key order. Unlike orjson alone, accepts lone surrogates and integers of any size."""
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2 if indent else 0)
    except orjson.JSONEncodeError:
        separators = (",", ": " if indent else ":")
        text = json.dumps(_finite(value), ensure_ascii=False, indent=2 if indent else None, separators=separators)
        return text.encode(errors="backslashreplace")


def _finite(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def key_order(key: str) -> bytes:
    """JavaScript sorts by UTF-16 code unit, not by code point."""
    return key.encode("utf-16-be", "surrogatepass")


def canonical(value: Json, depth: int = 0) -> bytes:
    """The one spelling of a value that is hashed: sorted keys, no whitespace, numbers as doubles."""
    if depth > MAX_DEPTH:
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} deep")
    kind = type(value)
    if kind is dict:
        keys = sorted(value) if "".join(value).isascii() else sorted(value, key=key_order)
        return b"{%b}" % b",".join([b"%b:%b" % (dumps(key), canonical(value[key], depth + 1)) for key in keys])
    if kind is list:
        return b"[%b]" % b",".join([canonical(item, depth + 1) for item in value])
    if isinstance(value, float) or (kind is int and abs(value) > _EXACT_INTEGERS):
        return _double(float(str(value))).encode()  # through text, so that a huge integer becomes infinity
    return dumps(value)


def _double(number: float) -> str:
    """ECMAScript's Number::toString. Python finds the same shortest digits, but lays them out differently."""
    if not math.isfinite(number):
        return "null"
    if number <= 0:
        return "-" + _double(-number) if number else "0"
    mantissa, _, exponent = repr(number).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).lstrip("0")
    point = len(digits) - len(fraction) + int(exponent or 0)
    digits = digits.rstrip("0")
    if len(digits) <= point <= 21:
        return digits.ljust(point, "0")
    if 0 < point <= 21:
        return f"{digits[:point]}.{digits[point:]}"
    if -6 < point <= 0:
        return f"0.{'0' * -point}{digits}"
    return f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{point - 1:+d}"
