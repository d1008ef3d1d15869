"""OpenAI Chat Completions and legacy completions, and the many services that copy them."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rotwatch.providers.fields import NOTHING, Fields, count, dollars, fields, first, items, with_fields
from rotwatch.providers.interface import Media, Provider

if TYPE_CHECKING:
    from rotwatch.providers.turn import Reply, Turn

# Besides OpenAI's own: OpenTelemetry's word, and those of the servers that copy the API.
_FINISHED = ("stop", "tool_calls", "function_call", "tool_call", "eos", "eos_token", "end", "normal", "finished")
_HOSTED_REQUESTS = ("web_search_requests", "web_fetch_requests")


def _add_reply(reply: "Reply", raw: Fields) -> bool:
    choices = raw.get("choices")
    if not isinstance(choices, (list, tuple)):
        return _add_helper_event(reply, raw)
    usage = fields(raw.get("usage"))
    known = not choices and (raw.get("model") is not None or usage.get("prompt_tokens") is not None)
    for choice in choices:
        choice = fields(choice)
        # With n > 1, the first choice stands for the call.
        index = choice.get("index")
        known = bool(index and count(index)) or _add_choice(reply, choice) or known
    if known:
        if not (choices or reply.readable) and raw.get("object") == "chat.completion":
            reply.stop_status = "incomplete"  # gateways send this for an answer that was withheld
        reply.streamed = reply.streamed or raw.get("object") == "chat.completion.chunk"
        reply.identify("openai", raw.get("model"), raw.get("id"))
        if usage is not NOTHING:
            add_hosted_requests(reply, usage)
            reply.set_usage(usage.get("prompt_tokens"), usage.get("completion_tokens"))
            add_billing(reply, usage)
    return known


def add_hosted_requests(reply: "Reply", usage: Fields) -> None:
    """Anthropic counts its hosted tools' requests in the usage, and gateways pass that on."""
    if (counts := usage.get("server_tool_use")) and first(fields(counts), _HOSTED_REQUESTS):
        reply.add_hosted_call()


def add_billing(reply: "Reply", usage: Fields) -> None:
    """The cache and the cost, as OpenAI's two APIs, DeepSeek, LiteLLM, OpenRouter and Perplexity give them."""
    if details := usage.get("prompt_tokens_details") or usage.get("input_tokens_details"):
        details = fields(details)
        reply.set_cache(details.get("cached_tokens"), details.get("cache_write_tokens"))
    reply.set_cache(usage.get("prompt_cache_hit_tokens"), usage.get("cache_creation_input_tokens"))
    if usage.get("cost") is None and not usage.get("is_byok"):
        return
    cost = dollars(usage.get("cost")) or dollars(fields(usage.get("cost")).get("total_cost"))
    if usage.get("is_byok"):
        # With the customer's own key, `cost` is only the gateway's fee.
        upstream = dollars(fields(usage.get("cost_details")).get("upstream_inference_cost"))
        cost = upstream and upstream + (cost or 0)
    reply.set_cost(cost)


def add_message(turn: "Turn", message: Fields) -> None:
    turn.add_content(message.get("content") or message.get("refusal"))
    if calls := message.get("tool_calls"):
        for call in map(fields, items(calls)):
            _add_call(turn, call)
    elif call := message.get("function_call"):
        _add_call(turn, fields(call))


def _add_choice(reply: "Reply", choice: Fields) -> bool:
    reason = choice.get("finish_reason")
    if (delta := choice.get("delta")) is not None:
        _add_delta(reply, delta := fields(delta))
        _add_extras(reply, delta)
    elif (message := choice.get("message")) is not None:
        add_message(reply, message := fields(message))
        _add_extras(reply, message)
        reason = reason or choice.get("stop_reason")  # as Mistral and DeepSeek name it on Bedrock
    elif isinstance(text := choice.get("text"), str):
        reply.add_piece(text)
        reason = reason or choice.get("stop_reason")
        reply.streamed = reply.streamed or not reason  # a chunk has the shape of a whole completion
    elif not reason:
        return False
    reply.stop(reason)
    return True


def _add_extras(reply: "Reply", message: Fields) -> None:
    if audio := message.get("audio"):
        reply.hidden = True
        reply.add_piece(None if message.get("content") else fields(audio).get("transcript"))
    if message.get("images"):
        reply.hidden = True
    if message.get("executed_tools"):  # Groq's
        reply.add_hosted_call()


def _add_delta(reply: "Reply", delta: Fields) -> None:
    content = delta.get("content") or delta.get("refusal")
    if isinstance(content, str):
        reply.add_piece(content)
    elif content:
        for part in items(content):
            reply.add_piece(fields(part).get("text"))
    if calls := delta.get("tool_calls"):
        for call in map(fields, items(calls)):
            index = call.get("index")
            _add_call(reply, call, index if isinstance(index, int) else None)
    elif call := delta.get("function_call"):
        _add_call(reply, fields(call), 0)


def _add_call(turn: "Turn", call: Fields, key: int | None = None) -> None:
    """Also reads Ollama's calls, which have no id, and LangChain's, which are flat."""
    inner = call.get("function") or call.get("custom")
    body = fields(inner) if inner else call
    turn.add_call(body.get("name"), body.get("arguments") or body.get("args") or body.get("input"), call.get("id"), key)


def _add_helper_event(reply: "Reply", raw: Fields) -> bool:
    """`chat.completions.stream()` yields each raw chunk among events of its own."""
    return raw.get("type") == "chunk" and (chunk := raw.get("chunk")) is not None and _add_reply(reply, fields(chunk))


def _is_raw_response(kind: type) -> bool:
    """What `with_raw_response` gives, here and in the SDKs that are built alike, such as Anthropic's."""
    return hasattr(kind, "parse") and hasattr(kind, "http_request")


def _read_raw_response(response: Any) -> object:
    with suppress(Exception):
        if "json" in response.http_response.headers["content-type"]:
            return response.http_response.json()
    return None


def _add_refusal(turn: "Turn", part: Fields, depth: int) -> bool:
    if part.get("type") != "refusal":
        return False
    turn.add_text(part.get("refusal"))
    return True


def _clear_results(message: object, note: str) -> object:
    found = fields(message)
    is_result = found.get("role") in ("tool", "function") and found.get("content") is not None
    return with_fields(message, content=note) if is_result else None


def _read_media(part: Fields) -> Media | None:
    kind = part.get("type")
    if kind in ("file", "input_audio", "audio_url", "video_url", "document_url") or part.get("audio"):
        return "file"
    return "image" if kind == "image_url" else None


PROVIDER = Provider(
    name="OpenAI",
    tool_keys=("function", "custom"),
    roles={"developer": "system", "function": "tool"},
    add_part=_add_refusal,
    reasoning_fields=("thinking_blocks", "reasoning_details", "reasoning_content", "reasoning"),
    media_keys=("audio",),
    nested_fields=(
        "tool_calls",
        "function_call",
        "function",
        "custom",
        "arguments",
        "image_url",
        "file",
        "input_audio",
    ),
    add_reply=_add_reply,
    finished_reasons=_FINISHED,
    truncated_reasons=("length",),
    filtered_reasons=("content_filter", "sensitive"),
    error_reasons=("error", "network_error", "insufficient_system_resource"),
    is_raw_response=_is_raw_response,
    read_raw_response=_read_raw_response,
    reply_parsers={"parse_chat_completion": "chat_completion"},
    inner_stream_attributes=("_raw_stream",),
    error_reply_attributes=("completion",),  # `parse` raises on a reply that was cut off
    sdk_modules=("openai", "litellm", "groq"),
    client_methods={
        "openai.chat": ("chat.completions.create", "chat.completions.parse", "chat.completions.stream"),
        "openai.completions": ("completions.create",),
    },
    client_views=("beta", "with_raw_response", "with_streaming_response"),
    client_copies=("with_options", "copy"),
    clear_results=_clear_results,
    read_media=_read_media,
)
