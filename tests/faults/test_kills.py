import asyncio
import random
import time
from contextlib import suppress

import aiohttp

from folding.locate import session_folders
from tests.builders import chat_events, chat_request, replies
from tests.faults.rig import FULL, SEED, answered, verified


async def test_kill_9_loses_only_the_last_moment(start, upstream, recordings):
    """After each kill under load, every folder verifies and holds each call that ended half a second before."""
    chance = random.Random(SEED)
    upstream.respond = replies(chat_events(*"a streamed reply".split()))
    ended, checked, torn, oldest_loss = {}, 0, 0, 0.0

    async def converse(server, session, name):
        history = []
        with suppress(aiohttp.ClientError):
            while True:
                history = [*history[-20:], chance.randbytes(chance.choice([20, 500, 20_000])).hex()]
                mark = f"{name}-{len(ended)}"
                assert (await server.post(chat_request(*history, mark), session))[0] == 200
                ended[mark] = time.monotonic()

    kills = 200 if FULL else 3
    for kill in range(kills):
        ended.clear()
        upstream.seen.clear()
        server = await start()
        sessions = [f"s{(kill + offset) // 4}-{offset}" for offset in range(4)]  # most were left by earlier kills
        load = asyncio.gather(*(converse(server, sessions[n % 4], f"{kill}-{n}") for n in range(8)))
        await asyncio.sleep(chance.uniform(0.02 if FULL else 0.6, 1.5 if FULL else 0.9))
        server.process.kill()
        killed_at = time.monotonic()
        await load
        await server.exit_code()

        folders = [folder for folder in session_folders(recordings) if folder.name in sessions]
        torn += any(log.read_bytes()[-1:] not in b"\n" for folder in folders for log in folder.glob("*.jsonl"))
        stored = {mark for folder in folders for mark in answered(verified(folder))}
        oldest_loss = max([oldest_loss, *(killed_at - at for mark, at in ended.items() if mark not in stored)])
        assert oldest_loss < 0.5
        checked += sum(at < killed_at - 0.5 for at in ended.values())
    assert checked

    server = await start()  # a next writer cuts off torn tails, which format version 1's checker would refuse
    for folder in (folders := session_folders(recordings)):
        await server.post("mended", folder.name)
    assert await server.stop() == 0
    assert all(answered(verified(folder))[-1] == "mended" for folder in folders)
    print(f"{kills} kills, {checked} calls due, {torn} left torn tails, oldest call lost {oldest_loss:.3f} s")
