import asyncio
import itertools

from folding.locate import session_folders
from proxy.settings import ConfigFile
from tests.builders import chat_request, chat_stream, llmfold
from tests.faults.rig import FULL, answered, verified


async def test_four_processes_share_a_session(start, recordings):
    """Each call is stored once, under a number of its own, while a reader verifies the growing folder."""
    servers = await asyncio.gather(*(start() for _ in range(4)))
    calls = 500 if FULL else 25

    async def converse(server, name):
        history = ["the same opening"]
        for number in range(calls):
            history = [*history[-30:], f"{name}-{number}"]
            assert (await server.post(chat_request(*history)))[0] == 200
            await asyncio.sleep(0.01)

    load = asyncio.gather(*(converse(servers[name % 4], name) for name in range(8)))
    while not load.done():
        if session_folders(recordings):
            await asyncio.to_thread(verified, recordings / "s")
        await asyncio.sleep(0.1)
    await load
    assert [await server.stop() for server in servers] == [0] * 4
    session = verified(recordings / "s")
    assert [call.seq for call in session.calls] == list(range(1, 8 * calls + 1))
    assert sorted(answered(session)) == sorted(f"{name}-{n}" for name in range(8) for n in range(calls))
    print(f"{len(session.calls)} calls from {len({call.wire['writer'] for call in session.calls})} processes")


class Load:
    """Four clients that call without a pause, until `finish`."""

    def __init__(self, server):
        self.marks, self._going = [], True
        self._tasks = asyncio.gather(*(self._converse(server, name) for name in range(4)))

    async def _converse(self, server, name):
        for number in itertools.count():
            if not self._going:
                return
            body = chat_request("a history", "that every call repeats", mark := f"{name}-{number}")
            assert await server.post(body) == (200, chat_stream("Hello"))
            self.marks.append(mark)
            await asyncio.sleep(0.005)

    async def finish(self):
        self._going = False
        await self._tasks


async def test_a_session_deleted_in_use_starts_again(start, recordings):
    """No call fails, and the new session holds all the history that its calls need."""
    server = await start()
    load, deletions = Load(server), 0
    while deletions < (50 if FULL else 2):
        await asyncio.sleep(0.1)
        deletions += (await asyncio.to_thread(llmfold, "rm", "s")).returncode == 0
    await load.finish()
    await server.post(chat_request("a history", "last"))
    assert await server.stop() == 0
    marks = answered(verified(recordings / "s"))
    assert marks[-1] == "last" and "0-0" not in marks
    assert [folder.name for folder in session_folders(recordings)] == ["s"]
    print(f"{deletions} deletions under {len(load.marks)} calls")


async def test_the_config_changes_under_load(start, tmp_path):
    """Calls follow a new output folder, bad edits change nothing, and each call lands whole in one place."""
    file = ConfigFile.find()
    file.update({"outputDir": "a"})
    good = file.path.read_text()
    server = await start(LLMFOLD_OUTPUT_DIR="", XDG_DATA_HOME=tmp_path / "default")
    load, edits = Load(server), 200 if FULL else 10
    for _, text in zip(range(edits), itertools.cycle([good.replace('"a"', '"b"'), "{", good, "", '{"upstreams": 1}'])):
        file.path.write_text(text)
        await asyncio.sleep(0.06)
    await load.finish()
    assert await server.stop() == 0
    first, second = (answered(verified(tmp_path / name / "s")) for name in "ab")
    assert first and second and sorted(first + second) == sorted(load.marks)
    assert "Keeping the last good config" in server.log
    print(f"{edits} edits under {len(load.marks)} calls")
