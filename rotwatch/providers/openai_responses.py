"""OpenAI Responses. Its `input_tokens` includes the cache."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rotwatch.providers.fields import Fields, fields, items, with_fields, with_parts_changed, word
from rotwatch.providers.interface import Links, Media, Provider
from rotwatch.providers.openai_chat import add_billing

if TYPE_CHECKING:
    from rotwatch.providers.turn import Reply, Turn

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_CLIENT_CALLS = ("function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call")
_OTHER_APIS_CALLS = ("tool_call", "invalid_tool_call")
_UNFINISHED = ("queued", "in_progress")
_OUTPUT_TYPES = ("message", "reasoning", *_CLIENT_CALLS)
_TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output", "mcp_call")
_LASTING_ITEMS = ("compaction", "configuration_update", "mcp_list_tools", "reasoning_deadline")
_IMAGES = ("input_image", "computer_screenshot", "image_generation_call")
_FILES = ("input_file", "input_video", "item_reference")


def _add_reply(reply: "Reply", raw: Fields) -> bool:
    kind = word(raw.get("type"))
    if kind and kind.startswith("response."):
        _add_event(reply, kind, raw)
        return True
    output = raw.get("output")
    if not isinstance(output, (list, tuple)):
        return False
    if raw.get("object") != "response" and not any(fields(item).get("type") in _OUTPUT_TYPES for item in output):
        return False
    _add_response(reply, raw)
    return True


def _add_event(reply: "Reply", kind: str, event: Fields) -> None:
    if kind in ("response.output_text.delta", "response.refusal.delta"):
        reply.add_piece(event.get("delta"))
    elif kind in _LAST_EVENTS:
        _add_response(reply, fields(event.get("response")))
        reply.finished = True
    elif kind == "response.output_item.done" and fields(event.get("item")).get("type") != "message":
        reply.add_content(event.get("item"))
    elif kind == "response.created":
        reply.streamed, response = True, fields(event.get("response"))
        reply.identify("openai", response.get("model"), response.get("id"))
        reply.in_background = response.get("background") is True


def _add_response(reply: "Reply", response: Fields) -> None:
    reply.identify("openai", response.get("model"), response.get("id"))
    if output := items(response.get("output")):
        reply.clear()
        reply.add_content(without_commentary(output) if len(output) > 1 else output)
        if reply.results:
            # Only a tool that the provider ran has its result in the reply.
            reply.add_hosted_call()
            reply.drop_answered_calls()
    usage = fields(response.get("usage"))
    reply.set_usage(usage.get("input_tokens"), usage.get("output_tokens"))
    add_billing(reply, usage)
    add_status(reply, response)


def add_status(reply: "Reply", response: Fields) -> None:
    status = word(response.get("status"))
    if status in _UNFINISHED:
        reply.stop_status, reply.in_background = "incomplete", True
    elif status == "incomplete":
        reply.stop(fields(response.get("incomplete_details")).get("reason") or "length")
    elif status == "completed":
        reply.finished = True
    else:
        reply.stop(status)


def without_commentary(output: Sequence[object]) -> Sequence[object]:
    """What the model said on the way is not its answer."""
    if not any(fields(item).get("phase") == "final_answer" for item in output):
        return output
    return [item for item in output if fields(item).get("phase") != "commentary"]


def _add_item(turn: "Turn", item: Fields, depth: int) -> bool:
    kind = word(item.get("type")) or ""
    if kind == "message":
        turn.add_content(item.get("content"), depth + 1)
    elif kind in _CLIENT_CALLS or kind in ("apply_patch_call", "mcp_approval_request") or _runs_on_client(kind, item):
        arguments = item.get("arguments") or item.get("input") or item.get("action") or item.get("operation")
        turn.add_call(item.get("name") or kind.removesuffix("_call"), arguments, item.get("call_id"))
    elif kind == "program" or (kind.endswith("_call") and kind not in _OTHER_APIS_CALLS):
        turn.add_hosted_call(item)
    elif kind.endswith("_call_output"):
        turn.add_result(item.get("output"), item.get("call_id"), item.get("status") == "failed", depth)
    else:
        return False
    return True


def _runs_on_client(kind: str, item: Fields) -> bool:
    return kind.endswith("_call") and item.get("execution") == "client"


def _is_model_item(item: Fields) -> bool:
    kind = word(item.get("type")) or ""
    return kind.endswith("_call") or kind == "reasoning"


def _clear_results(item: object, note: str) -> object:
    kind = fields(item).get("type")
    if kind == "shell_call_output":
        return with_parts_changed(item, "output", lambda run: with_fields(run, stdout=note, stderr=""))
    return with_fields(item, output=note) if kind in _TEXT_OUTPUTS else None


def _read_links(item: Fields) -> Links:
    earlier = [item.get("approval_request_id"), fields(item.get("caller")).get("caller_id")]
    if (word(item.get("type")) or "").endswith("_output"):
        # A local shell's output has its call's id as its own.
        return Links((), [*earlier, item.get("call_id") or item.get("id")])
    return Links([item.get("id"), item.get("call_id")], earlier)


def _read_media(item: Fields) -> Media | None:
    kind = item.get("type")
    # A reference may leave its type out.
    is_reference = kind is None and isinstance(item, dict) and item.keys() == {"id"}
    return "image" if kind in _IMAGES else "file" if kind in _FILES or is_reference else None


PROVIDER = Provider(
    name="OpenAI",
    prompt_arguments=("input",),
    system_arguments=("instructions",),
    history_arguments=("previous_response_id",),
    sdk_history_arguments=("conversation", "thread"),
    add_part=_add_item,
    text_types=("input_text", "output_text"),
    ignored_types=("reasoning",),
    is_result_part=lambda part: str(part.get("type")).startswith("input_"),
    is_model_part=_is_model_item,
    nested_fields=("arguments", "input", "output", "action", "operation"),
    add_reply=_add_reply,
    finished_reasons=("completed",),
    truncated_reasons=("max_output_tokens", "incomplete"),  # libraries give the status as the reason
    error_reasons=("failed",),
    reply_parsers={"parse_response": "response"},
    sdk_modules=("openai",),
    client_methods={"openai.responses": ("responses.create", "responses.parse", "responses.stream")},
    polling_methods=("responses.retrieve", "responses.cancel"),
    client_helpers=("thread",),
    clear_results=_clear_results,
    read_links=_read_links,
    must_stay=lambda item: item.get("type") in _LASTING_ITEMS,
    read_media=_read_media,
    encrypted_keys=("encrypted_content", "fingerprint"),
)
