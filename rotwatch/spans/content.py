"""The text of a call as telemetry shows it, which is often not all of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rotwatch.core.types import Message, Role, ToolDefinition
from rotwatch.providers import Reply, read_prompt, read_reply, read_tools
from rotwatch.spans import values
from rotwatch.spans.telemetry import Attributes

_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "cached_content", "cachedContent")


_MESSAGE_BYTES = 200
_TOOL_CALLS = ("tool_call", "tool-call")
_TOOL_RESULTS = ("tool_call_response", "tool-result")
_REDACTED = "__REDACTED__"
_MESSAGE_KEYS = {"role", "parts", "tool_calls"}
_ITEMS = ("message", "text", "input_", "output_", "function_call", "tool", "reasoning", "human", "system")


class SeenPrompt(NamedTuple):
    messages: tuple[Message, ...]
    whole: bool  # no text was lost
    only_text: bool  # it held no image or file
    compacted: bool = False
    has_skipped_parts: bool = False

    @property
    def characters(self) -> int:
        return sum(map(_characters, self.messages))


class Content(NamedTuple):
    prompt: SeenPrompt | None = None
    tools: tuple[ToolDefinition, ...] = ()
    reply: Message | None = None

    @property
    def size(self) -> int:
        """About how many bytes it keeps alive."""
        prompt = self.prompt.characters + _MESSAGE_BYTES * len(self.prompt.messages) if self.prompt else 0
        tools = sum(len(tool.text) for tool in self.tools) if self.tools else 0
        return prompt + tools + (_characters(self.reply) if self.reply else 0)

    def joined(self, other: "Content") -> "Content":
        """The fuller of each part."""
        replies = [reply for reply in (self.reply, other.reply) if reply]
        return Content(
            fuller_prompt(self.prompt, other.prompt),
            other.tools if len(other.tools) > len(self.tools) else self.tools,
            max(replies, key=lambda reply: (len(reply.tool_calls), len(reply.text)), default=None),
        )


NO_CONTENT = Content()


def fuller_prompt(first: SeenPrompt | None, second: SeenPrompt | None) -> SeenPrompt | None:
    if not first or not second:
        return first or second
    return max(first, second, key=lambda prompt: (prompt.whole, not prompt.only_text, prompt.characters))


def prompt_from_json(messages: Any, system: Any = None) -> SeenPrompt | None:
    """From attributes that hold a list of messages and the system instructions, structured or as JSON."""
    if messages is None:
        return None
    entries, whole = _listed_messages(messages)
    if isinstance(messages, str) and not whole and not values.looks_like_json(messages):
        entries, whole = [{"role": "user", "content": messages}], not values.is_cut(messages)
    elif isinstance(messages, str) and whole and _is_data(entries):
        # It may be the prompt, or only the values that were put into one.
        entries, whole = [{"role": "user", "content": messages}], False
    if isinstance(system, str) and not values.looks_like_json(system) and system != "[]":
        whole = whole and not values.is_cut(system)
    elif system is not None:
        system, system_whole = values.listed(system)
        whole = whole and system_whole
    return prompt_from(entries, system, whole=whole)


def prompt_from(entries: Sequence[Any], system: Any = None, *, whole: bool = True) -> SeenPrompt | None:
    """From messages in the GenAI conventions' form, or in any provider's."""
    kept = [entry for entry in entries if not _is_emptied(entry)]
    prompt = read_prompt([_plain_message(entry) for entry in kept])
    messages, only_text = prompt.messages, prompt.complete
    if system:
        instructions = read_prompt(_plain_parts(system), "system")
        # Some libraries put the system prompt in both places.
        repeated = {message.text for message in messages if message.role == "system"}
        messages = (*(message for message in instructions.messages if message.text not in repeated), *messages)
        only_text = only_text and instructions.complete
    if not messages:
        return None
    whole = whole and bool(kept) and len(kept) == len(entries) and not prompt.compacted and not _lacks_calls(messages)
    return SeenPrompt(messages, whole, only_text, prompt.compacted, prompt.has_skipped_parts)


def reply_from(entries: Sequence[Any]) -> Message | None:
    """The first choice. None if nothing of it was recorded, which is not the same as an empty answer."""
    entries = [entry for entry in entries if not _is_emptied(entry)]
    # One reply can be spread over several items, while several messages with a finish reason are choices.
    if len(entries) > 1 and all(isinstance(entry, Mapping) and entry.get("finish_reason") for entry in entries):
        entries = [entries[0], *(entry for entry in entries[1:] if not _says_text(entry))]
    replies = _messages_of(entries, "assistant")
    text = "\n".join(message.text for message in replies if message.text)
    calls = tuple(call for message in replies for call in message.tool_calls)
    return Message("assistant", text, calls) if text or calls else None


def reply_from_json(value: Any) -> Message | None:
    """From an attribute that holds output messages, or else the reply's plain text."""
    entries, whole = _listed_messages(value)
    if whole and isinstance(value, str) and _is_data(entries):
        # The provider's whole reply, or an answer that is itself JSON.
        reply = read_reply(entries[0]) if isinstance(entries[0], Mapping) else None
        return message_of(reply) if reply and reply.readable else plain_reply(value)
    if whole:
        return reply_from(entries)
    return None if values.looks_like_json(value) else plain_reply(value)


def message_of(reply: Reply | None) -> Message | None:
    message = reply.message if reply else None
    return message if message and (message.text or message.tool_calls) else None


def plain_reply(text: object) -> Message | None:
    usable = isinstance(text, str) and text and text != _REDACTED and not values.is_cut(text)
    return Message("assistant", str(text)) if usable else None


def tools_from(value: Any) -> tuple[ToolDefinition, ...]:
    if value is None:
        return ()
    return read_tools([tool for tool in map(values.mapping, values.listed(value)[0]) if tool])


def draws_on_held_text(request: Attributes) -> bool:
    return any(map(request.get, _HELD_BY_PROVIDER)) or isinstance(request.get("prompt"), Mapping)


def read_request(request: Attributes) -> Content:
    """From a provider's own request, which OpenInference and Langfuse record as JSON."""
    asked = next(filter(None, map(request.get, ("messages", "input", "contents", "prompt"))), None)
    system = next(filter(None, map(request.get, ("system", "instructions", "system_instruction"))), None)
    entries = asked if isinstance(asked, list | tuple) else [asked] if isinstance(asked, str) else []
    if entries and isinstance(entries[0], list):
        entries = entries[0]  # LangChain sends a batch of prompts
    prompt = prompt_from([unwrapped(entry) for entry in entries], system) if entries else None
    return Content(prompt, tools_from(request.get("tools")))


def unwrapped(message: Any) -> Any:
    """A message that LangChain serialised, in the form of its attributes."""
    if not isinstance(message, Mapping):
        return message
    if "lc" in message:
        return {"response_metadata": {}, **values.mapping(message.get("kwargs"))}
    return message["data"] if message.keys() == {"type", "data"} else message


def _listed_messages(value: Any) -> tuple[list[Any], bool]:
    """A span's attribute can be an array of strings but not of objects, so each message may be JSON by itself."""
    entries, whole = values.listed(value)
    if not isinstance(value, str) and entries and all(map(values.looks_like_json, entries)):
        messages = [values.mapping(entry) for entry in entries]
        if not _is_data(messages):
            return [message or None for message in messages], whole
    return entries, whole


def _is_data(entries: Sequence[Any]) -> bool:
    """True for JSON that holds no message, as spans written by hand often do."""
    return bool(entries) and not any(
        isinstance(entry, Mapping) and (entry.keys() & _MESSAGE_KEYS or str(entry.get("type")).startswith(_ITEMS))
        for entry in entries
    )


def _messages_of(entries: Sequence[Any], role: Role) -> list[Message]:
    prompt = read_prompt([_plain_message(entry) for entry in entries], role)
    return [message for message in prompt.messages if message.role != "tool"]


def _says_text(entry: Any) -> bool:
    return any(message.text for message in _messages_of([entry], "assistant"))


def _characters(message: Message) -> int:
    return len(message.text) + sum(len(call.arguments) for call in message.tool_calls)


def _is_emptied(entry: Any) -> bool:
    """True for a message whose content was left out or hidden."""
    if not isinstance(entry, Mapping):
        return entry is None or entry == _REDACTED
    if "role" not in entry or entry.get("tool_calls") or entry.get("function_call"):
        return False
    content = entry.get("parts") or entry.get("content")
    return content == _REDACTED or (not content and entry.get("content") != "")


def _lacks_calls(messages: Sequence[Message]) -> bool:
    """A tool's result that no call precedes shows that messages are missing."""
    for message in messages:
        if message.tool_calls:
            return False
        if message.role == "tool":
            return True
    return False


def _plain_message(entry: Any) -> Any:
    """Rewrites the GenAI conventions' and Vercel's messages in forms that the provider shapes read."""
    if not isinstance(entry, Mapping):
        return entry
    parts = entry.get("parts", entry.get("content"))
    if not isinstance(parts, list | tuple) or "role" not in entry:
        return entry
    rest = {key: entry[key] for key in ("role", "tool_calls", "tool_call_id", "function_call") if key in entry}
    parts = _plain_parts(parts)
    has_results = any(isinstance(part, dict) and part.get("type") == "tool_result" for part in parts)
    return rest | {"parts" if has_results else "content": parts}


def _plain_parts(parts: Any) -> Any:
    if not isinstance(parts, list | tuple):
        return parts
    return [plain for part in parts for plain in _plain_part(part)]


def _plain_part(part: Any) -> Sequence[Any]:
    if not isinstance(part, Mapping):
        return (part,)
    kind = part.get("type")
    if kind == "text" and isinstance(inner := part.get("content"), list | tuple):
        return inner
    call_id = part.get("id") or part.get("toolCallId")
    if kind in _TOOL_CALLS:
        arguments = _first(part, "arguments", "input", "args")
        return ({"type": "tool_use", "id": call_id, "name": _first(part, "name", "toolName"), "input": arguments},)
    if kind in _TOOL_RESULTS:
        output = _first(part, "response", "result", "output")
        failed = False
        if kind == "tool-result" and isinstance(output, Mapping) and "value" in output:
            output, failed = output["value"], str(output.get("type")).startswith("error")
        return ({"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed},)
    return (part,)


def _first(part: Mapping[str, Any], *keys: str) -> Any:
    return next((part[key] for key in keys if part.get(key) is not None), None)
