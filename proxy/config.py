"""The proxy's settings: flags over LLMFOLD_* variables over the file, which is read again when it changes."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from pydantic.alias_generators import to_camel
from yarl import URL

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, loads
from proxy.playback.rules import Rules
from proxy.settings import ConfigFile, fold_key, variable_for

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


def check_base_url(text: str) -> str:
    """The messages never quote the URL, which may hold a key."""
    try:
        url = URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and url.port and " " not in url.host
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("must be an http:// or https:// URL, such as http://localhost:11434/v1")
    if url.user or url.password:
        raise ValueError("must not hold a user name or password; the client's own key is passed on")
    return str(url.with_fragment(None))


def _not_a_switch(value: object) -> object:
    """`"retentionDays": true` must not mean one day."""
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def size_in_bytes(value: object) -> int:
    """From a number, or from text such as "10GB" or "64 MiB"."""
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not found:
        raise ValueError('must be a number of bytes, or a size such as "10GB"')
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


Size = Annotated[PositiveInt, BeforeValidator(size_in_bytes)]
Days = Annotated[PositiveFloat, BeforeValidator(_not_a_switch)]
BaseUrl = Annotated[str, AfterValidator(check_base_url)]
Name = Annotated[str, AfterValidator(lambda name: name.strip().lower())]


class Config(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, allow_inf_nan=False)

    output_dir: Path = Field(description="Where recordings go.")
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on. Needs a restart.")
    port: int = Field(8484, ge=0, le=65535, description="The port to listen on; 0 picks a free one. Needs a restart.")
    upstream: BaseUrl | None = Field(None, description="The base URL to forward to. Unset: OpenAI, or Anthropic.")
    upstreams: dict[str, BaseUrl] = Field({}, description="Base URLs by name, reached at `/u/NAME/v1`.")
    session_headers: list[Name] = Field(SESSION_HEADERS, description="Headers that name the session; the first wins.")
    parent_session_headers: list[Name] = Field(PARENT_SESSION_HEADERS, description="Headers that name its parent.")
    record_headers: list[Name] = Field([], description="More headers whose values are stored.")
    record_query: list[Name] = Field([], description="More query parameters whose values are stored.")
    allowed_origins: list[Name] = Field([], description="Web origins that may call, besides loopback ones.")
    allowed_hosts: list[Name] = Field([], description="`Host` names to accept on a loopback address.")
    on_record_error: Literal["continue", "refuse"] = Field(
        "continue", description="When calls cannot be stored: forward them, or answer 503."
    )
    max_request_bytes: Size = Field(256 * MB, description="A larger request gets 413.")
    max_decoded_bytes: Size = Field(256 * MB, description="A request that inflates past this is stored as sent.")
    max_response_bytes: Size = Field(64 * MB, description="How much of a reply is stored. All is forwarded.")
    max_queued_bytes: Size = Field(256 * MB, description="Records held for a failing disk. More are lost.")
    record_wait_seconds: NonNegativeFloat = Field(5, description="How long a call waits for a lagging writer.")
    shutdown_seconds: NonNegativeFloat = Field(20, description="How long open calls may go on after SIGTERM.")
    retention_days: Days | None = Field(None, description="Delete sessions not written for this long. Unset: never.")
    retention_bytes: Size | None = Field(
        None, description='Delete the oldest sessions above this total, such as "10GB". Unset: never.'
    )
    log_format: Literal["text", "json"] = Field("text", description="How `serve` prints. Needs a restart.")
    metrics_port: int | None = Field(
        None, ge=0, le=65535, description="A second port, with only health and metrics. Needs a restart."
    )
    metrics_host: str | None = Field(None, min_length=1, description="Its address. Unset: `host`. Needs a restart.")
    otlp_endpoint: BaseUrl | None = Field(
        None, description="An OTLP/HTTP collector to send a span for each call to. Needs a restart."
    )
    trace_content: bool = Field(False, description="Whether spans hold the messages and the reply.")
    playback: Rules = Field(
        Rules.model_validate({}), description="What a request may differ in and still match a cassette."
    )
    prices: dict[str, dict[str, NonNegativeFloat]] = Field({}, description="US dollars a million tokens, by model.")

    @cached_property
    def stored_headers(self) -> frozenset[str]:
        return frozenset([*self.record_headers, *self.session_headers, *self.parent_session_headers])

    @cached_property
    def keeps_request(self) -> bool:
        """Whether a request's body is still needed once it is stored."""
        return self.trace_content or self.on_record_error == "refuse"


_KEYS = {field.alias or name: field for name, field in Config.model_fields.items()}
_READ_AT_START = [name for name, field in Config.model_fields.items() if "Needs a restart" in str(field.description)]


def _from_variable(key: str, text: str) -> Json:
    """Maps and lists are JSON; a list may also be separated by commas."""
    if text.lstrip().startswith(("{", "[")) and key != "host":
        try:
            return loads(text)
        except ValueError as error:
            raise LlmfoldError(f"{variable_for(key)} is not JSON: {error}.") from None
    return [item for item in text.split(",") if item.strip()] if get_origin(_KEYS[key].annotation) is list else text


class ConfigSource:
    """Gives the current config. A bad edit keeps the last good one."""

    def __init__(self, file: ConfigFile, flags: JsonObject, say: Callable[[str], None]) -> None:
        self.file = file
        self._flags = {key: value for key, value in flags.items() if value is not None}
        self._say = say
        self._stamp = self._file_stamp()
        self._config = self._load()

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
        fixed = [to_camel(name) for name in _READ_AT_START if getattr(old, name) != getattr(self._config, name)]
        self._say(f"Read {self.file.path} again." + (f" A new {' or '.join(fixed)} needs a restart." if fixed else ""))

    def _load(self) -> Config:
        values = self.file.read()
        spelled = {fold_key(key): key for key in _KEYS}
        for key in sorted(values.keys() - _KEYS.keys() - {"$schema"}):
            if meant := spelled.get(fold_key(key)):  # ignoring "Upstream" would send calls to the default one
                raise LlmfoldError(f'The config file {self.file.path} has "{key}"; the key is spelled "{meant}".')
            self._say(f'Unknown key "{key}" in {self.file.path}. It has no effect.')
        sources = {key: f"{key} in {self.file.path}" for key in values}
        for key in _KEYS:
            if key in self._flags:
                values[key], sources[key] = self._flags[key], f"--{key}"
            elif text := os.environ.get(variable_for(key)):
                values[key], sources[key] = _from_variable(key, text), variable_for(key)
        values["outputDir"] = self.file.output_dir(self._flags.get("outputDir"))
        try:
            return Config.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            key, *inner = map(str, fault["loc"])
            where = sources.get(key, key) + (f" (at {'.'.join(inner)})" if inner else "")
            raise LlmfoldError(f"{where}: {fault['msg'].removeprefix('Value error, ')}.") from None
