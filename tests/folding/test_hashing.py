import hashlib
import random

from folding.hashing import feed, fingerprint


def test_parts_of_any_length_hash_as_their_whole():
    chance = random.Random(1)
    for _ in range(50):
        lengths = chance.choices([0, 1, 2047, 2048, 4094, 4095, 65_535, 65_536, 200_000], k=6)
        parts = [chance.choice([bytes, bytearray, memoryview])(chance.randbytes(length)) for length in lengths]
        whole = b"".join(parts)
        assert fingerprint(parts) == hashlib.sha1(whole).digest()
        assert feed(feed(hashlib.sha256(), parts[:3]), parts[3:]).digest() == hashlib.sha256(whole).digest()
