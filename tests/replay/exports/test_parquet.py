"""Parquet tables answer the queries of docs/fleet.md, however often and from however many machines they are written."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from proxy.settings import ConfigFile
from tests.builders import ROOT, SessionBuilder, chat_request, chat_stream, llmfold
from tests.fake_secrets import KEY, KEY_LINES, PLAIN, PRIVATE_KEY, in_pieces
from tests.needs import need, need_program, need_shared, opt_in
from tests.replay.scenes import APIS, START, Scene, calls, request, result, round_trip, said, user

PAGE = (ROOT / "docs" / "fleet.md").read_text("utf-8")
VIEWS, COST, CACHE, LARGEST, UNFOLD = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
TABLES = ("calls", "messages", "tool_calls")
PRICES = {"m": {"input": 1000, "output": 0, "cacheRead": 100}}
DAY = 86_400


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    need(find_spec("pyarrow") and find_spec("duckdb"), "pyarrow and duckdb")
    monkeypatch.chdir(tmp_path)


def export(*folders, out="lake", mask=True, prices=PRICES):
    from replay.exports.parquet import ParquetExport

    job = ParquetExport(out, mask=mask, prices=prices)
    job.add(folders)
    return job.written


def ask(query):
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        return database.execute(VIEWS).execute(query).fetchall()


def counts():
    return [ask(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES]


def fleet(recordings):
    """One session in each API. Each has a worse cache and a larger tool result than the one before."""
    for number, api in enumerate(APIS, 1):
        scene, history = Scene(recordings / api, api), [user("Go."), *round_trip(1, "x" * 1000 * number)]
        scene.call(history[:1], history[1], 1000, 0)
        scene.call(history, None, 2000, 1000 // number, model="free" if api == "messages" else "m")
    return [recordings / api for api in APIS]


def test_the_queries_of_the_page(recordings):
    export(*fleet(recordings))
    costs = [(str(day), *rest) for day, *rest in ask(COST)]
    assert costs == [("2027-01-15", "m", 5, 7000, 50, 5.65, 0), ("2027-01-15", "free", 1, 2000, 10, None, 1)]
    assert ask(CACHE) == [("messages", 1, 0.17, 1667), ("responses", 1, 0.25, 1500), ("chat", 1, 0.5, 1000)]
    largest = ask(LARGEST)
    assert [row[:4] for row in largest] == [(APIS[n - 1], 1, "read", 1000 * n) for n in (3, 2, 1)]
    assert all(json.loads(row[4]) == {"path": "f1.py"} and "xxxx" in row[5] for row in largest)


def test_the_page_names_every_column():
    from replay.exports.parquet.tables import COLUMNS

    assert [name for columns in COLUMNS.values() for name in columns if f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize("api", APIS)
def test_messages_are_stored_once_and_unfold(recordings, api):
    scene, history = Scene(recordings / "s", api), [user("Go."), *round_trip(1), *round_trip(2), said("So.")]
    scene.call([*history, user("Long."), said("Yes."), user("More.")], system="long " * 300)
    scene.call([user("Another thread.")])
    scene.call(history, system="long " * 300)
    scene.call([*history, user("Later.")])
    export(scene.folder)
    expected = request(api, history, system="long " * 300)
    assert [json.loads(text) for _, text in ask(UNFOLD)] == expected.get("messages", expected.get("input"))
    stored = [json.loads(line)["h"] for line in (scene.folder / "objects.jsonl").read_bytes().splitlines()]
    assert sorted(h for (h,) in ask("SELECT hash FROM messages")) == sorted(stored)
    assert ask("SELECT arguments ->> 'path' FROM tool_calls WHERE seq = 1 ORDER BY id") == [("f1.py",), ("f2.py",)]


def test_repeating_adds_nothing_and_growth_replaces(recordings):
    scene, asked = Scene(recordings / "s"), calls("c1", path="p" * 500)
    scene.call([user("Go.")], asked)
    assert (export(scene.folder).sessions, export(scene.folder).unchanged, counts()) == (1, 1, [1, 3, 1])
    assert ask("SELECT status, arguments ->> 'path' FROM tool_calls") == [("not-returned", "p" * 500)]
    scene.add(request("chat", [user("Go."), asked, result("c1", "ok")]), None, at=START + DAY)
    assert (export(scene.folder).files, counts()) == (6, [2, 5, 1])
    assert ask("SELECT day::text, result_seq FROM tool_calls") == [("2027-01-15", 2)]
    days = ask("SELECT day::text, outcome FROM calls ORDER BY seq")
    assert days == [("2027-01-15", "tool-calls"), ("2027-01-16", "no-reply")]


def test_a_lost_file_or_other_settings_write_again(recordings, tmp_path):
    folder = fleet(recordings)[0]
    export(folder)
    before = counts()
    next(tmp_path.glob("lake/messages/*/*")).write_bytes(b"")
    assert (export(folder).sessions, counts()) == (1, before)
    export(folder, prices={"m": {"input": 0, "output": 0}})
    assert ask("SELECT sum(cost) FROM calls") == [(0,)]


def test_secrets_are_masked_in_every_table_and_odd_values_cost_nothing(recordings):
    scene, asked = Scene(recordings / "s"), calls("c1", header=KEY)
    scene.call([user(f"{PLAIN} \ud83d")], asked, 10**19, 0, user=KEY, model="\ud83d")
    scene.add(request("chat", [user("a"), asked, result("c1", PRIVATE_KEY)]), chat_stream(*in_pieces(f"token={PLAIN}")))
    scene.add(b"\xff", json.dumps({"error": {"message": f"Bad key {KEY}"}}).encode(), status=401)
    for mask in (False, True):
        written = export(scene.folder, mask=mask)
        everything = "".join(str(ask(f"SELECT COLUMNS(*)::text FROM {table}")) for table in TABLES)
        assert [secret in everything for secret in (KEY, PLAIN, KEY_LINES[1])] == [not mask] * 3
        assert (len(written.secrets), written.problems, counts()[0]) == (3 * mask, [], 3)


def test_real_traffic_and_dumps(recordings):
    builder, cases = SessionBuilder(recordings / "s"), sorted(need_shared("traffic").glob("*/*/case.json"))
    for file in cases:
        case, reply = json.loads(file.read_bytes()), next(file.parent.glob("response.*")).read_bytes()
        body = (file.parent / "request.json").read_bytes()
        builder.add(body, reply, path=case["path"], method=case["method"], status=case["status"])
    written = export(builder.folder, need_shared("dumps/demo-session"), need_shared("dumps/legacy-session"))
    assert (written.problems, written.sessions, counts()[0]) == ([], 3, written.calls)
    assert ask("FROM tool_calls WHERE arguments IS NULL") == []
    assert ask("SELECT hash FROM (SELECT unnest(suffix) hash FROM calls) ANTI JOIN messages USING (hash)") == []


@pytest.mark.damages_store
def test_a_damaged_session_costs_only_itself_and_is_reported_each_time(recordings):
    chat, responses, _ = fleet(recordings)
    (chat / "session.json").write_text('{"formatVersion": 99}')
    (responses / "objects.jsonl").write_bytes((responses / "objects.jsonl").read_bytes().replace(b"xxxx", b'"', 1))
    for _ in range(2):
        done = llmfold("export", "--all", "--format", "parquet", "--out", "lake")
        assert done.returncode == 1 and b"Upgrade" in done.stderr and b"responses: call 2" in done.stderr
    assert ask("SELECT session, count(*) FROM calls GROUP BY ALL ORDER BY ALL") == [("messages", 2), ("responses", 2)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "needs --out"),
        (["--out", "lake", "--seq", "1"], "whole sessions"),
        (["--out", "config.json"], "Cannot write to config.json"),
        (["--out", "ftp://127.0.0.1/a"], "a folder or s3://"),
        (["--out", "s3://"], "a folder or s3://"),
    ],
)
def test_a_wrong_call_names_its_cause(recordings, flags, cause):
    SessionBuilder(recordings / "s").add(chat_request("a"), chat_stream("b"))
    done = llmfold("export", "s", "--format", "parquet", *flags)
    assert (done.returncode, cause in done.stderr.decode()) == (2, True), done.stderr


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """SeaweedFS on loopback, with the bucket `fleet`. AWS's client knows no other server, and no role."""
    weed, data = need_program("weed"), tmp_path / "weed"
    data.mkdir()
    names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up-too",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    flags = "-s3 -ip=127.0.0.1 -s3.port.iceberg=0 -master.telemetry=false -master.peers=none -volume.max=100"
    flags += " -master.volumeSizeLimitMB=16 -volume.minFreeSpace=0 -filer.localSocket=f.sock -s3.localSocket=s.sock"
    command = [weed, f"-logdir={data}", "server", "-dir=.", *flags.split(), *(f"{n}={p}" for n, p in ports.items())]
    with subprocess.Popen(command, cwd=data, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                with suppress(OSError), urllib.request.urlopen(f"{variables['AWS_ENDPOINT_URL']}/status", timeout=30):
                    break
                assert server.poll() is None and time.monotonic() < deadline, "weed did not start"
                time.sleep(0.1)
            from pyarrow import fs

            files = fs.S3FileSystem(endpoint_override=variables["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
            files.create_dir("fleet")
            yield files
        finally:
            server.kill()
            for port in ports.values():
                for left in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    left.unlink()


def test_sidecars_write_to_s3_at_once(s3, tmp_path, monkeypatch):
    from pyarrow import fs

    def run(machine, out="s3://fleet/llm calls/"):
        return llmfold("export", "--all", "--dir", tmp_path / machine, "--format", "parquet", "--out", out)

    ConfigFile.find().update({"prices": PRICES})
    scenes = {machine: Scene(tmp_path / machine / "same-id") for machine in "abc"}
    for machine, scene in scenes.items():
        scene.run([user(machine), *round_trip(1)])
    with ThreadPoolExecutor(4) as pool:
        assert [(done.returncode, done.stderr[:4]) for done in pool.map(run, "abc")] == [(0, b"Wrot")] * 3
        scenes["a"].call([user("a"), *round_trip(1), *round_trip(2, os.urandom(1 << 20).hex())])
        again = list(pool.map(run, "aab"))
    assert [done.returncode for done in again] == [0] * 3 and b"1 session had not changed" in again[2].stderr
    (tmp_path / "lake").mkdir()
    for found in s3.get_file_info(fs.FileSelector("fleet/llm calls", recursive=True)):
        if found.is_file:
            (copy := tmp_path / found.path.replace("fleet/llm calls", "lake")).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(s3.open_input_file(found.path).read())
    assert ask("SELECT count(*) FROM calls GROUP BY recording ORDER BY 1") == [(2,), (2,), (3,)]
    assert [row[3] for row in ask(LARGEST)] == [2 << 20, 280, 280, 280]

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    refused = run("b")
    assert (refused.returncode, refused.stderr.count(b"\n")) == (2, 1)
    assert b"Cannot write to s3://fleet/llm calls" in refused.stderr and KEY.encode() not in refused.stderr


@opt_in("spark")
def test_spark_gives_the_same_answers(recordings):
    """Needs `spark-submit`, from PyPI's pyspark, and Java."""
    export(*fleet(recordings))
    program = recordings.with_name("queries.py")
    program.write_text(
        "from pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\n"
        + re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
        + f"print([[tuple(row) for row in spark.sql(query).collect()] for query in {[COST, CACHE, LARGEST]!r}])"
    )
    command = [need_program("spark-submit"), "--master", "local[1]", "--conf", "spark.ui.enabled=false", program]
    local = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | local, timeout=600)
    assert str([ask(query) for query in (COST, CACHE, LARGEST)]) in done.stdout, done.stdout + done.stderr[-2000:]
