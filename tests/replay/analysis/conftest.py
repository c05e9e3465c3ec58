import pytest

from tests.replay.scenes import APIS, Scene


@pytest.fixture(params=APIS)
def scene(request, tmp_path):
    return Scene(tmp_path / "s", request.param)


@pytest.fixture
def chat(tmp_path):
    return Scene(tmp_path / "s")
