import asyncio
import threading

import pytest

from folding.reader import Session
from folding.writer import SessionWriter
from proxy import records, writers
from tests.builders import chat_request, chat_stream, eventually
from tests.faults.rig import answered

HELLO = chat_stream("Hello")


def failing_on(word, function):
    def wrapped(*arguments, **options):
        if word in repr(arguments):
            raise RuntimeError("SECRET")
        return function(*arguments, **options)

    return wrapped


async def test_a_parser_fault_costs_the_blocks_and_not_the_bytes(running, monkeypatch):
    """The fault is counted, and its text is kept out of the log."""
    monkeypatch.setattr(records, "assemble", failing_on("Hello", records.assemble))
    assert (await running.post(chat_request("a")))[1] == HELLO
    session = await running.session()
    assert session.call().response["unparsed"] and session.response_body(session.call())[0] == HELLO
    assert running.proxy.recorder.faults == 1 and "SECRET" not in str(running.said)


async def test_a_fault_in_storing_costs_only_its_own_call(running, monkeypatch):
    """The rest of its batch lands, and the session is marked."""
    monkeypatch.setattr(SessionWriter, "add_request", failing_on("poison", SessionWriter.add_request))
    posted = await asyncio.gather(*(running.post(chat_request(text)) for text in ("a", "poison", "b")))
    assert [body for _, body in posted] == [HELLO] * 3
    await eventually(lambda: (running.folder / "s" / "losses.jsonl").exists())
    session = await running.session()
    assert (sorted(answered(session)), session.lost_calls) == (["a", "b"], 1)
    assert running.proxy.recorder.lost_calls == 1 and "SECRET" not in str(running.said)


async def test_a_failing_observer_stops_nothing(running):
    """The others still hear of each call, once."""
    heard = []
    running.proxy.recorder.observers += [lambda _: 1 / 0, heard.append]
    await running.post(chat_request("a"))
    assert answered(await running.session()) == ["a"] and len(heard) == 1


async def test_a_session_that_cannot_be_written_does_not_crowd_out_others(start_proxy, recordings):
    """Its held records leave room in the queue, and land once the cause is gone."""
    recordings.mkdir()
    (recordings / "blocked").write_text("a file in the session's place")
    running = await start_proxy(maxQueuedBytes=200_000)
    recorder = running.proxy.recorder
    for _ in range(20):
        await running.post(chat_request("x" * 10_000), session="blocked")
        await eventually(lambda: recorder.trouble(5))
    await running.post(chat_request("fine"))
    await eventually(lambda: (recordings / "s").exists() and answered(Session(recordings / "s")) == ["fine"])
    (recordings / "blocked").unlink()
    await running.settle()
    assert await running.proxy.stop(0) == 0
    blocked = Session(recordings / "blocked")
    assert blocked.lost_calls == recorder.lost_calls == 20 - len(blocked.calls) > 0


@pytest.mark.damages_store
async def test_a_session_of_a_newer_format_is_left_alone(running):
    """Its calls are forwarded and reported as lost."""
    (folder := running.folder / "s").mkdir(parents=True)
    (folder / "session.json").write_text('{"formatVersion": 99}')
    assert (await running.post(chat_request("a")))[1] == HELLO
    await running.settle()
    assert running.proxy.recorder.lost_calls == 1 and "Upgrade llmfold" in str(running.said)
    assert not (folder / "requests.jsonl").exists()


async def test_new_calls_wait_for_a_lagging_writer(start_proxy, upstream, monkeypatch):
    """They go on once it has caught up, and nothing is dropped."""
    free, write = threading.Event(), writers.Writers.write
    monkeypatch.setattr(writers.Writers, "write", lambda *arguments: free.wait() and write(*arguments))
    running = await start_proxy(maxQueuedBytes=10_000, recordWaitSeconds=60)
    await running.post(chat_request("x" * 10_000, "a"))
    waiting = asyncio.ensure_future(running.post(chat_request("b")))
    await asyncio.sleep(0.1)
    forwarded = len(upstream.seen)
    free.set()
    await waiting
    assert forwarded == 1 and answered(await running.session()) == ["a", "b"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_OPEN", 1), ("MAX_CACHED_BYTES", 1), ("IDLE_BYTE_SECONDS", 0)])
async def test_closing_a_session_costs_only_time(running, monkeypatch, limit, value):
    """It is opened again where it was, and still folds."""
    monkeypatch.setattr(writers, limit, value)
    for count in (1, 2, 3):
        for name in "st":
            await running.post(chat_request(*"abc"[:count]), session=name)
            await running.settle()
    assert len(running.proxy.recorder._writers._open) <= 1
    assert [call.request["prefixLen"] for call in (await running.session()).calls] == [0, 1, 2]
