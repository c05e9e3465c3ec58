from pathlib import Path

from folding import layout
from replay.removal import remove_session
from tests.builders import SessionBuilder, chat_request


def test_a_draft_that_a_killed_writer_left_is_part_of_the_session(recordings):
    builder = SessionBuilder(recordings / "s")
    builder.add(chat_request("hi"), None)
    with layout.replacing(recordings / "elsewhere") as file:
        (builder.folder / Path(file.name).name).touch()
    remove_session(builder.folder)
    assert not builder.folder.exists()
