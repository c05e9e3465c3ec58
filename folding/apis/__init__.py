"""The wire APIs, each behind one interface (`base.Api`), and the table that picks one."""

import re

from folding.apis.base import Api
from folding.apis.chat import Chat
from folding.apis.dsh import Dsh, document_from_row
from folding.apis.messages import Messages
from folding.apis.other import Other, Stored, StoredResponse
from folding.apis.reply import Cut, Reply, assemble
from folding.apis.responses import Responses
from folding.apis.view import Head, Message, Part, Tool

__all__ = [
    "Api",
    "Cut",
    "Head",
    "Message",
    "Part",
    "Reply",
    "Tool",
    "api_for",
    "api_named",
    "assemble",
    "document_from_row",
    "history_key",
]

_BY_NAME = {api.name: api for api in (Chat(), Responses(), Messages(), Dsh(), Other())}
_BY_ENDING = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}
_STORED, _STORED_RESPONSE = Stored(), StoredResponse()
_NOT_MESSAGES = re.compile(r"/threads/[^/]+/messages$")  # OpenAI's Assistants API


def api_for(method: str, path: str) -> Api:
    """The API of a call, by the ending of its path (without the query), because prefixes vary."""
    path, method = path.rstrip("/"), method.upper()
    if method == "POST" and not _NOT_MESSAGES.search(path):
        for ending, name in _BY_ENDING.items():
            if path.endswith(ending):
                return _BY_NAME[name]
    cancels = path.endswith("/cancel")
    if method == "GET" and path.rpartition("/")[0].endswith("/responses"):
        return _STORED_RESPONSE
    return _STORED if method != "POST" or cancels else _BY_NAME["other"]


def api_named(name: str | None) -> Api:
    """The API that a stored row names. A row that names none comes from dsh-llm-dump."""
    return _BY_NAME.get("dsh" if name is None else name, _BY_NAME["other"])


def history_key(path: str) -> str:
    """The top-level key that holds the conversation list."""
    return "input" if "responses" in path.rstrip("/").split("/")[-2:] else "messages"
