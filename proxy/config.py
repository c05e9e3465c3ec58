"""The proxy's settings: flags over LLMFOLD_* variables over the file, which is read again when it changes."""

import os
import re
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_origin

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, loads
from proxy.checks import ANY_CASE, Amount, BaseUrl, Days, Host, Name, Port, Size, check_base_url, check_host, check_port
from proxy.playback.rules import Rules
from proxy.settings import DEFAULT_PORT, ConfigFile, fold_key, variable_for

MB = 1 << 20

SESSION_HEADERS = [
    "x-session-id",
    "x-claude-code-session-id",
    "x-deepseek-harness-session-id",
    "x-opencode-session-id",
    "session-id",
    "session_id",
    "x-session-affinity",
    "agent-session-id",
    "x-task-id",
    "x-roo-task-id",
    "x-kilocode-taskid",
    "x-openwebui-chat-id",
]
PARENT_SESSION_HEADERS = ["x-parent-session-id", "x-opencode-parent-session-id", "x-kilocode-parent-taskid"]


def _key_for(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def _setting(default: object, description: str) -> Any:
    return field(default_factory=lambda: copy(default), metadata={"description": description})


@dataclass(frozen=True)
class Config:
    __pydantic_config__: ClassVar = {"alias_generator": _key_for, "allow_inf_nan": False}

    output_dir: Path = field(metadata={"description": "Where recordings go."})
    host: Host = _setting("127.0.0.1", "The address to listen on. Needs a restart.")
    port: Port = _setting(DEFAULT_PORT, "The port to listen on; 0 picks a free one. Needs a restart.")
    upstream: BaseUrl | None = _setting(None, "The base URL to forward to. Unset: OpenAI, or Anthropic.")
    upstreams: dict[str, BaseUrl] = _setting({}, "Base URLs by name, reached at `/u/NAME/v1`.")
    session_headers: list[Name] = _setting(SESSION_HEADERS, "Headers that name the session; the first wins.")
    parent_session_headers: list[Name] = _setting(PARENT_SESSION_HEADERS, "Headers that name its parent.")
    record_headers: list[Name] = _setting([], "More headers whose values are stored.")
    record_query: list[Name] = _setting([], "More query parameters whose values are stored.")
    allowed_origins: list[Name] = _setting([], "Web origins that may call, besides loopback ones.")
    allowed_hosts: list[Name] = _setting([], "`Host` names to accept on a loopback address.")
    on_record_error: Annotated[Literal["continue", "refuse"], ANY_CASE] = _setting(
        "continue", "When calls cannot be stored, `continue` forwards them and `refuse` answers 503."
    )
    max_request_bytes: Size = _setting(256 * MB, "A larger request gets 413.")
    max_decoded_bytes: Size = _setting(256 * MB, "A request that inflates past this is stored as sent.")
    max_response_bytes: Size = _setting(64 * MB, "How much of a reply is stored. All is forwarded.")
    max_queued_bytes: Size = _setting(256 * MB, "Records held for a failing disk. More are lost.")
    record_wait_seconds: Amount = _setting(5, "How long a call waits for a lagging writer.")
    shutdown_seconds: Amount = _setting(20, "How long open calls may go on after SIGTERM.")
    retention_days: Days | None = _setting(None, "Delete sessions not written for this long. Unset: never.")
    retention_bytes: Size | None = _setting(None, "Delete the oldest sessions above this total. Unset: never.")
    log_format: Annotated[Literal["text", "json"], ANY_CASE] = _setting(
        "text", "How `serve` prints: `text` or `json`. Needs a restart."
    )
    metrics_port: Port | None = _setting(None, "A second port, with only health and metrics. Needs a restart.")
    metrics_host: Host | None = _setting(None, "Its address. Unset: `host`. Needs a restart.")
    otlp_endpoint: BaseUrl | None = _setting(None, "An OTLP/HTTP collector for each call's span. Needs a restart.")
    trace_content: bool = _setting(False, "Whether spans hold the messages and the reply.")
    playback: Rules = _setting(Rules(), "What a request may differ in and still match a [cassette](playback.md).")
    prices: dict[str, dict[str, Amount]] = _setting({}, "US dollars a million tokens, by model.")

    @cached_property
    def stored_headers(self) -> frozenset[str]:
        return frozenset([*self.record_headers, *self.session_headers, *self.parent_session_headers])

    @cached_property
    def keeps_request(self) -> bool:
        """Whether a request's body is still needed once it is stored."""
        return self.trace_content or self.on_record_error == "refuse"


KEYS = {_key_for(setting.name): setting for setting in fields(Config)}
_SPELLED = {fold_key(key): key for key in KEYS}
_READ_AT_START = [setting.name for setting in KEYS.values() if "Needs a restart" in setting.metadata["description"]]
# Ours that set no key, and those that Kubernetes makes for a Service named llmfold.
_OTHER_VARIABLES = re.compile(r"LLMFOLD_(CONFIG$|RUN$|TEST_|SERVICE_|PORT_)")
_FLAG_CHECKS: dict[str, Callable[[Any], Any]] = {"upstream": check_base_url, "host": check_host, "port": check_port}


def _from_variable(key: str, text: str) -> Json:
    """Maps and lists are JSON; a list may also be separated by commas."""
    if text.lstrip().startswith(("{", "[")) and key != "host":
        try:
            return loads(text)
        except ValueError as error:
            raise LlmfoldError(f"{variable_for(key)} is not JSON: {error}.") from None
    return [item for item in text.split(",") if item.strip()] if get_origin(KEYS[key].type) is list else text


class ConfigSource:
    """Gives the current config. A bad edit keeps the last good one."""

    def __init__(self, file: ConfigFile, flags: JsonObject, say: Callable[[str], None]) -> None:
        self.file = file
        self._flags = {key: value for key, value in flags.items() if value is not None}
        self._say = say
        self._stamp = self._file_stamp()
        self._config = self._load()
        for name in sorted(os.environ.keys() - map(variable_for, KEYS)):
            if name.startswith("LLMFOLD_") and not _OTHER_VARIABLES.match(name):
                say(f"Unknown variable {name}. It has no effect.")

    def current(self) -> Config:
        if (stamp := self._file_stamp()) != self._stamp:
            self._stamp = stamp
            self._reload()
        return self._config

    def _file_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = os.stat(self.file.path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def _is_blank(self) -> bool:
        try:
            return not self.file.path.read_text("utf-8-sig").strip()
        except (OSError, UnicodeError):  # reading it properly names the cause
            return self._stamp is None

    def _reload(self) -> None:
        try:
            # An editor empties or removes the file for a moment. Defaults would send calls to another upstream.
            if self._is_blank():
                raise LlmfoldError(f"The config file {self.file.path} is empty or gone.")
            config = self._load()
        except LlmfoldError as error:
            self._say(f"{error} Keeping the last good config.")
            return
        if self._file_stamp() != self._stamp:  # it was saved again as we read it, and we may have seen it empty
            return
        old, self._config = self._config, config
        fixed = [_key_for(name) for name in _READ_AT_START if getattr(old, name) != getattr(self._config, name)]
        self._say(f"Read {self.file.path} again." + (f" A new {' or '.join(fixed)} needs a restart." if fixed else ""))

    def _load(self) -> Config:
        values, sources = {}, {}
        for name, value in self.file.read().items():
            if key := _SPELLED.get(fold_key(name)):
                values[key], sources[key] = value, f"{name} in {self.file.path}"
            elif name != "$schema":
                self._say(f'Unknown key "{name}" in {self.file.path}. It has no effect.')
        for key in KEYS:
            if key in self._flags or key == "outputDir":
                sources.pop(key, None)
            elif text := os.environ.get(variable_for(key)):
                values[key], sources[key] = _from_variable(key, text), variable_for(key)
        output_dir = self.file.output_dir(self._flags.get("outputDir"))
        config = _validated(output_dir, values, sources) if sources else Config(output_dir)
        flags = {KEYS[key].name: _checked(key, value) for key, value in self._flags.items() if key != "outputDir"}
        return replace(config, **flags)


def _checked(flag: str, value: Any) -> Any:
    try:
        return _FLAG_CHECKS[flag](value) if flag in _FLAG_CHECKS else value
    except ValueError as error:
        raise LlmfoldError(f"--{flag}: {error}.") from None


def _validated(output_dir: Path, values: JsonObject, sources: dict[str, str]) -> Config:
    """pydantic takes 12 MB and 0.15 s, which a proxy that has only flags is spared."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(Config).validate_python({key: values[key] for key in sources} | {"outputDir": output_dir})
    except ValidationError as error:
        fault = error.errors()[0]
        key, *inner = map(str, fault["loc"])
        where = sources[key] + (f" (at {'.'.join(inner)})" if inner else "")
        why = {"unexpected_keyword_argument": "unknown key", "dataclass_type": "must be an object"}.get(fault["type"])
        raise LlmfoldError(f"{where}: {why or fault['msg'].removeprefix('Value error, ')}.") from None
