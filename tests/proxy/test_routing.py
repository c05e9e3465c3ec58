from pathlib import Path

import pytest
from multidict import CIMultiDict

from proxy.call import Refusal
from proxy.config import Config
from proxy.routing import route, target_url
from tests.builders import chat_request


def target(path, headers=(), **config):
    return str(target_url(route(Config(Path(), **config), path, CIMultiDict(headers))))


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("http://h", "/v1/x", "http://h/v1/x"),
        ("http://h/v1/", "/v1/x", "http://h/v1/x"),
        ("http://h/v1", "/x", "http://h/v1/x"),
        ("http://h/v1", "/v1beta/x", "http://h/v1/v1beta/x"),
        ("http://h/api/paas/v4", "/s/a/v1/x", "http://h/api/paas/v4/x"),
        ("http://h/v1beta/openai", "/v1/x", "http://h/v1beta/openai/x"),
        ("http://h/anthropic", "/v1/messages?beta=true", "http://h/anthropic/v1/messages?beta=true"),
        ("http://h/d?api-version=1", "/x?a=%2f", "http://h/d/x?api-version=1&a=%2f"),
        ("http://h", "//other.invalid/x?", "http://h//other.invalid/x?"),
        ("http://[::1]:8", "/s/a", "http://[::1]:8/"),
    ],
)
def test_the_target_is_the_base_plus_the_path(base, path, expected):
    """The client's /v1 is dropped where the base has a version, and nothing is re-quoted."""
    assert target(path, upstream=base) == expected


def test_with_no_upstream_each_api_goes_to_its_vendor():
    """An Anthropic client's key does not reach OpenAI on other paths either."""
    assert target("/v1/responses") == "https://api.openai.com/v1/responses"
    assert target("/v1/messages/count_tokens") == "https://api.anthropic.com/v1/messages/count_tokens"
    assert target("/v1/models", {"Anthropic-Version": "1"}) == "https://api.anthropic.com/v1/models"


@pytest.mark.parametrize(
    "path", ["/v1/../x", "/v1/%2e%2E/x", "/v1/..%2fx", "/v1/..", "http://other.invalid/", "/u/no/v1"]
)
def test_a_client_cannot_leave_the_base(path):
    """Parent segments, whole URLs and unknown upstream names are refused."""
    with pytest.raises(Refusal):
        target(path, upstream="http://h/gw/v1")


async def test_gateway_paths(start_proxy, upstream):
    """Known and unknown paths are forwarded and recorded, under the upstream's name. Model lists are only forwarded."""
    running = await start_proxy(upstreams={"gw": f"http://127.0.0.1:{upstream.port}/gw/v1"})
    for method, path in [("POST", "responses"), ("POST", "new-thing"), ("GET", "models")]:
        await running.post(b"{}", f"/u/gw/v1/{path}", method=method)
    assert [seen.target for seen in upstream.seen] == ["/gw/v1/responses", "/gw/v1/new-thing", "/gw/v1/models"]
    rows = [(call.request["provider"], call.wire["path"]) for call in (await running.session()).calls]
    assert rows == [("gw", "/v1/responses"), ("gw", "/v1/new-thing")]


@pytest.mark.parametrize(
    ("header", "value", "key"),
    [
        ("Origin", "https://page.invalid", "allowedOrigins"),
        ("Origin", "http://localhost.page.invalid", "allowedOrigins"),
        ("Origin", "null", "allowedOrigins"),
        ("Host", "page.invalid:8484", "allowedHosts"),
    ],
)
async def test_web_pages_are_kept_out(running, upstream, header, value, key):
    """The refusal names the config key that allows them."""
    response, body = await running.post(chat_request(), headers={header: value})
    assert (response.status, key.encode() in body, upstream.seen) == (403, True, [])
    running.proxy.source.file.update({key: [value.upper()]})
    assert (await running.post(chat_request(), headers={header: value}))[0].status == 200


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://localhost:3000"}, {"Origin": "vscode-webview://x"}, {"Host": "host.docker.internal:1"}],
)
async def test_local_callers_are_let_in(running, headers):
    """Loopback pages, editors and containers on this machine need no setting."""
    assert (await running.post(chat_request(), headers=headers))[0].status == 200


async def test_our_own_pages_are_never_forwarded(running, upstream):
    """Not even unknown ones."""
    paths = ["/_llmfold/health", "/_llmfold/other"]
    assert [(await running.post(None, path, session=None, method="GET"))[0].status for path in paths] == [200, 404]
    assert upstream.seen == []
