"""OpenInference: one attribute for each field of each message, beside the raw request and reply."""

from typing import Any

from rotwatch.providers import Reply, read_reply
from rotwatch.spans import values
from rotwatch.spans.content import (
    Content,
    draws_on_held_text,
    message_of,
    plain_reply,
    prompt_from,
    prompt_from_json,
    read_request,
    reply_from,
    tools_from,
    unwrapped,
)
from rotwatch.spans.observation import SpanObservation
from rotwatch.spans.telemetry import Attributes, Span

_LISTED = ("llm.input_messages.", "llm.output_messages.")
_WITH_TEXT = (*_LISTED, "input.value", "output.value", "llm.tools.", "llm.choices.")


def is_call(attributes: Attributes) -> bool | None:
    kind = attributes.get("openinference.span.kind")
    return None if kind is None else kind in ("LLM", "llm")


def read(span: Span, observation: SpanObservation) -> Content | None:
    attributes = span.attributes
    if "openinference.span.kind" not in attributes and not span.source.scope.startswith("openinference"):
        return None
    request = values.mapping(attributes.get("input.value"))
    _read_facts(attributes, request, observation)
    if not any(key.startswith(_WITH_TEXT) for key in attributes):
        return None
    reply = _raw_reply(values.mapping(attributes.get("output.value")))
    if reply:
        observation.fill_from(reply)
    content = read_request(request)._replace(reply=message_of(reply)).joined(_flattened(span))
    # Instrumentations always list the messages, so these are spans written by hand, or plain completions.
    return content if span.dropped or any(key.startswith(_LISTED) for key in attributes) else _bare(attributes, content)


def _bare(attributes: Attributes, content: Content) -> Content:
    """From values with no structure. The input may be only the user's part of the prompt."""
    asked, output = attributes.get("input.value"), attributes.get("output.value")
    prompt = prompt_from_json(asked) if isinstance(asked, str) and not content.prompt else None
    is_text = not values.looks_like_json(output) or attributes.get("output.mime_type") == "text/plain"
    reply = content.reply or plain_reply(attributes.get("llm.choices.0.completion.text") or (is_text and output))
    return Content(prompt._replace(whole=False) if prompt else content.prompt, content.tools, reply)


def _read_facts(attributes: Attributes, request: Attributes, observation: SpanObservation) -> None:
    options = values.mapping(attributes.get("llm.invocation_parameters"))
    observation.model = values.name(attributes, "llm.response.model_name", "llm.model_name") or observation.model
    observation.request_model = (
        values.name(attributes, "llm.request.model_name")
        or values.name(options, "model", "model_name")
        or values.name(request, "model")
        or values.name(values.mapping(attributes.get("metadata")), "ls_model_name")
        or observation.request_model
    )
    observation.provider = values.name(attributes, "llm.provider", "llm.system") or observation.provider
    observation.set_usage(
        values.count(attributes, "llm.token_count.prompt"),
        values.count(attributes, "llm.token_count.completion"),
        values.count(attributes, "llm.token_count.prompt_details.cache_read"),
        values.count(attributes, "llm.token_count.prompt_details.cache_write"),
    )
    observation.cost = observation.cost or values.dollars(attributes, "llm.cost.total")
    observation.finish(attributes.get("llm.finish_reason"))
    sections = filter(None, (request, options, values.mapping(request.get("config"))))
    observation.partial = observation.partial or any(map(draws_on_held_text, sections))


def _raw_reply(output: Attributes) -> Reply | None:
    match output.get("generations"):
        case [[{"message": message}, *_], *_]:
            # A whole streamed reply is still called a chunk.
            return read_reply({**values.mapping(unwrapped(message)), "type": "ai"})
    return read_reply(output) if output else None


def _flattened(span: Span) -> Content:
    tree = values.nested(span.attributes, "llm.")
    asked = [values.mapping(entry.get("message")) for entry in values.numbered(tree.get("input_messages"))]
    output = [values.mapping(entry.get("message")) for entry in values.numbered(tree.get("output_messages"))]
    entries = [_message(entry) for entry in asked if "role" in entry]
    tools = [values.mapping(entry.get("tool")).get("json_schema") for entry in values.numbered(tree.get("tools"))]
    prompt = prompt_from(entries, whole=not span.dropped and len(entries) == len(asked))
    # Several messages with text are choices; the others are the tool calls of a Responses reply.
    replies = [_message({**entry, "role": "assistant"}) for entry in output]
    replies = [reply for index, reply in enumerate(replies) if not index or not output[index].get("content")]
    return Content(prompt, tools_from(tools), reply_from(replies))


def _message(entry: Attributes) -> dict[str, Any]:
    parts = [values.mapping(part.get("message_content")) for part in values.numbered(entry.get("contents"))]
    # `tool_calls` repeats the parts that are calls.
    content = entry.get("content") or [part for part in parts if part.get("type") != "tool_use"]
    if values.is_cut(content) or any(values.is_cut(part.get("text")) or _is_hidden(part) for part in parts):
        content = None
    return {
        "role": "tool" if entry.get("tool_call_id") else entry.get("role"),
        "content": content,
        "tool_calls": [call.get("tool_call") for call in values.numbered(entry.get("tool_calls"))],
        "tool_call_id": entry.get("tool_call_id"),
    }


def _is_hidden(part: Attributes) -> bool:
    return part.get("type") == "text" and part.get("text") in (None, "__REDACTED__")
