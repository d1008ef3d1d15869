"""Gemini, in the SDK's snake case and the API's camel case. A chunk has the shape of a whole reply."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rotwatch.core.types import Role
from rotwatch.providers.fields import (
    Fields,
    count,
    fields,
    first,
    items,
    json_text,
    with_fields,
    with_parts_changed,
    word,
)
from rotwatch.providers.interface import Media, Provider

if TYPE_CHECKING:
    from rotwatch.providers.turn import Reply, Turn

_REPLY_KEYS = ("candidates", "usage_metadata", "usageMetadata", "prompt_feedback", "promptFeedback")


def _either(raw: Fields, snake_case: str) -> Any:
    return value if (value := raw.get(snake_case)) is not None else raw.get(_camel_case(snake_case))


@cache
def _camel_case(snake_case: str) -> str:
    head, *rest = snake_case.split("_")
    return head + "".join(map(str.title, rest))


def _add_reply(reply: "Reply", raw: Fields) -> bool:
    if not first(raw, _REPLY_KEYS):
        return False
    candidates = [fields(candidate) for candidate in items(raw.get("candidates"))]
    usage = fields(_either(raw, "usage_metadata"))
    prompt_tokens = count(_either(usage, "prompt_token_count"))
    reason = _either(fields(_either(raw, "prompt_feedback")), "block_reason")
    blocked = reason and (word(reason) or count(reason))
    if prompt_tokens is None and not blocked and not any(map(_is_candidate, candidates)):
        return False
    reply.identify("gcp.gemini", _either(raw, "model_version"), _either(raw, "response_id"))
    for candidate in candidates:
        if not candidate.get("index"):
            _add_candidate(reply, candidate)
    reply.streamed = reply.streamed or bool(reply.id and not reply.finished)
    if blocked:
        reply.fail("ContentFiltered")
    elif not (candidates or reply.readable):
        reply.stop_status = "incomplete"  # withheld, unless a later chunk ends it
    tool_tokens = count(_either(usage, "tool_use_prompt_token_count")) or 0
    answer, thoughts = count(_either(usage, "candidates_token_count")), count(_either(usage, "thoughts_token_count"))
    reply.set_usage(prompt_tokens and prompt_tokens + tool_tokens, (answer or 0) + thoughts if thoughts else answer)
    reply.set_cache(_either(usage, "cached_content_token_count"))
    # The SDK runs Python tools itself, and then the model has read more than the caller sent.
    reply.hidden = reply.hidden or bool(tool_tokens or raw.get("automatic_function_calling_history"))
    return True


def _is_candidate(candidate: Fields) -> bool:
    return fields(candidate.get("content")).get("parts") is not None or bool(_either(candidate, "finish_reason"))


def _add_candidate(reply: "Reply", candidate: Fields) -> None:
    for raw in items(fields(candidate.get("content")).get("parts")):
        part = fields(raw)
        if part.get("text") and not part.get("thought"):
            reply.add_piece(part.get("text"))
        else:
            reply.add_content(raw)
    reply.hidden = reply.hidden or bool(_either(candidate, "grounding_metadata"))
    reply.stop(_either(candidate, "finish_reason"))


def _add_part(turn: "Turn", part: Fields, depth: int) -> bool:
    if call := _either(part, "function_call"):
        call = fields(call)
        turn.add_call(call.get("name"), call.get("args"), call.get("id"))
    elif answer := _either(part, "function_response"):
        response = fields(answer).get("response")
        turn.add_result(json_text(response), fields(answer).get("id"), fields(response).get("error"))
        for media in items(fields(answer).get("parts")):
            turn.skip(fields(media))
    elif code := _either(part, "executable_code"):
        turn.add_hosted_text(fields(code).get("code"))
    elif run := _either(part, "code_execution_result"):
        turn.add_hosted_text(fields(run).get("output"))
    else:
        return False
    return True


def _read_role(message: Fields, default: Role) -> Role | None:
    if message.get("parts") is None:
        return None
    # The SDK marks a system instruction as the user's.
    return default if default == "system" or not word(message.get("role")) else None


def _add_message(turn: "Turn", message: Fields, role: Role) -> bool:
    turn.add_content(parts := message.get("parts"))
    for part in map(fields, items(parts)):
        # The reasoning behind a call or an answer comes back inside its signature.
        is_read = not part.get("thought") and (part.get("text") or _either(part, "function_call"))
        if is_read and (signature := _either(part, "thought_signature")):
            turn.skip({"thought_signature": signature})
    return parts is not None


def _read_config(config: Fields, request: Mapping[str, Any]) -> dict[str, Any]:
    names = ("system_instruction", "tools", "cached_content") if "contents" in request else ()
    return {name: _either(config, name) for name in names}


def _rebuild_chats(client: Any, name: str, chats: Any) -> object:
    return type(chats)(modules=client.models) if name == "chats" and hasattr(chats, "_modules") else None


def _clear_results(message: object, note: str) -> object:
    def clear(part: object) -> object:
        for name in ("function_response", "functionResponse"):
            if answer := fields(part).get(name):
                no_media = {"parts": None} if fields(answer).get("parts") else {}
                return with_fields(part, **{name: with_fields(answer, response={"output": note}, **no_media)})
        return part

    return with_parts_changed(message, "parts", clear)


def _write_user_message(example: object, text: str) -> object:
    if fields(example).get("parts") is None:
        return None
    message = {"role": "user", "parts": [{"text": text}]}
    is_sdks = type(example).__module__.startswith("google.genai")
    return import_module("google.genai.types").Content(**message) if is_sdks else message


def _find_joinable_parts(message: Fields) -> str | None:
    """A turn of function responses holds nothing else."""
    parts = items(message.get("parts"))
    return "parts" if parts and not any(_either(fields(part), "function_response") for part in parts) else None


def _read_media(part: Fields) -> Media | None:
    if not (data := _either(part, "inline_data") or _either(part, "file_data")) or part.get("type"):
        return None
    return "image" if str(_either(fields(data), "mime_type")).startswith("image/") else "file"


PROVIDER = Provider(
    name="google-genai",
    prompt_arguments=("contents",),
    system_arguments=("system_instruction",),
    history_arguments=("cached_content",),
    option_arguments={"config": _read_config},
    tool_list_keys=("function_declarations", "functionDeclarations"),
    roles={"model": "assistant"},
    read_role=_read_role,
    add_message=_add_message,
    add_part=_add_part,
    ignored_keys=("thought_signature", "thoughtSignature"),
    reasoning_marks=("thought",),
    is_model_part=lambda part: _either(part, "function_call") is not None,
    nested_fields=(
        *("parts", "args", "response", "data", "inline_data", "inlineData"),
        *("function_call", "functionCall", "function_response", "functionResponse"),
    ),
    add_reply=_add_reply,
    finished_reasons=("stop",),
    truncated_reasons=("max_tokens", "continuation"),
    filtered_reasons=(
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "language", "model_armor", "escalation"),
        *("image_safety", "image_prohibited_content", "image_recitation", "pup_limited_disabled"),
    ),
    malformed_reasons=("malformed_function_call", "malformed_response", "unexpected_tool_call"),
    error_reasons=("missing_thought_signature",),
    sdk_modules=("google.genai",),
    client_methods={"gemini.models": ("models.generate_content", "models.generate_content_stream")},
    client_views=("aio",),
    rebuild_attribute=_rebuild_chats,
    clear_results=_clear_results,
    write_user_message=_write_user_message,
    find_joinable_parts=_find_joinable_parts,
    read_media=_read_media,
    encrypted_keys=("thought_signature", "thoughtSignature"),
)
