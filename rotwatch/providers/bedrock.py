"""Bedrock Converse, whose `inputTokens` leaves the cache out, and InvokeModel, whose bodies are each model's own."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rotwatch.providers.fields import Fields, count, fields, first, items, json_text, parse_json, with_parts_changed
from rotwatch.providers.interface import Media, Provider

if TYPE_CHECKING:
    from rotwatch.providers.turn import Reply, Turn

# Nova's own bodies add `Count` to Converse's names.
_CACHE_READ = ("cacheReadInputTokens", "cacheReadInputTokenCount")
_CACHE_WRITE = ("cacheWriteInputTokens", "cacheWriteInputTokenCount")
_INPUT_PARTS = (("inputTokens",), _CACHE_READ, _CACHE_WRITE)
_NOT_LLMS = re.compile(r"embed|rerank|image|canvas|reel|stability\.|luma\.")
_BODY_TEXTS = ("generation", "outputText", "completion")  # Llama's, Titan's and early Claude's
_BODY_REASONS = ("stop_reason", "completionReason")
_BLOCKS = ("text", "toolUse", "toolResult", "image", "document", "video", "reasoningContent", "guardContent")


def _add_reply(reply: "Reply", raw: Fields) -> bool:
    if (message := fields(raw.get("output")).get("message")) is not None and fields(message).get("content") is not None:
        reply.add_content(fields(message).get("content"))
        _add_usage(reply, raw)
        reply.stop(raw.get("stopReason"))
    elif not (_add_event(reply, raw) or _add_body(reply, raw)):
        return False
    reply.provider = "aws.bedrock"
    return True


def _add_event(reply: "Reply", raw: Fields) -> bool:
    if event := raw.get("contentBlockDelta"):
        delta = fields(fields(event).get("delta"))
        reply.add_piece(delta.get("text"))
        if (call := delta.get("toolUse")) and reply.has_call(index := fields(event).get("contentBlockIndex") or 0):
            reply.add_call(None, fields(call).get("input"), key=index)
    elif event := raw.get("contentBlockStart"):
        if call := fields(fields(event).get("start")).get("toolUse"):
            call = fields(call)
            if call.get("type") == "server_tool_use":
                reply.add_hosted_call()
            else:
                index = fields(event).get("contentBlockIndex") or 0
                reply.add_call(call.get("name"), None, call.get("toolUseId"), index)
    elif event := raw.get("messageStop"):
        reply.stop(fields(event).get("stopReason"))
    elif reply.provider == "aws.bedrock" and (event := raw.get("metadata")):
        _add_usage(reply, fields(event))
    elif raw.get("messageStart") is not None:
        reply.streamed = True
    else:
        return False
    return True


def _add_body(reply: "Reply", body: Fields) -> bool:
    """A whole body or a chunk, of the models whose InvokeModel form no other provider has."""
    # Titan and Mistral list their answers.
    answer = fields(listed[0]) if (listed := items(first(body, ("results", "outputs")))) else body
    texts = [
        text
        for name in (("outputText", "text") if listed else _BODY_TEXTS)
        if isinstance(text := answer.get(name), str)
    ]
    reason = first(answer, _BODY_REASONS)
    if not texts or not (reason or (isinstance(answer, dict) and answer.keys() & _BODY_REASONS)):
        return False
    reply.add_piece(texts[0])
    reply.streamed = reply.streamed or not reason
    output_tokens = first(answer, ("generation_token_count", "tokenCount", "totalOutputTextTokenCount"))
    reply.set_usage(first(body, ("prompt_token_count", "inputTextTokenCount")), output_tokens)
    if reason and (metrics := fields(body.get("amazon-bedrock-invocationMetrics"))):
        reply.set_usage(metrics.get("inputTokenCount"), metrics.get("outputTokenCount"))
    reply.stop(reason)
    return True


def _unwrap_chunk(event: Fields) -> object:
    return parse_json(fields(event.get("chunk")).get("bytes"))


def _find_unread_body(result: dict[str, Any]) -> tuple[object, str] | None:
    body = result.get("body")
    return (body, "_raw_stream") if hasattr(body, "iter_chunks") and hasattr(body, "_raw_stream") else None


def _convert_request(request: dict[str, Any]) -> dict[str, Any] | None:
    if not isinstance(body := parse_json(request.get("body")), dict):
        return None
    tools = body.get("tools") or fields(body.get("toolConfig")).get("tools")
    return body | {"prompt": body.get("prompt") or body.get("inputText"), "tools": tools, "model": None} | request


def _is_llm_request(arguments: Mapping[str, Any]) -> bool:
    return "body" not in arguments or not _NOT_LLMS.search(str(arguments.get("modelId")).rpartition("/")[2])


def _add_usage(reply: "Reply", holder: Fields) -> None:
    usage = fields(holder.get("usage"))
    reply.set_usage(sum(count(first(usage, names)) or 0 for names in _INPUT_PARTS), usage.get("outputTokens"))
    reply.set_cache(*(first(usage, names) or usage.get(names[0]) for names in (_CACHE_READ, _CACHE_WRITE)))


def _add_block(turn: "Turn", block: Fields, depth: int) -> bool:
    if call := block.get("toolUse"):
        call = fields(call)
        if call.get("type") == "server_tool_use":
            turn.add_hosted_call(call)
        else:
            turn.add_call(call.get("name"), call.get("input"), call.get("toolUseId"))
    elif cited := block.get("citationsContent"):
        for part in items(fields(cited).get("content")):
            turn.add_cited(fields(part).get("text"))
    elif result := block.get("toolResult"):
        result = fields(result)
        failed = result.get("status") == "error"
        turn.add_result(result.get("content"), result.get("toolUseId"), failed, depth)
    elif isinstance(block, dict) and "json" in block:
        turn.add_text(json_text(block["json"]))
    elif guarded := block.get("guardContent"):
        turn.add_content(fields(guarded).get("text"), depth + 1)
    else:
        return bool(block.get("cachePoint"))
    return True


def _clear_results(message: object, note: str) -> object:
    def clear(block: Any) -> object:
        result = fields(block).get("toolResult")
        return {"toolResult": {**result, "content": [{"text": note}]}} if isinstance(result, dict) else block

    # In the model's own message, a result is a hosted tool's, and has that tool's form.
    return with_parts_changed(message, "content", clear) if fields(message).get("role") == "user" else None


def _without_bound_thinking(message: object) -> object:
    return with_parts_changed(message, "content", lambda block: None if _is_signed(fields(block)) else block)


def _is_signed(block: Fields) -> bool:
    reasoning = fields(block.get("reasoningContent"))
    return bool(reasoning.get("redactedContent") or fields(reasoning.get("reasoningText")).get("signature"))


def _is_converse_message(message: Fields) -> bool:
    """Its blocks have no type."""
    blocks = map(fields, items(message.get("content")))
    return bool(message.get("role")) and any(not block.get("type") and first(block, _BLOCKS) for block in blocks)


def _write_user_message(example: object, text: str) -> object:
    return {"role": "user", "content": [{"text": text}]} if _is_converse_message(fields(example)) else None


def _read_media(block: Fields) -> Media | None:
    source = fields(fields(first(block, ("image", "document", "video"))).get("source"))
    if not first(source, ("bytes", "s3Location")):
        return None
    return "image" if block.get("image") else "file"


PROVIDER = Provider(
    name="Bedrock",
    tools_arguments=("toolConfig",),
    model_arguments=("modelId",),
    sdk_history_arguments=("promptVariables",),
    sdk_arguments=("body",),
    convert_request=_convert_request,
    tool_keys=("toolSpec",),
    add_part=_add_block,
    ignored_keys=("reasoningContent",),
    is_result_part=lambda part: len(part) == 1 and next(iter(part)) in ("text", "json", "image", "document", "video"),
    nested_fields=("toolUse", "toolResult", "input", "image", "document", "source"),
    add_reply=_add_reply,
    unwrap_chunk=_unwrap_chunk,
    finished_reasons=("end_turn", "stop_sequence", "tool_use", "finish", "stop_criteria_met"),
    truncated_reasons=("max_tokens", "model_context_window_exceeded"),
    filtered_reasons=("content_filtered", "guardrail_intervened"),
    malformed_reasons=("malformed_model_output", "malformed_tool_use"),
    stream_keys=("stream", "body"),
    find_unread_body=_find_unread_body,
    sdk_modules=("botocore",),
    client_methods={
        "bedrock.converse": ("converse", "converse_stream"),
        "bedrock.invoke_model": ("invoke_model", "invoke_model_with_response_stream"),
    },
    client_modules=("botocore",),
    client_provider="aws.bedrock",
    is_llm_request=_is_llm_request,
    clear_results=_clear_results,
    without_bound_thinking=_without_bound_thinking,
    write_user_message=_write_user_message,
    find_joinable_parts=lambda message: "content" if _is_converse_message(message) else None,
    read_media=_read_media,
    encrypted_keys=("signature", "redactedContent"),
)
