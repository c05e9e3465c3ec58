"""Where a call goes: the upstream's base, then the client's path. Routing and the readers of a row must agree on it."""

import re

_VERSIONED = re.compile(r"/v\d+[a-z0-9]*(?:/[^/]+)?$")


def has_version(base_path: str) -> bool:
    return bool(_VERSIONED.search(base_path))


def target_path(base_path: str, path: str) -> str:
    """The client's `/v1` gives way to the base's own version."""
    if has_version(base_path) and (path == "/v1" or path.startswith("/v1/")):
        path = path[3:]
    return base_path + path or "/"
