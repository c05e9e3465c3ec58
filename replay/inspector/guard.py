"""Who may ask, and what a browser may do with the answer."""

import hmac
import ipaddress
from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data: blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(token: str, hosts: Collection[str]) -> Middleware:
    """The token travels in the query. A cookie would also go to every other port of this machine."""
    names = {"localhost", *(host.lower() for host in hosts)}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_our_name(request, names):
            raise web.HTTPForbidden(text="The Host header does not name this machine.\n")
        if request.headers.get("Origin", own := f"{request.scheme}://{request.host}") != own:
            raise web.HTTPForbidden(text="Other web pages are kept out.\n")
        given = request.query.get("token", "").encode(errors="replace")
        if not request.path.startswith("/static/") and not hmac.compare_digest(given, token.encode()):
            raise web.HTTPUnauthorized(text="Open the address that llmfold printed, with its token.\n")
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _is_our_name(request: web.Request, names: set[str]) -> bool:
    """Loopback, the address that the request came to, or the name that we listen on: none can be rebound."""
    try:
        host = (request.url.host or "").rstrip(".")
        if host in names or host.endswith(".localhost"):
            return True
        arrived_at = request.get_extra_info("sockname", [""])[0]
        return ipaddress.ip_address(host).is_loopback or host == arrived_at
    except ValueError:
        return False
