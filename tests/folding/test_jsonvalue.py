import random
import subprocess

import pytest

from folding.jsonvalue import canonical, dumps, loads
from tests.needs import need_program
from tests.odd_json import spell_value

NODE = """
const spell = (x) => Array.isArray(x) ? `[${x.map(spell)}]` : x && typeof x === "object"
  ? `{${Object.keys(x).sort().map((key) => JSON.stringify(key) + ":" + spell(x[key]))}}` : JSON.stringify(x);
process.stdout.write(JSON.parse(require("fs").readFileSync(0, "utf8")).map(spell).join("\\n"));
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[1.0, 1e16, -0.0, 1e21, 1e-7, 0.000001, 1.5e300]", "[1,10000000000000000,0,1e+21,1e-7,0.000001,1.5e+300]"),
        ("[9007199254740993, 1e999]", "[9007199254740992,null]"),
        (r'"\uD83D \u00e9\u001F"', '"\\ud83d é\\u001f"'),
        ('{"\uffff": 1, "🙂": 2, "b": 3}', '{"b":3,"🙂":2,"\uffff":1}'),
    ],
)
def test_canonical_json_is_javascripts(text, expected):
    """Numbers, escapes and key order follow ECMAScript where Python's differ."""
    assert canonical(loads(text)) == expected.encode()


def test_canonical_json_equals_nodes():
    """Seeded values in any spelling come out as Node.js spells them."""
    rng = random.Random(1)
    texts = [spell_value(rng) for _ in range(4000)]
    node = subprocess.run(
        [need_program("node"), "-e", NODE], input=f"[{','.join(texts)}]".encode(), capture_output=True
    )
    assert [canonical(loads(text.encode())) for text in texts] == node.stdout.split(b"\n")


@pytest.mark.parametrize("text", [b"NaN", b"[Infinity]", b'"\xff"', b"[" * 100_000, b""])
def test_what_is_not_json_is_a_value_error(text):
    """Callers need to catch one exception only."""
    with pytest.raises(ValueError):
        loads(text)


def test_dumps_always_writes_json():
    """A value that orjson refuses still reads back."""
    assert loads(dumps(["\ud83d", float("inf")], indent=True)) == ["\ud83d", None]
