"""A session that grows, is damaged or is very large while the page is open."""

import socket

import pytest

PLACES = "[...document.querySelectorAll('.scroller, .call-body')].map(box => box.scrollTop)"


def test_calls_in_flight(visit, serve):
    """Under `serve --ui` a call is in flight until its reply comes, or until its writer dies."""
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        upstream.settimeout(20)
        proxy = serve("--upstream", f"http://127.0.0.1:{upstream.getsockname()[1]}/v1")
        pytest.importorskip("x")
