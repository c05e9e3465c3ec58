"""`llmfold ui`, and `--ui` on other commands."""

import json
import socket
import sys
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from proxy.commands.common import command_line
from proxy.settings import ConfigFile
from tests.builders import eventually, llmfold
from tests.replay.inspector.driving import address_from, inspector


def asked(address, name):
    with urlopen(address.replace("/?", f"/api/{name}?"), timeout=30) as response:
        return json.load(response)


def is_closed(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(address).port)) != 0


def test_it_listens_on_loopback_with_a_new_token_each_time(recordings):
    with inspector(ConfigFile.find().path, "--dir", recordings) as one, inspector(ConfigFile.find().path) as other:
        assert urlsplit(one).hostname == "127.0.0.1"
        assert urlsplit(one).query != urlsplit(other).query
        assert asked(one, "sessions") == {"folder": str(recordings), "sessions": []}
        assert asked(one, "settings")["commands"]["run"] == command_line(["run"], str(recordings))
    assert not recordings.exists()


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = llmfold("ui", "--port", port, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert f"port {port}" in result.stderr and "--port" in result.stderr


@pytest.mark.parametrize(("host", "cause"), [("", "--host is empty"), ("é" * 70, "port 0: that is no host name")])
def test_a_host_that_names_no_address_is_refused(host, cause):
    result = llmfold("ui", "--host", host, "--port", 0, encoding="utf-8")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_a_file_is_no_folder_of_recordings():
    result = llmfold("ui", "--port", 0, "--dir", __file__, text=True)
    assert (result.returncode, "is a file" in result.stderr) == (2, True)


def test_demo_shows_its_session(recordings):
    with inspector(ConfigFile.find().path, "--dir", recordings, command=("demo", "--ui")) as address:
        (session,) = asked(address, "sessions")["sessions"]
    assert (session["client"], session["calls"]) == ("demo-agent", 11)


@pytest.mark.parametrize("end", ["terminate", "kill"])
async def test_it_ends_with_the_proxy_however_that_ends(serve, tmp_path, end):
    proxy = serve("--ui", "--dir", tmp_path / "elsewhere")
    address = address_from(proxy)
    assert asked(address, "sessions")["folder"] == str(tmp_path / "elsewhere")
    getattr(proxy, end)()
    await eventually(lambda: is_closed(address))


def test_the_empty_page_names_the_port_of_its_proxy(serve):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    assert asked(address_from(serve("--ui", "--port", port)), "settings")["proxyPort"] == str(port)


def test_it_serves_while_the_program_of_run_lives(recordings, tmp_path):
    done = tmp_path / "done"
    program = f"import os, time\nwhile not os.path.exists({str(done)!r}): time.sleep(0.01)"
    command = ("run", "--ui", "--dir", str(recordings), "--", sys.executable, "-c", program)
    with inspector(ConfigFile.find().path, command=command) as address:
        assert asked(address, "sessions")["folder"] == str(recordings)
        done.touch()
    assert is_closed(address)
