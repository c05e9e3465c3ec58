"""Real `llmfold serve` processes to inflict faults on. LLMFOLD_TEST_OPT_IN=faults runs each test at full size."""

import asyncio
import json
import os
import re
import subprocess

import psutil
from prometheus_client.parser import text_string_to_metric_families

from folding.reader import Session
from replay.verify import verify
from tests.builders import CHAT, LLMFOLD, chat_request, eventually
from tests.needs import opted_in

FULL = opted_in("faults")
SEED = int(os.environ.get("LLMFOLD_TEST_SEED", 1))


class Server:
    def __init__(self, client, log, command, flags, variables):
        self.client, self._log = client, log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                [*(command or LLMFOLD), "serve", "--port", "0", *map(str, flags)],
                stdout=file,
                stderr=file,
                env=os.environ | {name: str(value) for name, value in variables.items()},
            )
        self.usage = psutil.Process(self.process.pid)

    async def listening(self):
        await eventually(lambda: "listening on" in self.log or self.process.poll() is not None, 60)
        found = re.search(r"listening on (http://[\d.]+:(\d+))", self.log)
        assert found, self.log
        self.url, self.port = found[1], int(found[2])
        return self

    @property
    def log(self):
        return self._log.read_text("utf-8")

    async def post(self, body, session="s", headers=None):
        """The status and the reply. Text becomes a one-message request."""
        data = chat_request(body) if isinstance(body, str) else body
        async with self.client.post(f"{self.url}/s/{session}{CHAT}", data=data, headers=headers) as response:
            return response.status, await response.read()

    async def health(self):
        async with self.client.get(f"{self.url}/_llmfold/health") as response:
            return {"http": response.status, **json.loads(await response.read())}

    async def metric(self, name):
        async with self.client.get(f"{self.url}/_llmfold/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

    async def until_health(self, **wanted):
        async with asyncio.timeout(60):
            while not wanted.items() <= (await self.health()).items():
                await asyncio.sleep(0.02)

    async def settle(self):
        async with asyncio.timeout(60):
            while await self.metric("llmfold_open_calls"):
                await asyncio.sleep(0.02)
        await self.until_health(http=200, queuedRecords=0)

    def megabytes(self):
        return self.usage.memory_info().rss / 1e6

    def peak_megabytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) * 1024 / 1e6

    async def exit_code(self):
        await eventually(lambda: self.process.poll() is not None, 60)
        return self.process.returncode

    async def stop(self):
        self.process.terminate()
        return await self.exit_code()


def verified(folder):
    session = Session(folder)
    verdict = verify(session)
    assert verdict.ok, verdict.lines()
    return session


def answered(session):
    """The last message of each call that has a whole, good reply."""
    return [
        session.objects.value(refs[-1])["content"]
        for call, refs in session.histories()
        if refs and call.response and not call.response["interrupted"]
    ]
