"""Made-up secrets, built at run time so that no scanner takes this repository for a leak."""

import random
import string


def noise(seed, length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


KEY, OTHER_KEY = (f"sk-proj-{noise(seed, 48)}" for seed in (1, 2))
PLAIN = noise(3, 20) + "/" + noise(4, 19)  # only a name marks it as a secret
KEY_LINES = [noise(seed, 30) + "+/" + noise(-seed - 9, 32) for seed in range(5, 9)] + ["Qx9zLw=="]
PRIVATE_KEY = "\n".join(["-----BEGIN RSA PRIVATE " + "KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"])


def in_pieces(text, size=5):
    return [text[start : start + size] for start in range(0, len(text), size)]
