import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from folding.layout import REQUESTS, folder_name
from folding.reader import Session
from proxy.config import ConfigSource
from proxy.server import Proxy
from proxy.settings import ConfigFile
from tests.builders import CHAT, LLMFOLD, ROOT, MockUpstream, eventually
from tests.needs import SHARED, need

NOWHERE = "http://127.0.0.1:9/v1"


def pytest_configure(config):
    config.addinivalue_line("markers", "damages_store: leaves a folder that format version 1's checker would refuse")


@pytest.fixture(autouse=True)
def own_settings(tmp_path, tmp_path_factory, monkeypatch):
    """No test sees the user's recordings, config or proxy variables, and none can reach the default upstream."""
    for name in list(os.environ):
        if re.match(r"LLMFOLD_(?!TEST_)|OPENAI_|ANTHROPIC_|DEEPSEEK_|OTEL_|(HTTPS?|ALL|NO)_PROXY$", name.upper()):
            monkeypatch.delenv(name)
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"upstream": NOWHERE}))
    monkeypatch.setenv("LLMFOLD_CONFIG", str(config))
    monkeypatch.setenv("LLMFOLD_OUTPUT_DIR", str(tmp_path / "recordings"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")  # a pipe has another encoding on Windows
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # each command would compile its imports again


@pytest.fixture(autouse=True)
def accepted_by_version_1(tmp_path, request):
    """The format's independent checker must accept every folder that a test writes."""
    node, checker = shutil.which("node"), SHARED / "tools" / "check-v1.mjs"
    yield
    folders = [path.parent for path in tmp_path.rglob(REQUESTS)]
    if folders and not request.node.get_closest_marker("damages_store"):
        if node and checker.exists():
            result = subprocess.run([node, checker, *folders], capture_output=True, text=True)
            assert result.returncode == 0, result.stdout
        elif os.environ.get("LLMFOLD_TEST_REQUIRE"):
            need(False, "Node.js and the format's checker")


@pytest.fixture
def recordings(tmp_path):
    """The output folder of this test, for the commands and proxies that it starts."""
    return tmp_path / "recordings"


@pytest.fixture
async def upstream():
    mock = await MockUpstream().start()
    yield mock
    await mock.stop()


@pytest.fixture
async def client():
    """An HTTP client that adds and decodes nothing."""
    async with aiohttp.ClientSession(
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type"),
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield session


@dataclass
class Running:
    """A proxy in this process."""

    proxy: Proxy
    client: aiohttp.ClientSession
    said: list
    folder: Path

    @property
    def url(self):
        return self.proxy.url

    async def post(self, body, path=CHAT, *, session="s", method="POST", headers=None):
        """The response and its body."""
        url = URL(self.url + (f"/s/{session}" if session else "") + path, encoded=True)
        async with self.client.request(method, url, data=body, headers=headers, allow_redirects=False) as response:
            return response, await response.read()

    async def settle(self):
        await eventually(lambda: not self.proxy.open_calls and not self.proxy.recorder.queued_records)

    async def session(self, name="s"):
        """The session, once everything is written."""
        await self.settle()
        return Session(self.folder / folder_name(name))


@pytest.fixture
async def start_proxy(upstream, client, recordings):
    """`await start_proxy(key=value, …)` writes the config file and starts a proxy in front of `upstream`."""
    started = []

    async def start(**config):
        file, said = ConfigFile.find(), []
        file.update({"upstream": upstream.url, "port": 0, **config})
        proxy = Proxy(ConfigSource(file, {}, said.append), said.append)
        await proxy.start()
        started.append(proxy)
        return Running(proxy, client, said, recordings)

    yield start
    for proxy in started:
        await proxy.stop(0)


@pytest.fixture
async def running(start_proxy):
    return await start_proxy()


@pytest.fixture
def serve():
    """`serve(*flags)` starts the real `llmfold serve`. The process it returns has a `url`."""
    processes = []

    def start(*flags, **options):
        command = [*LLMFOLD, "serve", "--port", "0", *map(str, flags)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
        processes.append(process)
        printed = ""
        while not (found := re.search(r"listening on (http://[\w.:\[\]]+)", printed)):
            printed += (line := process.stdout.readline())
            assert line, printed
        process.url = found[1]
        return process

    yield start
    for process in processes:
        process.terminate()
        process.communicate(timeout=60)
