"""Images and tools of any API, in the shapes of Chat Completions."""

from folding.apis.view import Part, Tool, object_of, text_of
from folding.jsonvalue import JsonObject, dumps, loads

# A tool that takes free text becomes a function with one argument.
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def chat_image(part: Part) -> JsonObject | None:
    value = object_of(loads(part.text)) if "image" in part.name else {}
    image, source = value.get("image_url"), object_of(value.get("source"))
    url = text_of(image) or text_of(object_of(image).get("url")) or text_of(source.get("url"))
    if not url and source.get("type") == "base64":
        url = f"data:{source.get('media_type')};base64,{source.get('data')}"
    return {"type": "image_url", "image_url": {"url": url}} if url else None


def chat_arguments(text: str) -> str:
    try:
        return text if isinstance(loads(text), dict) else dumps({"input": text}).decode()
    except ValueError:
        return dumps({"input": text} if text.strip() else {}).decode()


def chat_tool(tool: Tool) -> JsonObject | None:
    """None for a tool that the provider runs and defines."""
    fields = tool.definition
    schema = fields.get("parameters", fields.get("input_schema"))
    if fields.get("type") == "custom" or any(".custom." in path for path, _ in tool.fields):
        schema = schema or _FREE_TEXT
    elif schema is None and ("name" not in fields or fields.get("type", "function") != "function"):
        return None
    function = {"name": tool.name, "description": fields.get("description"), "parameters": schema}
    return {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}
