"""From the address that a client called to the upstream's."""

import re
from functools import lru_cache
from urllib.parse import unquote

from multidict import MultiMapping
from yarl import URL

from folding.address import has_version, target_path
from proxy.call import Refusal, Route, Upstream
from proxy.config import Config

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com/v1"

_PREFIXES = re.compile(r"(?:/s/([^/]+))?(?:/u/([^/]+))?(.*)", re.DOTALL)
_MESSAGES = re.compile(r"(?:/v1)?/messages(?:/|$)")
_MODELS = re.compile(r"/models(?:/[^/:]*)?$|/api/tags$|/props$")
_PARENT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.(?:[/\\;]|$)")


@lru_cache(maxsize=256)
def upstream_at(base: str, name: str | None = None) -> Upstream:
    url = URL(base)
    host, path = url.raw_host or "", url.raw_path.rstrip("/")
    return Upstream(
        name=name or host,
        origin=str(url.origin()),
        scheme=url.scheme,
        authority=url.raw_authority,
        host=host,
        port=url.port or 0,
        path=path,
        query=url.raw_query_string,
        has_version=has_version(path),
    )


def route(config: Config, target: str, headers: MultiMapping[str]) -> Route:
    """`target` is the request line's, still percent-encoded."""
    full_path, mark, query = target.partition("?")
    match = _PREFIXES.fullmatch(full_path)
    if not match or not target.startswith("/"):
        raise Refusal(400, "bad_target", "this is a reverse proxy: set it as the base URL, not as HTTP_PROXY.")
    if _PARENT_SEGMENT.search(unquote(full_path)):
        raise Refusal(400, "bad_path", "a path may not have a `..` segment.")
    session, name, path = match.groups()
    if name and not session and path.startswith("/s/"):
        raise Refusal(400, "bad_path", "the session comes before the upstream: /s/NAME/u/NAME/v1.")
    if name:
        name = unquote(name)
        if name not in config.upstreams:
            known = ", ".join(config.upstreams) or "none"
            raise Refusal(404, "unknown_upstream", f"no upstream {name!r} in the config's `upstreams` ({known}).")
        upstream = upstream_at(config.upstreams[name], name)
    elif config.upstream:
        upstream = upstream_at(config.upstream)
    else:
        # Anthropic's clients mark every call, so their key reaches no other vendor on other paths either.
        upstream = upstream_at(ANTHROPIC if "anthropic-version" in headers or _MESSAGES.match(path) else OPENAI)
    return Route(
        session=unquote(session, errors="surrogateescape") if session else None,
        upstream=upstream,
        path=path or "/",
        query=query if mark else None,
        target_path=target_path(upstream.path, path),
    )


def target_url(route: Route) -> URL:
    """Built from encoded parts, with the query in the path, so that nothing is re-quoted or dropped."""
    upstream = route.upstream
    query = "&".join(filter(None, [upstream.query, route.query]))
    path = route.target_path + ("?" + query if query or route.query is not None else "")
    return URL.build(scheme=upstream.scheme, authority=upstream.authority, path=path, encoded=True)


def is_recorded(method: str, path: str) -> bool:
    return method not in ("HEAD", "OPTIONS") and not (method == "GET" and _MODELS.search(path))
