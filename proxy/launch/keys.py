"""Tells from a call's key whether it can be meant for the server that it is bound for."""

import re
from typing import Literal

from multidict import MultiMapping

from proxy.guards import is_loopback

# Why a URL is thought right for a setting. The program's `own` settings say so, or the user `named` it to llmfold.
# A `borrowed` one was given for another setting, and a `guessed` one is the vendor's, which nobody named.
Basis = Literal["own", "named", "borrowed", "guessed"]

# Each vendor's domains, and how its keys start.
_VENDORS = {
    "Anthropic": (r"anthropic\.com", r"sk-ant-"),
    "OpenAI": (r"openai\.com|chatgpt\.com", r"sk-(proj|svcacct|admin|None)-|sk-[\w-]+T3BlbkFJ"),
    "DeepSeek": (r"deepseek\.com", r"sk-[0-9a-f]{32}$"),
    "OpenRouter": (r"openrouter\.ai", r"sk-or-"),
    "Groq": (r"groq\.com", r"gsk_"),
    "xAI": (r"x\.ai", r"xai-"),
    "Google": (r"googleapis\.com", r"AIza"),
    "Hugging Face": (r"huggingface\.co", r"hf_"),
    "Cerebras": (r"cerebras\.ai", r"csk-"),
    "NVIDIA": (r"nvidia\.com", r"nvapi-"),
    "Perplexity": (r"perplexity\.ai", r"pplx-"),
    "Fireworks": (r"fireworks\.ai", r"fw_"),
}


def key_of(headers: MultiMapping[str]) -> str:
    return headers.get("x-api-key") or headers.get("api-key") or headers.get("Authorization", "").rpartition(" ")[2]


def doubt_about(headers: MultiMapping[str], host: str, basis: Basis, needs_vendor_key: bool) -> str | None:
    """`needs_vendor_key` where the program may have a server of its own in mind: then a key must be known to fit."""
    key = key_of(headers)
    owner = next((name for name, (_, start) in _VENDORS.items() if re.match(start, key)), None)
    owner = "OpenAI" if "chatgpt-account-id" in headers else owner
    server = next((name for name, (domain, _) in _VENDORS.items() if re.search(rf"(^|\.)({domain})$", host)), None)
    if basis == "own" or (owner and owner == server):
        return None
    if owner and (server or (basis == "borrowed" and not is_loopback(host))):
        return f"its key looks like one for {owner}, and it would have gone to {host}"
    if needs_vendor_key:
        return f"{'its key does not look like one' if key else 'it has no key'} for {host}, where it would have gone"
    return None
