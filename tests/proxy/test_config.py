import json

import pytest

from folding.errors import LlmfoldError
from proxy.config import Config, ConfigSource
from proxy.settings import ConfigFile
from tests.builders import ROOT


@pytest.fixture
def file():
    return ConfigFile.find()


def load(file, **flags):
    said = []
    return ConfigSource(file, flags, said.append), said


def test_flags_beat_variables_which_beat_the_file(file, monkeypatch):
    """Each key is decided on its own."""
    file.update({"port": 1, "host": "file", "shutdownSeconds": 1})
    monkeypatch.setenv("LLMFOLD_PORT", "2")
    monkeypatch.setenv("LLMFOLD_HOST", "variable")
    config = load(file, port=3, host=None)[0].current()
    assert (config.port, config.host, config.shutdown_seconds) == (3, "variable", 1)


@pytest.mark.parametrize(
    ("variable", "text", "name", "value"),
    [
        ("ALLOWED_HOSTS", "A, b,", "allowed_hosts", ["a", "b"]),
        ("ALLOWED_HOSTS", '["a"]', "allowed_hosts", ["a"]),
        ("UPSTREAMS", '{"a": "http://localhost:1"}', "upstreams", {"a": "http://localhost:1"}),
        ("TRACE_CONTENT", "true", "trace_content", True),
        ("RETENTION_DAYS", "0.5", "retention_days", 0.5),
        ("RETENTION_BYTES", "1.5 GB", "retention_bytes", 1_500_000_000),
        ("MAX_REQUEST_BYTES", "2Mi", "max_request_bytes", 2 << 20),
        ("MAX_REQUEST_BYTES", "", "max_request_bytes", 256 << 20),
    ],
)
def test_variables_alone_can_set_any_kind_of_key(file, monkeypatch, variable, text, name, value):
    """An empty variable is an unset one."""
    monkeypatch.setenv(f"LLMFOLD_{variable}", text)
    assert getattr(load(file)[0].current(), name) == value


@pytest.mark.parametrize(
    "values",
    [
        {"port": 70_000},
        {"upstream": "localhost:1/?key=SECRET"},
        {"upstream": "http://user:SECRET@localhost:1"},
        {"Port": 1, "PORT": 2},
        {"onRecordError": "drop"},
        {"retentionDays": 0},
        {"retentionDays": True},
        {"retentionBytes": True},
        {"retentionBytes": "10,000 MB"},
        {"retentionBytes": -1},
    ],
)
def test_a_bad_value_is_named_and_not_quoted(file, values):
    """The error gives the key and the file."""
    file.update(values)
    with pytest.raises(LlmfoldError) as raised:
        load(file)
    assert next(iter(values)) in str(raised.value) and str(file.path) in str(raised.value)
    assert "SECRET" not in str(raised.value)


def test_an_unknown_key_is_named(file):
    """It does not stop the proxy."""
    file.update({"colour": "red"})
    assert '"colour"' in load(file)[1][0]


def test_an_unknown_variable_is_named(file, monkeypatch):
    """Its value is not."""
    monkeypatch.setenv("LLMFOLD_UPSTREAM_URL", "SECRET")
    assert load(file)[1] == ["Unknown variable LLMFOLD_UPSTREAM_URL. It has no effect."]


def test_a_file_from_notepad_reads_the_same(file):
    """A BOM and CRLF change nothing."""
    file.path.write_bytes(b'\xef\xbb\xbf{\r\n"port": 5\r\n}\r\n\r\n')
    assert load(file)[0].current().port == 5


def test_letter_case_and_style_change_nothing(file, monkeypatch):
    """In keys and in fixed words. An update keeps the file's own spelling."""
    monkeypatch.delenv("LLMFOLD_OUTPUT_DIR")
    file.path.write_text('{"Upstream": "http://localhost:1", "on_record_error": "Refuse ", "OutputDir": "a"}')
    file.update({"outputDir": "b"})
    source, said = load(file)
    config = source.current()
    assert (config.upstream, config.on_record_error, config.output_dir.name) == ("http://localhost:1", "refuse", "b")
    assert not said


@pytest.mark.parametrize("flag", [{"port": 70_000}, {"host": " "}, {"upstream": "localhost:1"}])
def test_a_bad_flag_is_named(file, flag):
    """Flags meet the same checks as the file."""
    with pytest.raises(LlmfoldError, match=f"^--{next(iter(flag))}: must"):
        load(file, **flag)


def test_an_edit_applies_and_says_what_needs_a_restart(file):
    """A call keeps the config that it began with."""
    source, said = load(file)
    old = source.current()
    file.update({"shutdownSeconds": 3, "port": 5, "logFormat": "json"})
    assert (old.shutdown_seconds, source.current().shutdown_seconds) == (20, 3)
    assert "port or logFormat needs a restart" in said[-1]


@pytest.mark.parametrize("text", ["{", "", "\n", "[]", '{"port": "x"}', None])
def test_a_bad_edit_keeps_the_last_good_config(file, text):
    """It says why, once."""
    source, said = load(file)
    good = source.current()
    file.path.unlink() if text is None else file.path.write_text(text)
    assert source.current() is source.current() is good
    assert len(said) == 1 and "Keeping the last good config" in said[0]


def test_a_file_emptied_while_it_is_read_does_not_give_the_defaults(file, monkeypatch):
    """An editor truncates before it writes, and the default upstream is not the user's."""
    source, _ = load(file)
    upstream, read = source.current().upstream, ConfigFile.read
    file.update({"port": 5})
    monkeypatch.setattr(ConfigFile, "read", lambda self: (self.path.write_text(""), read(self))[1])
    assert source.current().upstream == upstream


def test_the_example_is_valid_and_deletes_nothing():
    """It has only known keys."""
    example = ROOT / "config.example.json"
    source, said = load(ConfigFile.find(example))
    assert json.loads(example.read_text()) and not said
    for config in (source.current(), Config(ROOT)):
        assert config.retention_days is config.retention_bytes is None
