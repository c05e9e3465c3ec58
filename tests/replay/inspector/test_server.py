"""The inspector's server: who gets in, and what a request can reach."""

import json
import re

import pytest

from folding.layout import OBJECTS
from proxy.inspector import FileSettings
from proxy.settings import ConfigFile
from replay.analysis.causes import CAUSES
from replay.analysis.model import Outcome, ThreadKind, ToolStatus, Verdict
from replay.inspector import assets
from replay.inspector.curl import curl_head
from replay.inspector.server import make_app
from tests.builders import SessionBuilder, chat_request, chat_stream
from tests.replay.inspector.stories import story


@pytest.fixture
async def server(aiohttp_client, recordings):
    story(recordings / "one", "chat")
    return await aiohttp_client(make_app(FileSettings(ConfigFile.find(), None), "right"))


@pytest.fixture
def ask(server):
    async def send(name, method="GET", headers=None, **query):
        response = await server.request(method, f"/api/{name}", params={"token": "right", **query}, headers=headers)
        return response.status, await response.text()

    return send


async def test_every_route_but_the_code_needs_the_token(server, recordings):
    routes = [route for route in server.app.router.routes() if not route.resource.canonical.startswith("/static/")]
    assert len(routes) > 15
    for route in routes:
        for token in ({}, {"token": ""}, {"token": "wrong"}, {"token": "é"}):
            response = await server.request(route.method, route.resource.canonical, params={"session": "one", **token})
            assert response.status == 401
    assert (recordings / "one").exists()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1234"}, 200),
        ({"Host": "[::1]:1234"}, 200),
        ({"Host": "example.test"}, 403),
        ({"Host": "127.0.0.1.example.test"}, 403),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_foreign_hosts_and_origins_are_refused_despite_the_token(ask, headers, status):
    assert (await ask("sessions", headers=headers))[0] == status


@pytest.mark.parametrize("path", ["/?token=right", "/", "/static/app.js", "/api/stream?token=right&session=one"])
async def test_every_answer_has_a_strict_policy(server, path):
    headers = (await server.get(path)).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert (headers["X-Content-Type-Options"], headers["Referrer-Policy"]) == ("nosniff", "no-referrer")


async def test_no_name_reaches_outside_the_output_folder(ask, recordings, tmp_path):
    outside = story(tmp_path / "outside", "chat").folder
    (recordings / "link").symlink_to(outside)
    for name in ("../outside", str(outside), "link", "one/../../outside", "..", ".", "", "on", "latest", "a\0b"):
        assert (await ask("index", session=name))[0] == 404
        assert (await ask("export", session=name, format="json"))[0] == 404
        assert (await ask("session", "DELETE", session=name))[0] == 404
    assert [line["folder"] for line in json.loads((await ask("sessions"))[1])["sessions"]] == ["one"]
    assert {hit["folder"] for hit in json.loads((await ask("search", text="cart"))[1])["hits"]} == {"one"}
    assert (outside / OBJECTS).exists()


@pytest.mark.parametrize(
    ("name", "query", "cause"),
    [
        ("call", {"seq": "99"}, "no call 99"),
        ("call", {"seq": "-1"}, "seq must be a whole number"),
        ("diff", {"seq": "2", "against": "99"}, "no call 99"),
        ("value", {"seq": "1", "at": "99"}, "no message 99"),
        ("text", {"seq": "1", "at": "0", "part": "9"}, "no part 9"),
        ("export", {"format": "pdf"}, "The formats are"),
        ("export", {"format": "html", "turn": "9"}, "No turn"),
    ],
)
async def test_a_wrong_request_gets_its_cause(ask, name, query, cause):
    status, text = await ask(name, session="one", **query)
    assert status == 400
    assert cause in text


async def test_polling_brings_only_what_changed(ask, recordings):
    first = json.loads((await ask("index", session="one"))[1])
    assert await ask("index", session="one", since=first["version"]) == (200, "null")
    SessionBuilder(recordings / "one").add(chat_request("New"), chat_stream("Yes"))
    later = json.loads((await ask("index", session="one", since=first["version"]))[1])
    assert (len(first["rows"]), [row["seq"] for row in later["rows"]]) == (8, [9])


async def test_a_child_session_names_its_parent(ask, recordings):
    SessionBuilder(recordings / "child", parentSession="one").add(chat_request("Task"), chat_stream("Yes"))
    assert json.loads((await ask("index", session="child"))[1])["parentFolder"] == "one"


@pytest.mark.parametrize("config", [b'\xef\xbb\xbf{\r\n"mine": 1\r\n}\r\n', b'{"mine": 1, "outputDir": "old"}'])
async def test_saving_keeps_the_other_keys_and_says_what_overrides_it(ask, config):
    (path := ConfigFile.find().path).write_bytes(config)
    assert json.loads((await ask("settings", "PUT", outputDir=" new "))[1])["overriddenBy"] == "LLMFOLD_OUTPUT_DIR"
    assert json.loads(path.read_bytes()) == {"mine": 1, "outputDir": "new"}


@pytest.mark.parametrize(("config", "folder"), [("{broken", "new"), ("{}", " "), ("{}", "a\nb")])
async def test_a_refused_save_leaves_the_config_alone(ask, config, folder):
    (path := ConfigFile.find().path).write_text(config)
    assert (await ask("settings", "PUT", outputDir=folder))[0] == 400
    assert path.read_text() == config


async def test_curl_names_the_address_that_was_called_and_no_key(running, upstream):
    headers = {"Authorization": "Bearer secret-value"}
    await running.post(chat_request("Hi"), "/v1/chat/completions?api-version=a%20b", headers=headers)
    head = curl_head((await running.session()).call(1))
    assert head["url"] == upstream.url.removesuffix("/v1") + upstream.seen[0].target
    assert head["keyHeader"] == "Authorization: Bearer "
    assert "secret-value" not in str(head)


def test_every_string_in_use_exists_in_both_languages():
    source = (assets.STATIC / "js" / "strings.js").read_text("utf-8")
    strings = {key: json.loads(pair) for key, pair in re.findall(r'^  "?([^":\n]+)"?: (\[.*\]),$', source, re.M)}
    groups = {"outcome": Outcome, "thread": ThreadKind, "status": ToolStatus, "verdict": Verdict}
    used = {f"{group}.{word}" for group, words in groups.items() for word in words.__args__}
    used |= {f"{group}.{cause}" for group in ("cause", "fix") for cause in CAUSES}
    assert used | set(re.findall(r'\bt\("([^"]+)"', assets.script())) <= strings.keys()
    for english, chinese in strings.values():
        assert chinese
        assert not english or set(re.findall(r"{\d}", english)) == set(re.findall(r"{\d}", chinese))


@pytest.mark.parametrize("edit", ["{broken", '{"prices": {"m": 1}}'])
async def test_a_bad_edit_keeps_the_last_good_config(ask, capsys, edit):
    ConfigFile.find().update({"prices": {"*": {"input": 1000, "output": 0}}})
    names = ("sessions", "settings", "findings")
    before = [await ask(name, session="one") for name in names]
    ConfigFile.find().path.write_text(edit)
    assert [await ask(name, session="one") for name in names] == before
    assert capsys.readouterr().err.count("Keeping the last good config") == 1
