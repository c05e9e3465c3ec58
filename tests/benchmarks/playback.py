"""Playing a long run back, against vcrpy. One client sends the same bytes to both; times include start-up."""

import hashlib
import itertools
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.benchmarks.traffic import Text, chat_reply, growing_requests
from tests.builders import LLMFOLD

# Arguments: the requests, the replies' digest, then for vcrpy its base URL and options.
CLIENT = """
import contextlib, hashlib, http.client, json, os, sys, urllib.parse
requests, expected, *peer = sys.argv[1:]
url, cassette = urllib.parse.urlsplit(peer[0] if peer else os.environ["OPENAI_BASE_URL"]), contextlib.nullcontext()
if peer:
    import vcr, yaml
    assert yaml.__with_libyaml__
    cassette = vcr.use_cassette(**json.loads(peer[1]))
digest = hashlib.sha256()
with cassette, open(requests, "rb") as bodies:
    connection = http.client.HTTPConnection(url.netloc)
    for body in bodies:
        connection.request("POST", url.path + "/chat/completions", body[:-1], {"Content-Type": "application/json"})
        digest.update(connection.getresponse().read())
sys.exit(digest.hexdigest() != expected)
"""
RULES = {"ignore": ["metadata.user_id", "**.cache_control"], "mask": [r"\d{4}-\d\d-\d\d"]}


def _model(replies):
    """Gives the replies in order, again and again."""
    turns = itertools.cycle(replies)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            reply = next(turns)
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n" % len(reply)
            self.wfile.write(head + reply)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def _megabytes(path):
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6


def _contenders(bench, calls, size, *, with_peer):
    """Records, stops the model, and returns each contender's command and cassette."""
    text, folder = Text(bench.seed), bench.folder / f"playback-{calls}"
    folder.mkdir()
    with open(folder / "requests", "wb") as file:
        file.writelines(body + b"\n" for body in growing_requests(text, calls, size))
    replies = [b"".join(chat_reply(text)) for _ in range(calls)]
    python = bench.environment("vcrpy", "vcrpy", python=sys.executable) / "python"
    client = [python, "-c", CLIENT, folder / "requests", hashlib.sha256(b"".join(replies)).hexdigest()]
    model = _model(replies)
    url = f"http://127.0.0.1:{model.server_port}/v1"
    (folder / "rules.json").write_text(json.dumps({"upstream": url, "playback": RULES}))
    ours = [*LLMFOLD, "run", "--cassette", folder / "ours", "--upstream", url]
    subprocess.run([*ours, "--", *client], check=True, stderr=subprocess.DEVNULL)
    found = {
        "llmfold": ([*ours, "--", *client], folder / "ours"),
        "llmfold, with three rules": ([*ours, "--config", folder / "rules.json", "--", *client], folder / "ours"),
    }
    peers = [("as it comes (YAML; bodies not compared)", "yaml", []), ("JSON; bodies not compared", "json", [])]
    for name, kind, more in [*peers, ("JSON; raw bodies compared", "json", ["raw_body"])] * with_peer:
        options = {"path": str(folder / kind), "serializer": kind, "match_on": ["method", "uri", *more]}
        if not (folder / kind).exists():
            subprocess.run([*client, url, json.dumps(options)], check=True)
        found[f"vcrpy, {name}"] = [*client, url, json.dumps(options | {"record_mode": "none"})], folder / kind
    model.shutdown()
    model.server_close()
    return found


def _timings(bench, contenders, rounds):
    """In turns, so that a busy moment costs all alike. One round is enough for the slow one."""
    runs = {name: [] for name in contenders}
    for number in range(rounds):
        for name, (command, _) in contenders.items():
            if not number or "raw" not in name:
                runs[name].append(bench.time(command, rounds=1))
    return {name: sorted(each, key=lambda timing: timing.seconds)[len(each) // 2] for name, each in runs.items()}


def run(bench):
    for calls, size in [(200, 1_000_000)] + [(2000, 2_000_000)] * (not bench.quick):
        contenders = _contenders(bench, calls, size, with_peer=calls == 200)
        timings = _timings(bench, contenders, 5 if calls == 200 else 3)
        rows = []
        for name, (_, cassette) in contenders.items():
            seconds, stored = timings[name].seconds, _megabytes(cassette)
            ratios = seconds / timings["llmfold"].seconds, stored / _megabytes(contenders["llmfold"][1])
            rows.append([name, f"{seconds:.2f}", f"{ratios[0]:.1f}×", f"{stored:.1f}", f"{ratios[1]:.0f}×"])
            rows[-1].append(f"{timings[name].megabytes:.0f}")
        header = ["Player", "Seconds", "Of llmfold's", "Cassette MB", "Of llmfold's", "Peak MB"]
        bench.table(f"Playing {calls:,} calls that grow to {size / 1e6:.0f} MB", header, rows)
