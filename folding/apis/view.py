"""The neutral view of a request: what the model is shown, whichever API carried it."""

from typing import Literal, NamedTuple

from folding.jsonvalue import Json, JsonObject, dumps

Role = Literal["system", "user", "assistant", "tool"]
PartKind = Literal["text", "reasoning", "tool-call", "tool-result", "media", "tools", "opaque"]

# Fields that label an item or steer a cache, and are not shown to the model.
_LABELS = frozenset({"id", "status", "cache_control", "prompt_cache_breakpoint"})
_MEDIA = ("image", "audio", "video", "file", "document")
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Tool(NamedTuple):
    """One tool on offer. `fields` holds what the model is shown, in the client's key order, by path."""

    name: str
    path: str
    fields: tuple[tuple[str, Json], ...]

    @property
    def definition(self) -> JsonObject:
        """The fields by their own names, without the API's wrapper."""
        return {path.rpartition(".")[2]: value for path, value in self.fields}


class Part(NamedTuple):
    """One piece of content. `text` is the arguments of a call, and compact JSON for what is not text."""

    kind: PartKind
    text: str
    path: str  # from its message, such as ".content[0].text"
    name: str = ""  # the tool's name, or the provider's word for media and opaque parts
    call_id: str = ""
    failed: bool | None = None  # of a tool result, where the API has a flag for it
    origin: str = ""  # where the client says that it came from; "user" is a person
    tools: tuple[Tool, ...] = ()  # of a "tools" part


class Message(NamedTuple):
    role: Role
    parts: tuple[Part, ...]


class Head(NamedTuple):
    """All of a request but its message list and tools. Paths in here start at the top of the body."""

    system: Message | None
    prompt: Message | None  # a bare string sent in place of a list
    parameters: JsonObject
    previous_id: str = ""  # the reply that this request continues, where history lives on the server
    conversation: str = ""
    purpose: str = ""  # "title" or "compaction", where the client says so


def text_of(value: Json) -> str:
    return value if type(value) is str else ""


def object_of(value: Json) -> JsonObject:
    return value if type(value) is dict else {}


def objects_in(value: Json) -> list[JsonObject]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def spelled(value: Json) -> str:
    """A string as it is, nothing for null, and anything else as JSON."""
    return value if type(value) is str else "" if value is None else dumps(value).decode()


def role_of(message: JsonObject) -> Role:
    return _ROLES.get(text_of(message.get("role")), "user")


def other_part(value: Json, path: str) -> Part:
    """Media, or something that only its provider can read."""
    name = text_of(object_of(value).get("type"))
    if type(value) is dict:
        value = {key: item for key, item in value.items() if key not in _LABELS}
    is_media = any(word in name for word in _MEDIA) and not name.endswith("_call")
    return Part("media" if is_media else "opaque", spelled(value), path, name)


def plain_part(value: Json, path: str) -> Part:
    if type(value) is str:
        return Part("text", value, path)
    for key in ("text", "refusal"):
        if type(object_of(value).get(key)) is str:
            return Part("text", value[key], f"{path}.{key}")
    return other_part(value, path)


def block_part(block: JsonObject) -> Part:
    """One of a reply's blocks, as a part of the assistant's message."""
    kind, name = text_of(block.get("type")), text_of(block.get("name"))
    if kind == "tool-call":
        return Part("tool-call", text_of(block.get("arguments")), "", name, text_of(block.get("id")))
    if kind in ("text", "reasoning", "refusal") or block.get("transcript"):
        text = text_of(block.get("text") or block.get("transcript"))
        return Part("reasoning" if kind == "reasoning" else "text", text, "")
    return Part("opaque", spelled(block), "", name or kind)


def located(content: Json, path: str) -> list[tuple[Json, str]]:
    """Each item of a content list, or a lone value, with its path."""
    if type(content) is list:
        return [(item, f"{path}[{index}]") for index, item in enumerate(content)]
    return [] if content is None or content == "" else [(content, path)]


def plain_parts(content: Json, path: str) -> list[Part]:
    return [plain_part(item, at) for item, at in located(content, path)]


def result_parts(content: Json, path: str, call_id: Json, failed: Json = None, name: Json = "") -> list[Part]:
    """A tool's result as one part with all its text, followed by any media that it held."""
    parts = plain_parts(content, path)
    texts = [part for part in parts if part.kind != "media"]
    result = Part(
        "tool-result",
        "\n".join([part.text for part in texts]),
        texts[0].path if len(texts) == 1 else path,
        text_of(name),
        text_of(call_id),
        failed if type(failed) is bool else None,
    )
    return [result, *(part._replace(call_id=result.call_id) for part in parts if part.kind == "media")]


def tools_in(value: Json, path: str) -> tuple[Tool, ...]:
    """Tool definitions, without the wrappers and namespaces that the APIs put around them."""
    tools: list[Tool] = []
    for item, at in located(value, path):
        entry = object_of(item)
        kind = text_of(entry.get("type"))
        if type(entry.get("tools")) is list:
            tools += tools_in(entry["tools"], f"{at}.tools")
            continue
        wrapper = kind or "function"
        inner, inner_at = (entry[wrapper], f"{at}.{wrapper}") if type(entry.get(wrapper)) is dict else (entry, at)
        keys = sorted(inner.keys() - _LABELS, key=lambda key: (key != "name", key))
        fields = tuple((f"{inner_at}.{key}", inner[key]) for key in keys)
        tools.append(Tool(text_of(inner.get("name")) or kind or "unnamed", at, fields))
    return tuple(tools)
