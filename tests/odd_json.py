"""Seeded JSON in every spelling that a client could choose."""

import json
import struct

NUMBERS = (
    "0 -0 -0.0 1 10 1.0 1e16 1E+21 1e-7 1e-07 0.000001 123456789012345678901234567890 9007199254740993 1e999 5e-324"
)
CHARACTERS = 'ab /\\"\n\t\x00\x1f\x7f\xe9\u2028\u4e2d\uffff\ue000\U0001f642\ud83d\ude00'
KEYS = ["role", "content", "a", "B", "10", "9", "", "\uffff", "\U0001f642", "$dshRef", "é"]


def spell_string(rng, text):
    def character(char):
        escaped = json.dumps(char)[1:-1]
        if char in '"\\' or char < " " or "\ud800" <= char <= "\udfff":
            return escaped
        if char <= "\uffff":
            return rng.choice([char, char, escaped, f"\\u{ord(char):04X}", "\\/" if char == "/" else char])
        return rng.choice([char, escaped])

    return '"' + "".join(map(character, text)) + '"'


def space(rng):
    return rng.choice(["", "", "", "", " ", "\n  ", "\r\n", "\t"])


def spell_value(rng, depth=0):
    kind = rng.randrange(7 if depth < 3 else 5)
    if kind == 0:
        return rng.choice([*NUMBERS.split(), "true", "false", "null"])
    if kind == 1:
        double = struct.unpack("d", rng.randbytes(8))[0]
        return repr(double if abs(double) < 1e308 and rng.random() < 0.5 else rng.random() * 10 ** rng.randint(-9, 23))
    if kind < 5:
        return spell_string(rng, "".join(rng.choices(CHARACTERS, k=rng.choice([0, 3, 10, 10, 400]))))
    items = [spell_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 6:
        items = [f"{spell_string(rng, rng.choice(KEYS))}{space(rng)}:{space(rng)}{item}" for item in items]
    return "[{"[kind - 5] + space(rng) + f",{space(rng)}".join(items) + space(rng) + "]}"[kind - 5]


def edit_history(rng, history):
    """What agents do between calls: mostly append, sometimes rewrite, drop or respell."""
    index = rng.randrange(len(history) + 1)
    match rng.randrange(8):
        case 0:
            history[index : index + 1] = [spell_value(rng)]
        case 1:
            del history[index : index + 2]
        case 2 if history:
            history[index - 1] = json.dumps(json.loads(history[index - 1].replace("1e999", "1")))
        case 3:
            pass
        case _:
            history += [spell_value(rng) for _ in range(rng.randrange(1, 4))]


def spell_request(rng, history, fields, key="messages"):
    separator = rng.choice([",", ",", ",", ", ", ",\n"])
    members = [f'"{key}":{space(rng)}[{space(rng)}{separator.join(history)}{space(rng)}]']
    members += [f"{json.dumps(name)}:{value}" for name, value in fields.items() if rng.random() < 0.9]
    if rng.random() < 0.3:
        rng.shuffle(members)
    return (space(rng) + "{" + f",{space(rng)}".join(members) + "}" + space(rng)).encode()
