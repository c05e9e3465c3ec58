import asyncio
import socket

from folding.reader import Session
from tests.builders import CHAT, chat_events, chat_request, llmfold, replies


def test_a_taken_port():
    """One line names the port and the flag, and nothing claims to listen."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = llmfold("serve", "--port", port)
    assert (result.returncode, result.stdout) == (2, b"")
    assert result.stderr.decode().splitlines() == [f"llmfold: Port {port} is in use. Choose another with --port."]


async def test_a_busy_store(serve, upstream, client, recordings):
    """Two servers record into one session while `replay` reads it, and each prints a line for every call."""
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 80}}
    upstream.respond = replies(chat_events("Hi", usage=usage))
    servers = [serve("--upstream", upstream.url) for _ in range(2)]

    async def agent(server):
        for count in range(1, 51):
            body = chat_request(*(f"{server.url} {number}" for number in range(count)))
            async with client.post(f"{server.url}/s/busy{CHAT}", data=body) as response:
                assert response.status == 200 and await response.read()
            await asyncio.sleep(0.02)

    agents = asyncio.gather(*map(agent, servers))
    await asyncio.sleep(0.3)
    while not agents.done():
        assert b"FAILED" not in (await asyncio.to_thread(llmfold, "replay", "busy", "--verify")).stdout
    await agents
    for server in servers:
        lines = (line for line in server.stdout if " busy #" in line)
        assert all("100 in, 5 out  80% cached" in next(lines) for _ in range(50))
    assert [call.seq for call in Session(recordings / "busy").calls if call.response] == list(range(1, 101))
    assert llmfold("replay", "busy", "--verify").returncode == 0
