"""Each export holds what was chosen, in its format's shape, and no secret."""

import base64
import json
import subprocess

import pytest
from markdown_it import MarkdownIt

from folding.errors import LlmfoldError
from replay import exports
from replay.analysis import Prices
from replay.exports.job import Export
from tests.builders import SessionBuilder, chat_request, chat_stream, compact, llmfold, user
from tests.fake_secrets import KEY, KEY_LINES, OTHER_KEY, PLAIN, PRIVATE_KEY, in_pieces
from tests.needs import need_program, need_shared

TEXT_FORMATS = ["markdown", "har", "json", "chat-jsonl"]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": '{"path":"a"}'}}
EXAMPLE = {
    "messages": [
        {"role": "system", "content": "Be brief."},
        user("Read a."),
        {"role": "assistant", "content": "Reading.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "A"},
        {"role": "assistant", "content": "It says A."},
    ],
    "tools": [{"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": SCHEMA}}],
}


def exported(builder, name, **options):
    job = Export(getattr(builder, "folder", builder), prices=Prices(table=False), **options)
    return b"".join(exports.write(name, job)).decode(), job


@pytest.fixture
def builder(recordings):
    return SessionBuilder(recordings / "s")


def talk(builder, *turns, system="Be brief."):
    history = [{"role": "system", "content": system}]
    for asked, answered in turns:
        builder.add(chat_request(*history, asked), chat_stream(*in_pieces(answered)))
        history += [user(asked), {"role": "assistant", "content": answered}]


def chat(builder):
    builder.add(chat_request(*EXAMPLE["messages"][:4], tools=EXAMPLE["tools"]), chat_stream("It says A."))
    builder.add(chat_request(*EXAMPLE["messages"], "More?", tools=EXAMPLE["tools"]), b'{"error":"no"}', status=500)


def messages(builder):
    use = {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "a"}}
    said = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "text", "text": "Reading."}, use]
    result = user([{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "A"}]}])
    tools = [{"name": "read", "description": "Reads.", "input_schema": SCHEMA}, {"type": "web_1", "name": "web"}]
    request = chat_request("Read a.", {"role": "assistant", "content": said}, result, system="Be brief.", tools=tools)
    reply = {"content": [{"type": "text", "text": "It says A."}], "stop_reason": "end_turn"}
    builder.add(request, compact(reply), path="/v1/messages")


def responses(builder, *, on_server=False):
    def said(text):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}

    tools = [{"type": "function", **EXAMPLE["tools"][0]["function"]}, {"type": "web_search"}]
    head = {"model": "m", "instructions": "Be brief.", "tools": tools}
    output = [said("Reading."), {"type": "function_call", "call_id": "c1", **CALL["function"]}]
    result = {"type": "function_call_output", "call_id": "c1", "output": "A"}
    second = {"previous_response_id": "r0", "input": [result]}
    second = second if on_server else {"input": [user("Read a."), *output, result]}
    for number, (fields, items) in enumerate([({"input": "Read a."}, output), (second, [said("It says A.")])]):
        reply = {"id": f"r{number}", "status": "completed", "output": items}
        builder.add(compact(head | fields), compact(reply), path="/v1/responses")


@pytest.mark.parametrize("record", [chat, messages, responses, lambda builder: responses(builder, on_server=True)])
def test_every_api_gives_the_same_example(builder, record):
    record(builder)
    assert json.loads(exported(builder, "chat-jsonl")[0]) == EXAMPLE


def test_one_example_for_each_thread_with_its_images(builder):
    talk(builder, ("One?", "1"), ("Two?", "2"))
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    request = chat_request(user([image, {"type": "document", "source": {}}]), system="Describe pictures.")
    builder.add(request, b'{"content":[{"type":"text","text":"A dot."}]}', path="/v1/messages")
    text, job = exported(builder, "chat-jsonl")
    first, second = (json.loads(line)["messages"] for line in text.splitlines())
    assert [message["content"] for message in first] == ["Be brief.", "One?", "1", "Two?", "2"]
    assert second[1]["content"] == [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert job.notes == ["Left out 1 attachment: this shape has only a user's images."]


@pytest.mark.parametrize(
    ("choice", "seqs"),
    [({}, [1, 2, 3]), ({"turn": 1}, [1]), ({"turn": "latest"}, [3]), ({"seq": 2}, [2]), ({"thread": 1}, [1, 2, 3])],
)
def test_a_session_a_turn_or_a_call(builder, choice, seqs):
    talk(builder, *((f"Question {n}", f"Answer {n}") for n in (1, 2, 3)))
    session = builder.read()
    assert json.loads(exported(builder, "json", **choice)[0]) == [session.request_value(session.call(n)) for n in seqs]
    text = exported(builder, "markdown", **choice)[0]
    shown = [1, 2] if "seq" in choice else seqs  # a payload has the history
    for word in ("Question", "Answer"):
        assert [text.count(f"{word} {n}") for n in (1, 2, 3)] == [n in shown for n in (1, 2, 3)]


@pytest.mark.parametrize("choice", [{"turn": 9}, {"turn": "x"}, {"seq": 9}, {"thread": 9}, {"seq": 1, "turn": 1}])
def test_a_wrong_choice_is_refused(builder, choice):
    talk(builder, ("a", "b"))
    with pytest.raises(LlmfoldError):
        exported(builder, "json", **choice)


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_secrets_are_masked_and_counted(builder, name):
    talk(builder, (f"Is {PLAIN} fine?", f"Use {KEY}"), (f"{PRIVATE_KEY}\nAPI_KEY={PLAIN}", "Yes."))
    builder.add(chat_request("Elsewhere", api_key=OTHER_KEY), chat_stream("Fine."))
    text, job = exported(builder, name, thread=1)
    assert not any(piece in text for piece in [PLAIN, *KEY_LINES, *in_pieces("Use " + KEY)[3:-1]])
    assert job.masker.count == 3
    assert OTHER_KEY not in exported(builder, name, seq=3)[0]
    assert KEY in exported(builder, name, mask=False)[0]


def test_a_secret_that_only_an_unsplit_request_names(builder):
    builder.add(chat_request(PLAIN), chat_stream("a"))
    builder.add(f"API_KEY={PLAIN}".encode(), b"{}", path="/v1/files")
    assert PLAIN not in exported(builder, "har")[0]


def test_a_top_level_secret_with_needless_escapes(builder):
    builder.add(chat_request("hi", api_key=PLAIN).replace(b"/", b"\\/"), chat_stream("a"))
    assert json.loads(exported(builder, "json")[0])[0]["api_key"].startswith("[masked:")


def test_recorded_text_stays_text_in_markdown(builder):
    hostile = "````\n# Title\n<script>x</script> ![a](http://127.0.0.1/a.png) \x1b[2J \ud83d"
    builder.add(chat_request(hostile, model="`<b>`\n# m"), chat_stream(hostile))
    for choice in ({}, {"seq": 1}):
        text = exported(builder, "markdown", **choice)[0]
        page = MarkdownIt().render(text)
        assert not any(mark in page for mark in ("<script", "<img", "<b>", "<h1>Title", "<h1>m", "\x1b"))
        assert page.count("&lt;script&gt;") == 2


def odd_calls(builder):
    talk(builder, ("안녕", "Hello"))
    builder.add(b"\xff\x00", b"\xfe\x01", path="/v1/audio/speech")
    builder.add(b"", b'{"error":"no"}', method="GET", path="/v1/files/a", status=404)
    builder.add(chat_request("Unanswered"), None)


def test_har_has_every_required_field_and_the_exact_bodies(builder):
    odd_calls(builder)
    log, session = json.loads(exported(builder, "har")[0])["log"], builder.read()
    assert (log["version"], log["creator"]["name"]) == ("1.2", "llmfold")
    both = {"httpVersion", "cookies", "headers", "headersSize", "bodySize"}
    for entry in log["entries"]:
        assert entry.keys() >= {"startedDateTime", "time", "cache"}
        assert entry["request"].keys() >= both | {"method", "url", "queryString"}
        assert entry["response"].keys() >= both | {"status", "statusText", "content", "redirectURL"}
        assert entry["time"] == sum(entry["timings"].values())
    first, binary, failed, unanswered = log["entries"]
    assert first["request"]["url"] == "http://127.0.0.1:9/v1/chat/completions"
    assert first["request"]["postData"]["text"].encode() == session.request_bytes(session.call(1))
    assert first["response"]["content"]["text"].encode() == session.response_body(session.call(1))[0]
    assert base64.b64decode(binary["response"]["content"]["text"]) == b"\xfe\x01"
    assert (failed["response"]["status"], unanswered["response"]["status"]) == (404, 0)
    assert len(json.loads(exported(builder, "json")[0])) == 2


def test_har_keeps_large_bodies_whole(builder):
    builder.add(body := chat_request("é🙂" * 100_000), reply := b"a" * 500_000 + b"\xff")
    (entry,) = json.loads(exported(builder, "har")[0])["log"]["entries"]
    assert entry["request"]["postData"]["text"].encode() == body
    assert base64.b64decode(entry["response"]["content"]["text"]) == reply


def test_mitmproxy_reads_the_har(builder, tmp_path):
    odd_calls(builder)
    mitmdump, path = need_program("mitmdump"), tmp_path / "s.har"
    path.write_text(exported(builder, "har")[0], "utf-8")
    command = [mitmdump, "--no-server", "--set", f"confdir={tmp_path}", "--flow-detail", "4", "-r", path]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("http://127.0.0.1:9/v1/") == 4
    assert "안녕" in result.stdout and "Hello" in result.stdout


@pytest.mark.damages_store
@pytest.mark.parametrize("name", ["har", "json"])
def test_damage_costs_only_its_calls_and_is_reported(builder, name):
    talk(builder, ("One?", "1"), ("Two?", "2"))
    objects = builder.folder / "objects.jsonl"
    objects.write_bytes(objects.read_bytes().replace(b"Two?", b"Too?"))
    result = llmfold("export", "s", "--format", name)
    assert json.loads(result.stdout) and b"One?" in result.stdout and b"Too?" not in result.stdout
    assert (result.returncode, b"call 2" in result.stderr) == (1, True)


def test_the_command_writes_files_whole_or_not_at_all(builder, tmp_path):
    talk(builder, (KEY, "1"))
    result = llmfold("export", "s", "--format", "markdown", "--turn", "latest", "--out", tmp_path)
    assert result.stderr.rstrip().endswith(b"Masked 1 secret.")
    written = (path := tmp_path / "s-turn-1.md").read_bytes()
    assert llmfold("export", "s", "--format", "json", "--seq", 7, "--out", path).returncode == 2
    assert path.read_bytes() == written
    assert KEY.encode() in llmfold("export", "s", "--format", "json", "--no-mask").stdout


def test_the_command_does_not_overwrite_a_recording(builder):
    talk(builder, ("One?", "1"))
    before = (path := builder.folder / "requests.jsonl").read_bytes()
    assert llmfold("export", "s", "--format", "json", "--out", path).returncode == 2
    assert path.read_bytes() == before


def test_real_traffic_and_dumps_export(builder):
    for file in sorted(need_shared("traffic").glob("*/*/case.json")):
        case, reply = json.loads(file.read_bytes()), next(file.parent.glob("response.*")).read_bytes()
        request = (file.parent / "request.json").read_bytes()
        builder.add(request, reply, path=case["path"], method=case["method"], status=case["status"])
    for folder in (builder.folder, need_shared("dumps/demo-session"), need_shared("dumps/legacy-session")):
        for name in [name for name in TEXT_FORMATS if name != "har" or folder == builder.folder]:
            text, job = exported(folder, name)
            assert not job.problems and len(text) > 500
            assert (job.masker.count, text) == (0, exported(folder, name, mask=False)[0])
        for line in exported(folder, "chat-jsonl")[0].split("\n")[:-1]:
            assert json.loads(line)["messages"][-1]["role"] == "assistant"
