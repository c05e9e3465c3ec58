"""Masking finds secrets however they are escaped or split, and leaves everything else alone."""

import base64
import json
import random
import re

import pytest

from folding.apis import api_for, assemble
from replay.masking import PLACEHOLDER, Masker, restored
from tests.builders import chat_stream, compact
from tests.fake_secrets import KEY, KEY_LINES, OTHER_KEY, PLAIN, PRIVATE_KEY, in_pieces, noise

SHAPED = [
    KEY,
    "sk-ant-api03-" + noise(1, 90) + "-_AA",
    "ghp_" + noise(2, 36),
    "AKIA" + noise(3, 16).upper(),
    "AIza" + noise(4, 35),
    "xoxb-1234567890-" + noise(5, 24),
    "eyJ" + noise(6, 20) + ".eyJ" + noise(7, 40) + "." + noise(8, 43),
]
NAMED = [
    "export MY_SERVICE_KEY={}",
    '{{"apiKey": "{}"}}',
    "Authorization: Bearer {}",
    "client_secret: '{}'",
    "https://example.com/?key={}&a=1",
    "AUTH_TOKEN={}",
    "COSMOS_PRIMARY_KEY={}",
    "user: a\npass: {}",
    "SECRET_KEY_BASE={}",
    "tool --api-key {} --verbose",
    "<apiKey>{}</apiKey>",
    '{{"name": "API_KEY", "value": "{}"}}',
    "- name: DB_TOKEN\n  value: {}",
    "Authorization: Token {}",
    "Cookie: theme=dark; session={}; a=b",
    'os.environ["API_KEY"] = "{}"',
    'os.getenv("API_KEY", "{}")',
    'api_key: str = "{}"',
    "aws_secret_access_key\t\t= {}",
    "**API key:** `{}`",
    "My key is {}.",
    "openaiKey: '{}'",
    '{{"auth": "{}"}}',
    "token:\n  {}",
]
PLACED = [
    ("postgres://app:{}@db/x", "hunter22"),
    ("https://{}@example.com/a.git", noise(9, 32)),
    ("curl -u me:{} example.com", "hunter22"),
    ("DB_PASSWORD={}\nDB_USER=app", "Tr0ub4dor&3(x"),
    ("SECRET_KEY = '{}'", "django-insecure-a8#k2!m@x9$q(z)w+e=r^t"),
    ("?password={}&user=app", "hunter22"),
    ("<password>{}</password>", "hunter22"),
    ("<keyStorePassword>{}</keyStorePassword>", "Tr0ub4dor&amp;3(x"),
    ("machine h login u password {}", "hunter22"),
    ("machine h\n  login u\n  password {}\n", "hunter22"),
    ("tool --db-password {} --verbose", "hunter22"),
    ("The password is {}", "ZZ10LEAKx9Kp2m"),
    ("mysql -u root -p{} db", "hunter22"),
    ("mysqldump -h \"db\" -p'{}' db", "hunter22"),
    ("MASTER_KEY={}", "sk-words-that-a-person-chose"),
    ("api_key: {}", "550e8400-e29b-41d4-a716-446655440000"),
    ("client-key-data: {}", base64.b64encode(PRIVATE_KEY.encode()).decode()),
]


def shown(text):
    return re.sub(PLACEHOLDER, "#", text)


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_secrets_go_and_their_surroundings_stay(depth):
    cases = [(frame, secret) for secret in SHAPED for frame in ("{}", "a\n{}\n", "é{}. ", "\x1b[32m{}\x1b[0m", "k={}")]
    for frame, secret in [*cases, *((frame, PLAIN) for frame in NAMED), *PLACED]:
        text, expected = frame.format(secret), frame.format("#")
        for _ in range(depth):
            text, expected = json.dumps(text), json.dumps(expected)
        masker = Masker()
        masked = masker.text(text)
        assert (shown(masked), masker.count) == (expected, 1)
        assert Masker().text(masked) is masked


@pytest.mark.parametrize(
    "text",
    [
        PRIVATE_KEY,
        json.dumps({"private_key": PRIVATE_KEY}),
        PRIVATE_KEY.replace("\n", "\r\n    "),
        "".join(f"{number:6}\t{line}\n" for number, line in enumerate(PRIVATE_KEY.splitlines())),
        PRIVATE_KEY[:150],
    ],
)
def test_a_private_key_is_one_secret_however_it_is_laid_out(text):
    masker = Masker()
    masked = masker.value({"content": text})["content"]
    assert not any(line[:8] in masked for line in KEY_LINES)
    assert masker.count == 1
    assert json.loads(restored(compact(masked), [], masker.originals)[0]) == text


def test_ordinary_text_is_left_alone():
    rng = random.Random(1)
    for text in [
        "task-list-for-the-new-quarter-2027 and risk-assessment-framework-v2-final",
        'api_key = os.environ.get("OPENAI_API_KEY"); token = tokenizer2.next_token_ids; password = read_password_v2(x)',
        '{"prompt_cache_key":"0b9c2a1e-7f43-4c1d-9a55-3e2f1d0c8b7a","max_tokens":12345678901234567}',
        f'{{"next_page_token":"{PLAIN}","key":"{PLAIN}","token":1234567890123456e10}}',
        'if line == "-----BEGIN PRIVATE KEY-----": return parse_the_private_key_block(line)',
        f"PWD=/tmp/{noise(1, 20)} public_key={PLAIN} api_key_id={PLAIN} secret_name: prod-database-credentials-v2",
        f"Rotate the token\n{noise(1, 40, '0123456789abcdef')} Next; sort(key=by_modification_time_v2)",
        "password = form.password1; password: ${DB_PASSWORD_1}; password=hashlib.sha256(text); password=args[10]",
        'class="a sk-folding-cube-container-wrapper-large" .sk-folding-cube-container-wrapper-large {}',
        "key: 550e8400-e29b-41d4-a716-446655440000",
        "The password is base64-encoded. Keep the password argon2id-hashed. <password>${env.PASS1}</password>",
        "mysql -u root -p inventory2027 && gcc -pedantic-errors; mysql -p$PASSWORD_1",
        base64.b64encode(rng.randbytes(1 << 20)).decode(),
        base64.urlsafe_b64encode(rng.randbytes(1 << 20)).decode(),
    ]:
        assert Masker().text(text) is text


def test_placeholders_are_stable_and_distinct():
    assert Masker().text(KEY) == Masker().text(f"Bearer {KEY}")[7:] != Masker().text(OTHER_KEY)


@pytest.mark.parametrize("others", [0, 200])
def test_a_named_secret_is_masked_where_it_has_no_name(others):
    masker = Masker()
    masker.text(" ".join(f"token={noise(seed, 30)}1" for seed in range(100, 100 + others)) + f" token={PLAIN}")
    assert shown(masker.value(f"It is\n{PLAIN}, or /bot{PLAIN}/x")) == "It is\n#, or /bot#/x"


def test_needless_escapes_and_window_edges_hide_nothing():
    spelled = json.dumps(f"token={PLAIN} {KEY}").replace("/", "\\/").replace("-", "\\u002d")
    assert shown(json.loads(Masker().json(spelled.encode()))) == "token=# #"
    nested = json.dumps(json.dumps({"api_key": PLAIN}).replace("/", "\\/"))
    assert json.loads(json.loads(shown(Masker().text(nested)))) == {"api_key": "#/#"}
    for before in range((256 << 10) - 60, (256 << 10) + 2, 7):
        assert shown(Masker().text(" " * before + f"token={PLAIN} {KEY}")).strip() == "token=# #"


def events(payloads):
    return b"".join(b"event: x\r\ndata: %b\r\n\r\n" % compact(payload) for payload in payloads)


def chat_calls(pieces):
    """Two tool calls, interleaved."""
    calls = [{"index": i, "id": f"c{i}", "function": {"name": "f", "arguments": p}} for p in pieces for i in (0, 1)]
    return events([*({"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls)]) + b"data: [DONE]\n\n"


def messages_text(pieces):
    deltas = [{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}} for p in pieces]
    return events([*deltas, {"type": "message_stop"}])


def responses_text(pieces):
    return events({"type": "response.output_text.delta", "output_index": 0, "delta": piece} for piece in pieces)


@pytest.mark.parametrize(
    ("path", "stream"),
    [
        ("/chat/completions", lambda pieces: chat_stream(*pieces)),
        ("/chat/completions", chat_calls),
        ("/messages", messages_text),
        ("/responses", responses_text),
    ],
)
@pytest.mark.parametrize("size", [1, 7, 60, 1000])
def test_a_secret_split_across_events(path, stream, size):
    def texts(body):
        blocks = assemble(api_for("POST", path), body, status=200, content_type="").blocks
        return {block.get("text") or block["arguments"] for block in blocks}

    text = f"안녕 {KEY}, password: {PLAIN}\n{PRIVATE_KEY} bye"
    body, masker = stream(in_pieces(text, size)), Masker()
    masked, chunks = masker.reply(body, [(len(chunk), 1) for chunk in in_pieces(body, 100)])
    assert texts(masked) == {Masker().text(text)}
    assert masker.count == 3
    assert sum(size for size, _ in chunks) == len(masked)
    assert texts(restored(masked, chunks, masker.originals)[0]) == {text}


def test_logprobs_do_not_spell_a_secret_out():
    tokens = [{"token": piece, "bytes": list(piece.encode())} for piece in in_pieces(KEY)]
    whole = compact({"choices": [{"message": {"content": KEY}, "logprobs": {"content": tokens}}]})
    stream = events({"choices": [{"delta": {"content": t["token"]}, "logprobs": {"content": [t]}}]} for t in tokens)
    for body in (whole, stream):
        assert b'"token"' not in Masker().reply(body)[0]


def test_a_reply_that_names_a_secret_late_hides_it_early_too():
    deltas = [{"reasoning": piece} for piece in in_pieces(PLAIN)] + [{"content": f"token={PLAIN}"}]
    masked = Masker().reply(events({"choices": [{"delta": delta}]} for delta in deltas))[0]
    assert not any(piece.encode() in masked for piece in in_pieces(PLAIN))


def test_a_key_that_another_secret_runs_into():
    assert KEY[8:] not in Masker().text(f"dapi{'a1' * 16}{KEY}")


def test_an_event_with_an_infinite_logprob_hides_nothing():
    odd = {"logprobs": {"content": [{"logprob": float("-inf")}]}}
    chunks = [{"choices": [{"index": 0, "delta": {"content": piece}, **odd}]} for piece in in_pieces(KEY)]
    masked, _ = Masker().reply(b"".join(b"data: %b\n\n" % json.dumps(chunk).encode() for chunk in chunks))
    reply = assemble(api_for("POST", "/chat/completions"), masked, status=200, content_type="")
    assert shown(reply.blocks[0]["text"]) == "#"
