import json
import ssl

import pytest
import trustme

from folding.errors import LlmfoldError
from proxy.routing import upstream_at
from proxy.upstream import proxy_for
from tests.benchmarks.contenders import free_port
from tests.builders import MockUpstream, chat_request

HI = chat_request("Hi")


@pytest.fixture(autouse=True)
def fresh_proxy_variables():
    proxy_for.cache_clear()
    yield
    proxy_for.cache_clear()


async def assert_recorded_error(running, status, *words):
    response, body = await running.post(HI)
    message = json.loads(body)["error"]["message"]
    assert response.status == status and all(word in message for word in words), message
    call = (session := await running.session()).call()
    failure = call.response["reason"]["failure"]
    assert (session.request_bytes(call), failure["message"], failure["status"]) == (HI, message, status)
    assert call.response_wire["endedBy"] == "proxy"
    return session


async def test_an_unreachable_upstream(start_proxy):
    """The client gets an OpenAI-shaped 502 that names the address and the cause, and it is recorded."""
    base = f"http://127.0.0.1:{free_port()}/v1"
    await assert_recorded_error(await start_proxy(upstream=base), 502, base, "refused")


@pytest.mark.parametrize(
    ("answer", "words"), [(b"", "without a reply"), (b"SSH-2.0\r\n\r\n", "did not answer in HTTP")]
)
async def test_an_upstream_that_speaks_no_http(running, upstream, answer, words):
    """It gets a 502 that says so."""

    async def respond(_, writer):
        writer.write(answer)
        writer.close()

    upstream.respond = respond
    await assert_recorded_error(running, 502, words)


async def test_a_companys_own_ca(start_proxy, tmp_path, monkeypatch):
    """Until it is trusted, a recorded 502 names the certificate and the remedy."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    secure = await MockUpstream().start(context)
    await assert_recorded_error(await start_proxy(upstream=secure.url), 502, "certificate", "SSL_CERT_FILE")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    running = await start_proxy(upstream=secure.url)
    assert [(await running.post(HI))[0].status for _ in range(3)] == [200] * 3
    await secure.stop()


async def test_proxy_variables(start_proxy, upstream, monkeypatch):
    """A loopback upstream goes direct, and a remote one through the proxy."""
    gateway = await MockUpstream().start()
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{gateway.port}")
    running = await start_proxy(upstreams={"remote": "http://model.invalid/v1"})
    await running.post(HI)
    await running.post(HI, "/u/remote/v1/chat/completions?a=%2f")
    assert [seen.target for seen in upstream.seen] == ["/v1/chat/completions"]
    assert [seen.target for seen in gateway.seen] == ["http://model.invalid/v1/chat/completions?a=%2f"]
    await gateway.stop()


@pytest.mark.parametrize(
    ("base", "direct"),
    [
        ("https://a.invalid", True),
        ("https://b.invalid:8", True),
        ("https://b.invalid", False),
        ("http://192.0.2.7", True),
    ],
)
def test_no_proxy(monkeypatch, base, direct):
    """Names, ports and address ranges all count."""
    monkeypatch.setenv("ALL_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "a.invalid, b.invalid:8, 192.0.2.0/24")
    assert proxy_for(upstream_at(base)) == (None if direct else "http://127.0.0.1:3128")


async def test_a_loop(start_proxy):
    """It is refused at the start, and answered at once, with one row, if an edit of the config makes one."""
    port = free_port()
    with pytest.raises(LlmfoldError, match="loop"):
        await start_proxy(port=port, upstream=f"http://localhost:{port}/v1")
    running = await start_proxy(port=port)
    running.proxy.source.file.update({"upstream": f"http://localhost:{port}/v1"})
    assert len((await assert_recorded_error(running, 508, "loop")).calls) == 1
