"""LangChain's AI messages and their chunks. Its `input_tokens` includes the cache, whatever the provider."""

from importlib import import_module
from typing import TYPE_CHECKING

from rotwatch.core.types import Role
from rotwatch.providers.anthropic import add_context_edits
from rotwatch.providers.fields import Fields, count, fields, first, items, with_fields, with_parts_changed, word
from rotwatch.providers.interface import Media, Provider
from rotwatch.providers.openai_chat import add_billing, add_hosted_requests, add_message
from rotwatch.providers.openai_responses import add_status, without_commentary

if TYPE_CHECKING:
    from rotwatch.providers.turn import Reply, Turn

_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "input_json_delta")
_RESPONSES_ENDINGS = ("incomplete", "failed", "cancelled", "queued")
_MESSAGE_FIELDS = (
    *("type", "content", "additional_kwargs", "usage_metadata"),
    *("tool_calls", "invalid_tool_calls", "tool_call_chunks"),
)
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


def _is_message(raw: Fields) -> bool:
    # A message that was copied before a call keeps the key, but not its value.
    is_own = "response_metadata" in raw if type(raw) is dict else raw.get("response_metadata") is not None
    return is_own and raw.get("content") is not None


def _add_content_and_calls(turn: "Turn", message: Fields, *, is_reply: bool = False) -> None:
    content, calls = message.get("content"), items(message.get("tool_calls"))
    if calls and not isinstance(content, str):
        # The provider's own blocks repeat `tool_calls`.
        content = [part for part in items(content) if fields(part).get("type") not in _CALL_BLOCKS]
    turn.add_content(_answer_blocks(content) if is_reply and isinstance(content, list) else content)
    for call in map(fields, (*calls, *items(message.get("invalid_tool_calls")))):
        turn.add_call(call.get("name"), call.get("args"), call.get("id"))
    extras = fields(message.get("additional_kwargs"))
    _add_hosted_calls(turn, extras)
    if not (content or calls):
        turn.add_text(extras.get("refusal") or fields(extras.get("audio")).get("transcript"))
        add_message(turn, {"function_call": extras.get("function_call")})


def _answer_blocks(blocks: list[object]) -> list[object]:
    """Claude splits a sentence at each citation, and only its citations quote their source."""

    def quotes(block: Fields) -> bool:
        return any(fields(note).get("cited_text") for note in items(block.get("annotations")))

    return [with_fields(each, citations=True) if quotes(fields(each)) else each for each in without_commentary(blocks)]


def _add_hosted_calls(turn: "Turn", extras: Fields) -> None:
    """With `output_version="v0"`, OpenAI's hosted calls stand beside the content."""
    for item in items(extras.get("tool_outputs")):
        turn.add_content(item)


def _add_reply(reply: "Reply", raw: Fields) -> bool:
    kind, usage = word(raw.get("type")), fields(raw.get("usage_metadata"))
    marked = _is_message(raw) or (raw.get("content") is not None and (kind == "ai" or usage.get("input_tokens")))
    if not marked or kind not in (None, "ai", "AIMessageChunk"):
        return False
    input_tokens, output_tokens = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
    cached, written = _cache_counts(fields(usage.get("input_token_details")))
    if kind == "AIMessageChunk":
        _add_chunk(reply, raw)
        # Chunks are made to be added together, but a server that repeats the prompt's size is giving running totals.
        if not (input_tokens and input_tokens == reply.input_tokens):
            output_tokens = output_tokens and output_tokens + (reply.output_tokens or 0)
        input_tokens = max(input_tokens or 0, reply.input_tokens or 0)
    else:
        _add_content_and_calls(reply, raw, is_reply=True)
    details = fields(raw.get("response_metadata"))
    add_hosted_requests(reply, fields(details.get("usage")))
    add_context_edits(reply, details)
    reported = fields(details.get("token_usage"))
    reply.set_usage(input_tokens or reported.get("prompt_tokens"), output_tokens or reported.get("completion_tokens"))
    add_billing(reply, reported)
    reply.set_cache(cached, written)
    model = details.get("model_name") or details.get("model")
    reply.identify(word(details.get("model_provider")), model, details.get("id"))
    _add_ending(reply, details)
    return True


def _unwrap_generation(result: Fields) -> object:
    """A model's result or one generation of it, as a message. Until it leaves the model, its details lie beside it."""
    generation = result
    while listed := items(generation.get("generations")):
        generation = {"generations": listed[0]} if items(listed[0]) else fields(listed[0])
    if not _is_message(message := fields(generation.get("message"))):
        return None
    details: dict[str, object] = {}
    for part in (result.get("llm_output"), generation.get("generation_info"), message.get("response_metadata")):
        details |= part if isinstance(part, dict) else {}
    return {name: message.get(name) for name in _MESSAGE_FIELDS} | {"response_metadata": details}


def _add_ending(reply: "Reply", details: Fields) -> None:
    if details.get("incomplete_details") or details.get("status") in _RESPONSES_ENDINGS:
        add_status(reply, details)
    elif reason := word(first(details, _STOP_KEYS)):
        # Adding chunks together joins their reasons, as in `stopstop`.
        reply.stop(reason[: (reason + reason).find(reason, 1)])
    elif (feedback := details.get("prompt_feedback")) and fields(feedback).get("block_reason"):
        reply.fail("ContentFiltered")


def _cache_counts(details: Fields) -> tuple[int | None, int | None]:
    """Anthropic's writes may be listed by how long they are kept, with 0 as their total."""
    by_lifetime = sum(count(details.get(f"ephemeral_{kept}_input_tokens")) or 0 for kept in ("5m", "1h"))
    return count(details.get("cache_read")), by_lifetime or count(details.get("cache_creation"))


def _add_chunk(reply: "Reply", chunk: Fields) -> None:
    content = chunk.get("content")
    for part in items(content) or (content,):
        block = fields(part)
        if isinstance(part, str) or block.get("type") in (None, "text", "text_delta"):
            reply.add_piece(part if isinstance(part, str) else block.get("text"))
        elif block.get("type") not in _CALL_BLOCKS:
            reply.add_content(part)
    for call in map(fields, items(chunk.get("tool_call_chunks"))):
        reply.add_call(call.get("name"), call.get("args"), call.get("id"), call.get("index"))
    _add_hosted_calls(reply, fields(chunk.get("additional_kwargs")))


def _add_block(turn: "Turn", block: Fields, depth: int) -> bool:
    if block.get("type") == "server_tool_call_chunk":
        turn.add_hosted_call()
    elif block.get("type") == "tool_call":
        turn.add_call(block.get("name"), block.get("args") or block.get("arguments"), block.get("id"))
    else:
        return False
    return True


def _add_message(turn: "Turn", message: Fields, role: Role) -> bool:
    if is_own := role != "tool" and _is_message(message):
        _add_content_and_calls(turn, message)
        _skip_reasoning(turn, fields(message.get("additional_kwargs")))
    return is_own


def _skip_reasoning(turn: "Turn", extras: Fields) -> None:
    """Some integrations keep it beside the content, and send it back from there."""
    if reasoning := first(extras, ("reasoning", "reasoning_content")):
        turn.skip({"reasoning": reasoning})
    if isinstance(signatures := extras.get("__gemini_function_call_thought_signatures__"), dict):
        for signature in signatures.values():
            turn.skip({"thought_signature": signature})


def _clear_results(message: object, note: str) -> object:
    return with_fields(message, content=note) if fields(message).get("type") == "tool" else None


def _find_envelope(message: Fields) -> str | None:
    """As `messages_to_dict` and `dumpd` write a message."""
    if (kind := message.get("type")) is None:
        return None
    name = "kwargs" if kind == "constructor" else "data"
    inner = message.get(name)
    return name if isinstance(inner, dict) and "content" in inner and "type" in inner else None


def _without_bound_thinking(message: object) -> object:
    """Claude's thinking as a standard block, or as Bedrock's. Gemini's standard blocks have signatures too."""
    is_geminis = "google" in str(fields(fields(message).get("response_metadata")).get("model_provider"))

    def is_signed(block: Fields) -> bool:
        if block.get("type") == "non_standard":
            return bool(fields(block.get("value")).get("type") == "redacted_thinking")
        holder = fields(first(block, ("extras", "reasoning_content")))
        return block.get("type") in ("reasoning", "reasoning_content") and bool(holder.get("signature"))

    if is_geminis:
        return None
    return with_parts_changed(message, "content", lambda block: None if is_signed(fields(block)) else block)


def _write_user_message(example: object, text: str) -> object:
    message, body = fields(example), {"type": "human", "content": text}
    if (envelope := _find_envelope(message)) == "kwargs":
        return {"lc": 1, "type": "constructor", "id": [*message.get("id")[:-1], "HumanMessage"], "kwargs": body}
    if envelope:
        return {"type": "human", "data": body}
    if isinstance(example, tuple):
        return "user", text
    if isinstance(example, dict):
        return body if example.get("type") in ("human", "ai") and "role" not in example else None
    return import_module("langchain_core.messages").HumanMessage(text) if _is_message(message) else None


def _read_media(block: Fields) -> Media | None:
    return "file" if block.get("type") in ("audio", "video", "media") else None


PROVIDER = Provider(
    name="LangChain",
    roles={"human": "user", "ai": "assistant", "aimessagechunk": "assistant", "systemmessagechunk": "system"},
    find_envelope=_find_envelope,
    add_message=_add_message,
    add_part=_add_block,
    text_types=("text-plain",),
    ignored_types=("reasoning", "reasoning_content", "tool_call_chunk"),
    is_result_part=lambda part: str(part.get("type")).startswith(("image", "file", "audio")),
    nested_fields=("tool_calls", "invalid_tool_calls", "args"),
    add_reply=_add_reply,
    unwrap_chunk=_unwrap_generation,
    clear_results=_clear_results,
    without_bound_thinking=_without_bound_thinking,
    write_user_message=_write_user_message,
    read_media=_read_media,
)
