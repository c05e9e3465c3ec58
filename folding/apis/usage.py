"""Token counts and prices, from every provider's dialect into one."""

from folding.jsonvalue import Json, JsonObject

_READS = (
    ("prompt_tokens_details", "cached_tokens"),
    ("input_tokens_details", "cached_tokens"),
    ("prompt_token_details", "cached_tokens"),
    ("", "prompt_cache_hit_tokens"),
    ("", "num_cached_tokens"),
    ("", "cached_tokens"),
    ("", "cached_prompt_tokens"),
    ("", "cache_read_input_tokens"),
)
_WRITES = (
    ("prompt_tokens_details", "cache_write_tokens"),
    ("input_tokens_details", "cache_write_tokens"),
    ("prompt_tokens_details", "cache_creation_tokens"),
    ("prompt_tokens_details", "cache_creation_input_tokens"),
    ("", "cache_write_tokens"),
    ("", "cache_creation_input_tokens"),
)
_REASONING = (
    ("completion_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "thinking_tokens"),
    ("", "reasoning_tokens"),
)
_PROMPT = (("", "prompt_tokens"), ("", "input_tokens"))
_OUTPUT = (("", "completion_tokens"), ("", "output_tokens"))
_TOTAL = (("", "total_tokens"),)
_TICKS_PER_DOLLAR = 1e10


def _amount(value: Json) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 2**53 else None


def _count(raw: JsonObject, aliases: tuple[tuple[str, str], ...]) -> int | None:
    """The first alias that is not 0, because some servers fill unused fields with zeros."""
    found = None
    for group, key in aliases:
        holder = raw.get(group) if group else raw
        if type(holder) is dict and key in holder and (value := _amount(holder[key])) is not None:
            if value:
                return int(value)
            found = 0
    return found


def read_usage(raw: JsonObject) -> tuple[JsonObject | None, bool]:
    """The store's usage object, and whether it leaves out something that `raw` says about the bill."""
    prompt, output, total = _count(raw, _PROMPT), _count(raw, _OUTPUT), _count(raw, _TOTAL)
    read, write, reasoning = _count(raw, _READS), _count(raw, _WRITES), _count(raw, _REASONING)
    cached = (read or 0) + (write or 0)
    if "input_tokens" in raw and ("cache_read_input_tokens" in raw or "cache_creation_input_tokens" in raw):
        uncached = _count(raw, (("", "input_tokens"),))
        if uncached is not None and "input_tokens_details" not in raw and not raw.get("prompt_tokens"):
            prompt = uncached + cached
    if prompt is not None and output is not None:
        excess = 0 if total is None else total - prompt - output
        if excess > 0 and excess == cached != reasoning:
            prompt += cached
        elif excess > 0 and (excess == reasoning or not reasoning):
            output += excess  # reasoning that shows only in the total
        total = total or prompt + output
    counts = {
        "inputTokens": None if prompt is None else max(0, prompt - cached),
        "cacheReadTokens": read,
        "cacheWriteTokens": write,
        "outputTokens": output,
        "reasoningTokens": reasoning,
        "totalTokens": total,
    }
    lossy = (
        cached > (prompt or 0)
        or raw.get("iterations")
        or _count(raw, (("cache_creation", "ephemeral_1h_input_tokens"),))
    )
    return {key: count for key, count in counts.items() if count is not None} or None, bool(lossy)


def read_cost(raw: JsonObject) -> float | None:
    """What the provider says that the call cost, in US dollars."""
    cost = raw.get("cost", raw.get("estimated_cost"))
    dollars = _amount(cost.get("total_cost") if type(cost) is dict else cost)
    if dollars is None:
        return (_amount(raw.get("cost_in_usd_ticks")) or 0) / _TICKS_PER_DOLLAR or None
    if raw.get("is_byok") and type(details := raw.get("cost_details")) is dict:
        dollars += _amount(details.get("upstream_inference_cost")) or 0  # `cost` is then only the router's fee
    return dollars
