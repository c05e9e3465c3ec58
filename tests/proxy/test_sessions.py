import re
import time

from folding.locate import find_session, session_folders
from folding.reader import Session
from proxy import sessions
from tests.builders import chat_request

HI = chat_request("Hi")


async def stored(running):
    await running.settle()
    return {session.id: session for session in map(Session, session_folders(running.folder))}


async def test_the_first_match_names_the_session(running):
    """The path beats X-Session-Id, which beats an agent's own header. A parent is noted."""
    await running.post(HI, session="by%20path", headers={"X-Session-Id": "no"})
    await running.post(
        HI, session=None, headers={"X-Session-Id": "child", "Session-Id": "no", "X-Parent-Session-Id": "p"}
    )
    await running.post(HI, session=None, headers={"session_id": "own"})
    found = await stored(running)
    assert found.keys() == {"by path", "child", "own"}
    assert found["child"].info["parentSession"] == "p"


async def test_any_id_gets_a_folder_of_its_own(running):
    """Its name is legal on Windows, differs from the others in more than case, and is found by the id."""
    ids = ["a:b", "a_b", "CON", "con", "nul.txt", "Run", "run", "..", "../up", "end.", "会话", "x" * 300]
    for session_id in ids:
        await running.post(HI, session=None, headers={"X-Session-Id": session_id})
    found = await stored(running)
    names = {session.folder.name.lower() for session in found.values()}
    assert len(names) == len(ids) and {"run", "a_b"} < names and not {"con", "nul.txt", "end."} & names
    assert all(re.fullmatch(r"[\w~-]{1,80}", name, re.ASCII) for name in names)
    assert [find_session(running.folder, session_id) for session_id in ids] == [found[i].folder for i in ids]


async def test_automatic_sessions_go_by_client_and_size(running, monkeypatch):
    """A client's calls share one until it is full."""
    for agent in ("OpenAI/Python 3", "AsyncOpenAI/Python 3", "curl/8"):
        await running.post(HI, session=None, headers={"User-Agent": agent})
    assert {name[:-16]: len(session.calls) for name, session in (await stored(running)).items()} == {
        "openai-127.0.0.1": 2,
        "curl-127.0.0.1": 1,
    }
    monkeypatch.setattr(sessions, "MAX_BYTES", 1)
    for _ in range(2):
        await running.post(HI, session=None, headers={"User-Agent": "curl/8"})
        await running.settle()
    assert len(await stored(running)) == 3


def test_an_automatic_session_ends_when_idle(monkeypatch):
    """The idle time counts from the end of its last call."""
    now, automatic = [0], sessions.AutomaticSessions()
    monkeypatch.setattr(time, "time", lambda: now[0])
    first = automatic.enter("curl", "::1")
    now[0] = 2000
    automatic.leave(first)
    now[0] = 2899
    assert automatic.enter("curl", "::1") == first
    automatic.leave(first)
    now[0] += 901
    assert automatic.enter("curl", "::1") != first
