"""Reaches upstreams: trust, proxy variables, loops, and what to say when that fails."""

import asyncio
import ipaddress
import os
import socket
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cached_property, lru_cache

import aiohttp
from multidict import CIMultiDict

from proxy.call import Refusal, Route, Upstream
from proxy.guards import is_loopback
from proxy.headers import ADDED_TO_REQUESTS
from proxy.routing import target_url

CONNECT_SECONDS = 30
MAX_HEADER_BYTES = 256 << 10
MAX_HEADERS = 1000


@lru_cache(maxsize=256)
def proxy_for(upstream: Upstream) -> str | None:
    """From HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY. Loopback always goes direct."""
    proxies = urllib.request.getproxies()
    address = proxies.get(upstream.scheme) or proxies.get("all")
    if not address or is_loopback(upstream.host) or urllib.request.proxy_bypass(f"{upstream.host}:{upstream.port}"):
        return None
    for network in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(upstream.host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    if address.startswith("socks"):
        raise Refusal(502, "proxy_unsupported", "a proxy variable names a SOCKS proxy. Set HTTPS_PROXY to an HTTP one.")
    return address if "://" in address else f"http://{address}"


class Upstreams:
    """An HTTP client that adds, removes and decodes nothing. Make it inside a running loop."""

    def __init__(self) -> None:
        self.listening: list[tuple[str, int]] = []
        self._loops: dict[Upstream, bool] = {}
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=ADDED_TO_REQUESTS,
            auto_decompress=False,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
        )

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if os.path.isfile(bundle := os.environ.get("SSL_CERT_FILE", "")):  # macOS and Windows would not look
            context.load_verify_locations(bundle)
        return context

    async def close(self) -> None:
        await self._client.close()

    async def is_this_proxy(self, upstream: Upstream) -> bool:
        bound = [host for host, port in self.listening if port == upstream.port]
        if bound and upstream not in self._loops:
            try:
                found = await asyncio.get_running_loop().getaddrinfo(upstream.host, None, type=socket.SOCK_STREAM)
            except OSError:
                return False
            self._loops[upstream] = any(_reaches(family, str(info[0]), bound) for family, *_, info in found)
        return bool(bound) and self._loops[upstream]

    async def send(
        self, method: str, route: Route, headers: CIMultiDict[str], body: bytes | AsyncIterator[bytes] | None
    ) -> aiohttp.ClientResponse:
        """Returns when the reply's headers have arrived. Raises Refusal if they never do."""
        upstream = route.upstream
        if await self.is_this_proxy(upstream):
            raise loop_refusal(upstream)
        try:
            return await self._client.request(
                method,
                target_url(route),
                headers=headers,
                data=body,
                allow_redirects=False,
                proxy=proxy_for(upstream),
                ssl=self._trust if upstream.scheme == "https" else True,
            )
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise _explain(error, upstream) from None


def _reaches(family: int, address: str, bound: list[str]) -> bool:
    if address in bound or (ipaddress.ip_address(address).is_unspecified and any(map(is_loopback, bound))):
        return True
    if ("0.0.0.0" if family == socket.AF_INET else "::") in bound:
        with suppress(OSError), socket.socket(family) as probe:
            probe.bind((address, 0))  # only an address of this machine can be bound
            return True
    return False


def loop_refusal(upstream: Upstream) -> Refusal:
    advice = "Set the upstream to the model's server."
    return Refusal(
        508, "proxy_loop", f"the upstream {upstream.shown} is this proxy itself, so calls would loop. {advice}"
    )


def _explain(error: Exception, upstream: Upstream) -> Refusal:
    """In our own words: the text of aiohttp's exceptions can hold the query and the headers."""
    where = upstream.shown
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "not trusted")
        remedy = "If a company's own CA signed it, add that CA to the system's trust store or to SSL_CERT_FILE."
        return Refusal(502, "upstream_certificate", f"the certificate of {where} was refused ({why}). {remedy}")
    if isinstance(error, aiohttp.ClientSSLError):
        return Refusal(502, "upstream_tls", f"the TLS handshake with {where} failed. Does it speak plain http://?")
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        why = f"answered {error.status}" if isinstance(error, aiohttp.ClientHttpProxyError) else "cannot be reached"
        return Refusal(502, "proxy_failed", f"the proxy in HTTP_PROXY or HTTPS_PROXY {why}, on the way to {where}.")
    if isinstance(error, TimeoutError):
        return Refusal(504, "upstream_timeout", f"cannot reach the upstream {where}: the connection timed out.")
    if isinstance(error, aiohttp.ClientConnectorError):
        why = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "no connection"
        why = "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else why  # also on Windows
        why = "its host name is unknown" if isinstance(error, aiohttp.ClientConnectorDNSError) else why
        return Refusal(502, "upstream_unreachable", f"cannot reach the upstream {where}: {why}.")
    if isinstance(error, aiohttp.ClientConnectionError | OSError):
        return Refusal(502, "upstream_disconnected", f"the upstream {where} closed the connection without a reply.")
    return Refusal(502, "upstream_protocol", f"the upstream {where} did not answer in HTTP ({type(error).__name__}).")
