import pytest


@pytest.fixture
def own_folders(tmp_path, monkeypatch):
    for name in ("home", "repo/.git", "repo/sub"):
        (tmp_path / name).mkdir(parents=True)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "repo" / "sub")
