import asyncio
import json
import os
import secrets
import subprocess
import sys

import pytest

from tests.builders import chat_request, chat_stream
from tests.faults.rig import FULL, answered, verified
from tests.needs import need, opt_in

disks = pytest.importorskip("tests.faults.disks", reason="needs POSIX resource limits")

FAULTS = ["full", "read-only", "hanging"]
QUICK = {"LLMFOLD_RECORD_WAIT_SECONDS": 0.02}


@pytest.fixture(params=["simulated", pytest.param("real", marks=opt_in("mounts"))])
def disk(request, recordings, start):
    if request.param == "real":
        need(os.geteuid() == 0, "root, to mount a disk image")
    disk = (disks.RealDisk if request.param == "real" else disks.SimulatedDisk)(recordings)
    yield disk
    disk.close()


def large(mark):
    return chat_request(secrets.token_hex(20_000), mark)


@pytest.mark.parametrize("fault", FAULTS)
async def test_calls_go_on_and_held_records_arrive(start, disk, fault):
    """Every call is answered. What fits in the queue lands after recovery, and the rest is reported as lost."""
    calls, limit = (1000, "20MB") if FULL else (30, "1MB")
    server = await start(command=disk.command, LLMFOLD_MAX_QUEUED_BYTES=limit, **QUICK)
    await server.post(chat_request("x" * 200_000, "before"))  # the simulated limit on file size leaves room for the log
    await server.settle()
    disk.fail(fault, server)
    for number in range(calls):
        assert await server.post(large(f"during {number}")) == (200, chat_stream("Hello"))
        await server.until_health(http=503)
    assert await server.metric("llmfold_recording_healthy") == 0
    assert await server.metric("llmfold_queued_bytes") < (21e6 if FULL else 1.1e6)
    probe = subprocess.run([sys.executable, "-m", "proxy.probe"], env=os.environ | {"LLMFOLD_PORT": str(server.port)})
    assert probe.returncode == 0

    disk.recover(fault, server)
    await server.settle()
    await server.post("after")
    lost = await server.metric("llmfold_lost_calls_total")
    assert await server.stop() == 0
    session = verified(disk.folder / "s")
    held = calls - session.lost_calls
    assert answered(session) == ["before", *(f"during {number}" for number in range(held)), "after"]
    assert 0 < lost == session.lost_calls < calls - 5
    assert server.log.count("are being lost") == 1
    print(f"{fault}: {calls} calls answered, {held} held and stored, {lost:.0f} reported lost")


@pytest.mark.parametrize("fault", FAULTS)
async def test_with_refuse_no_call_goes_unrecorded(start, disk, upstream, fault):
    """The upstream sees only requests that are on disk, even if the proxy dies before the disk recovers."""
    server = await start(command=disk.command, LLMFOLD_ON_RECORD_ERROR="refuse", **QUICK)
    assert (await server.post("before"))[0] == 200
    await server.settle()
    disk.fail(fault, server)
    calls = 200 if FULL else 10
    for status, reply in await asyncio.gather(*(server.post(large("during")) for _ in range(calls))):
        assert (status, json.loads(reply)["error"]["code"]) == (503, "recording_failed")
    assert len(upstream.seen) == 1

    disk.recover(fault, server)
    await server.settle()
    assert (await server.post(body := large("after")))[0] == 200
    assert await server.stop() == 0
    assert answered(verified(disk.folder / "s")) == ["before", "after"]
    assert [seen.body for seen in upstream.seen] == [chat_request("before"), body]
    print(f"{fault}: {calls} calls refused")


@pytest.mark.parametrize("fault", ["read-only", "hanging"])
async def test_a_proxy_starts_and_ends_on_a_failed_disk(start, recordings, fault):
    """It serves from the start, and its exit says what it could not store."""
    disk = disks.SimulatedDisk(recordings)
    disk.fail(fault, None)
    server = await start(command=disk.command, **QUICK)
    assert (await server.post("hello"))[0] == 200
    assert await server.stop() == 1
    assert "2 records could not be stored" in server.log


async def test_a_disk_too_full_for_the_output_folder_stops_no_start(start, recordings):
    """The folder is made once there is room, and the held call lands in it."""
    (flag := recordings.with_name("no-inodes")).touch()
    server = await start(command=disks.SimulatedDisk.command)
    assert (await server.post("hello"))[0] == 200
    await server.until_health(http=503, error="No space left on device")
    flag.unlink()
    await server.settle()
    assert answered(verified(recordings / "s")) == ["hello"]
