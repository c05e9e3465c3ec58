"""Keeps web pages out: they could spend a local upstream's time, or fill the disk."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from multidict import MultiMapping

from proxy.call import Refusal
from proxy.config import Config


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@lru_cache(maxsize=256)
def _host_of(authority: str) -> str:
    try:
        return (urlsplit("//" + authority).hostname or "").rstrip(".")
    except ValueError:
        return ""


def check_caller(config: Config, headers: MultiMapping[str], *, on_loopback: bool) -> None:
    origin = headers.get("Origin", "").lower()
    scheme, _, authority = origin.partition("://")
    foreign = origin == "null" or (scheme in ("http", "https") and not is_loopback(_host_of(authority)))
    if foreign and origin not in [allowed.rstrip("/") for allowed in config.allowed_origins]:
        raise Refusal(
            403, "origin_not_allowed", f"web pages are kept out. To allow {origin}, add it to `allowedOrigins`."
        )
    if on_loopback and "Host" in headers:
        host = _host_of(headers["Host"])
        if not is_loopback(host) and host not in ("host.docker.internal", *map(_host_of, config.allowed_hosts)):
            raise Refusal(
                403, "host_not_allowed", f"{host} is not this machine. To allow it, add it to `allowedHosts`."
            )
