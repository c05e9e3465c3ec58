"""What an `html` export holds, read without a browser."""

import base64
import gzip
import re

from replay import exports
from replay.exports.job import Export
from tests.builders import SessionBuilder, chat_request, chat_stream
from tests.fake_secrets import KEY, in_pieces
from tests.replay.inspector.stories import long_turn


def exported(folder, **options):
    return b"".join(exports.write("html", Export(folder, **options)))


def unpacked(page):
    blocks = re.findall(rb'<script type="application/gzip" id="[\w-]+">([^<]*)<', page)
    return page + b"".join(gzip.decompress(base64.b64decode(block)) for block in blocks)


def test_it_stays_folded(tmp_path):
    """A call adds as much to the file at the end of a long session as at its start."""
    sizes = [len(unpacked(exported(long_turn(tmp_path / f"s{n}", n, "messages").folder))) for n in (10, 40, 160)]
    assert (sizes[2] - sizes[1]) / 120 < 1.05 * (sizes[1] - sizes[0]) / 30


def test_no_block_holds_a_secret_unless_asked(tmp_path):
    builder = SessionBuilder(tmp_path / "s")
    builder.add(chat_request(f"Use {KEY}", user=KEY), chat_stream(*in_pieces(f"I used {KEY}")))
    builder.add(chat_request(f"Use {KEY} again"), b'{"error":{"message":"Bad key %b"}}' % KEY.encode(), status=401)
    masked, kept = unpacked(exported(builder.folder)), unpacked(exported(builder.folder, mask=False))
    middle = [piece.encode() for piece in in_pieces(f"I used {KEY}")[4:-2]]
    assert all(piece in kept for piece in middle)
    assert not any(piece in re.sub(rb"[\w+/=]{200,}", b"", masked) for piece in middle)


def test_it_is_written_as_it_is_read(tmp_path):
    """No piece but the page's own code is much larger than a call."""
    chunks = list(exports.write("html", Export(long_turn(tmp_path / "s", 40).folder)))
    assert max(map(len, chunks[1:-2])) < 5000
