"""Runs inside the image, beside the proxy: plays the upstream on port 8000, and makes one call through."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import urlopen

REPLY = json.dumps({"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}).encode()


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(REPLY)


threading.Thread(target=HTTPServer(("127.0.0.1", 8000), Upstream).serve_forever, daemon=True).start()
request = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
assert urlopen("http://127.0.0.1:8484/s/first/v1/chat/completions", request, timeout=30).read() == REPLY
assert b"llmfold_open_calls" in urlopen("http://127.0.0.1:8484/_llmfold/metrics", timeout=30).read()
