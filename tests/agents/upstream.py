"""A scripted model on loopback, for real SDKs and agents. It speaks chat, Responses and Messages under any prefix.

The newest of the PROMPTS in a request picks a script, and the tool results since then pick its step. So the same
request always gets the same reply. `python -m tests.agents.upstream LOG` prints its URL and logs each request.
"""

import hashlib
import json
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from folding.bodies import zstd
from tests.agents import wire

READ = "Read notes.txt and todo.txt, and tell me the launch code."
DELEGATE = "Have a sub-agent list the files here."
THANKS = "Thanks. Anything else?"
CHILD = "List the files in this folder, and report back."
NOTES = "The launch code is tangerine.\n"
ANSWER = "The code is tangerine. There is no todo.txt."

PROMPTS = {
    READ: (
        [("I will read the notes.", "shell", "cat notes.txt"), ("Now the list.", "shell", "cat todo.txt")],
        ANSWER,
    ),
    DELEGATE: (
        [("Looking for the tool.", "find", ""), ("I will hand this over.", "spawn", CHILD), ("Waiting.", "wait", "")],
        "The sub-agent found notes.txt.",
    ),
    THANKS: ([], "No, that is all."),
    CHILD: ([("Listing them.", "shell", "ls")], "There is one file, notes.txt."),
}
SUMMARY = "<summary>The user asked about the notes. The code is tangerine, and one file was missing.</summary>"
_COMPACTION = re.compile(r"CONTEXT CHECKPOINT COMPACTION|(detailed|anchored) summary|[Ss]ummary from the conversation")


def _tool_for(action, text, names, history):
    """A call of whichever tool this agent has for the action."""
    task = {"description": "List the files", "prompt": text}
    general = {**task, "subagent_type": "general-purpose", "run_in_background": False}
    agents = re.findall(r'agent_id\\*": ?\\*"([\w-]+)', history)[-1:]
    options = {
        "shell": {
            "exec_command": {"cmd": text},
            "exec": f"text(await tools.exec_command({json.dumps({'cmd': text})}));",
            "Bash": {"command": text, "description": "Look at a file"},
            "bash": {"command": text, "description": "Look at a file"},
            "run_shell_command": {"command": text, "is_background": False},
        },
        "find": {"tool_search": {"query": "select:agent"}},  # Qwen Code defers that tool
        "spawn": {
            "spawn_agent": {"message": text, "task_name": "list_files"},
            "Agent": general,
            "tool_call": {"name": "agent", "arguments": general},
            "task": {**task, "subagent_type": "general"},
        },
        "wait": {"wait_agent": {"targets": agents, "timeout_ms": 30_000}},
    }[action]
    for name, arguments in options.items():
        if name in names:
            tool, where = names[name]
            if isinstance(arguments, dict):
                known = (tool.get("parameters") or tool["input_schema"])["properties"]
                arguments = {key: value for key, value in arguments.items() if key in known}
            return {"name": name, "arguments": arguments, **where}
    return None


def _tool_names(tools, **where):
    names = {}
    for tool in tools:
        if tool.get("type") == "namespace":
            names |= _tool_names(tool["tools"], namespace=tool["name"])
        else:
            tool = tool.get("function", tool)
            names[tool.get("name")] = tool, where
    return names


def _is_prompt(item):
    return item.get("role") == "user" or item.get("type") == "agent_message"


def _results(item):
    blocks = item.get("content") if isinstance(item.get("content"), list) else []
    is_result = item.get("role") == "tool" or item.get("type", "").endswith("_call_output")
    return is_result + sum(block.get("type") == "tool_result" for block in blocks)


def next_step(request):
    """The reply's text, and its tool call or None."""
    items = request.get("messages") or request.get("input") or []
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    said = [(index, json.dumps(item)) for index, item in enumerate(items) if _is_prompt(item)]
    names = _tool_names([tool for holder in (request, *items) for tool in holder.get("tools") or []])
    if said and _COMPACTION.search(said[-1][1]):
        return SUMMARY, None
    asked = [(index, text.rfind(prompt), prompt) for index, text in said for prompt in PROMPTS if prompt in text]
    if not asked or not names:
        return "Notes and the launch code", None  # a title, or a client with no tools
    start, _, prompt = max(asked)
    steps, answer = PROMPTS[prompt]
    steps = [(words, _tool_for(action, text, names, json.dumps(items))) for words, action, text in steps]
    done = sum(map(_results, items[start + 1 :]))
    return next(iter([step for step in steps if step[1]][done:]), (answer, None))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.note({"method": self.command, "path": self.path, "headers": headers})
        ending = self.path.partition("?")[0].rpartition("/")[2]
        spell = {"completions": wire.chat, "responses": wire.responses, "messages": wire.messages}.get(ending)
        if ending == "count_tokens":
            return self._send(200, {"input_tokens": len(body) // 4})
        if not spell:
            return self._send(404, {"error": {"message": "no such path"}})
        if self.headers.get("Content-Encoding") == "zstd":
            body = zstd.decompress(body)
        request = json.loads(body)
        prompt = _prompt_text(request)
        name = hashlib.sha256(prompt.encode()).hexdigest()[:20]
        tokens = len(prompt) // 4, self.server.cached(prompt) // 4 // 128 * 128
        whole, events = spell(wire.Reply(name, request.get("model"), *next_step(request), *tokens))
        return self._send(200, whole, events if request.get("stream") else None)

    def do_GET(self):
        """A WebSocket is turned down as llmfold does it, and is not among the requests seen."""
        return self._send(426, {}) if "Upgrade" in self.headers else self.do_POST()

    def _send(self, status, document, events=None):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if events else "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for text in [*(events or [json.dumps(document)]), ""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(text), text.encode()))

    def log_message(self, *_):
        pass


def _prompt_text(request):
    """What a provider's cache would compare: the content, in the order that a model reads it."""

    def text(value):
        if isinstance(value, dict):
            return "".join(text(inner) for key, inner in value.items() if key not in ("cache_control", "type", "id"))
        return "".join(map(text, value)) if isinstance(value, list) else str(value or "")

    return text([request.get(key) for key in ("model", "tools", "system", "instructions", "messages", "input")])


class ScriptedUpstream(ThreadingHTTPServer):
    """As a context manager, it serves from a thread. `seen` has each request's `method`, `path` and `headers`."""

    def __init__(self, log=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url, self.seen, self._prompts, self._log = f"{self.origin}/v1", [], [], log

    def note(self, request):
        self.seen.append(request)
        if self._log:
            with open(self._log, "a") as log:
                log.write(json.dumps(request) + "\n")

    def cached(self, prompt):
        starts = (os.path.commonprefix([prompt, earlier]) for earlier in self._prompts)  # noqa: RUF071 (not paths)
        shared = max(map(len, starts), default=0)
        self._prompts = [*self._prompts[-20:], prompt]
        return shared

    def handle_error(self, *arguments):
        if not isinstance(sys.exception(), ConnectionError):  # clients hang up after the last event
            super().handle_error(*arguments)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


if __name__ == "__main__":
    server = ScriptedUpstream(*sys.argv[1:])
    print(server.origin, flush=True)
    server.serve_forever()
