import hashlib
import random

import pytest

from folding.frame import Frame, RequestHasher


@pytest.mark.parametrize("seed", range(10))
def test_a_resumed_hash_equals_a_fresh_one(seed):
    """Long histories grow, fork, shrink and change anywhere, each in a list that its owner edits in place."""
    chance, hasher, threads = random.Random(seed), RequestHasher("sha256"), [[]]
    for number in range(300):
        refs = chance.choice(threads)
        at = chance.choice([chance.randint(0, len(refs)), max(len(refs) - chance.randint(0, 3), 0)])
        match chance.randrange(12):
            case 0 if len(threads) < 10:
                threads.append(refs := refs[:at])
            case 1:
                del refs[at:]
            case 2:
                refs[at : at + 1] = [f"edit {number}"]
            case _:
                refs += [f"{number}.{each}" for each in range(chance.randrange(20))]
        frame = Frame([chance.choices([b"[", b" ["], [9, 1])[0]], chance.choices([b",", b", "], [9, 1])[0], ["]"])

        def joined(first, last, refs=refs, frame=frame):
            return [frame.separator.join(ref.encode() for ref in refs[first:last])]

        whole = b"".join([*frame.before, *joined(0, len(refs)), b"]"])
        assert hasher.digest(frame, refs, lambda ref: [ref.encode()], joined) == hashlib.sha256(whole).hexdigest()
