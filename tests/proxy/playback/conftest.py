from contextlib import asynccontextmanager

import pytest

from proxy.playback import open_cassette
from tests.builders import chat_events, replies


@pytest.fixture
def cassette(tmp_path):
    return tmp_path / "cassettes" / "checkout"


@pytest.fixture
def deck(start_proxy, upstream, cassette):
    """`async with deck(mode) as running` is one run. Afterwards `running.lines` and `running.ok` say how it went.

    The upstream numbers its replies, so that no two are alike.
    """

    async def numbered(seen, writer):
        await replies(chat_events("reply ", str(len(upstream.seen))))(seen, writer)

    upstream.respond = numbered

    @asynccontextmanager
    async def one_run(mode=None, *, rules=None, succeeded=True, config=None, **options):
        running = await start_proxy(playback=rules or {}, **(config or {}))
        playback = open_cassette(str(cassette), mode, running.proxy.source.current(), **options)
        playback.attach(running.proxy)
        yield running
        await running.proxy.stop(1)
        running.lines, running.ok = playback.finish(succeeded)

    return one_run


@pytest.fixture
def record(deck):
    """Records these requests, and returns their replies."""

    async def each(*bodies, mode=None, **options):
        async with deck(mode, **options) as running:
            return [(await running.post(body))[1] for body in bodies]

    return each
