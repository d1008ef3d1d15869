"""Reads messages and tools, by asking each provider in turn."""

from collections.abc import Iterator, Mapping, ValuesView
from contextlib import suppress
from typing import Any, NamedTuple

from rotwatch.core.types import Message, Role, ToolDefinition
from rotwatch.providers import openai_chat, registry
from rotwatch.providers.fields import Fields, fields, first, items, json_text, word
from rotwatch.providers.turn import Turn


class Prompt(NamedTuple):
    messages: tuple[Message, ...]
    complete: bool  # False when it holds an image, a file or anything else that is not readable text
    compacted: bool
    has_skipped_parts: bool = False  # such as reasoning, which takes room though it is no source for an answer


def read_messages(raw: object) -> tuple[Message, ...]:
    """A string, or any provider's list of messages."""
    return read_prompt(raw).messages


def read_prompt(raw: object, role: Role = "user", skipped: list[Fields] | None = None) -> Prompt:
    """As `read_messages`, and says what was left out. Text outside any message gets `role`.

    `skipped` collects what the model reads and the messages leave out, such as reasoning and hosted tools' results.
    """
    if isinstance(raw, str):
        return Prompt((Message(role, raw),), True, False)
    messages: list[Message] = []
    complete, compacted = True, False
    skipped = [] if skipped is None else skipped
    for speaker, turn in _turns(_entries(raw), role, skipped):
        if isinstance(turn, str):
            messages.append(Message(speaker, turn))
            continue
        complete, compacted = complete and not turn.hidden, compacted or turn.compacted
        messages += turn.results
        message = turn.as_message(speaker)
        if message.text or message.tool_calls or (speaker == "user" and turn.hidden and not turn.results):
            messages.append(message)
    return Prompt(tuple(messages), complete, compacted, bool(skipped))


def _entries(raw: object) -> list[object]:
    if raw is None:
        return []
    if isinstance(raw, (list, tuple)) or items(raw):
        return list(items(raw))
    # A LangChain prompt value or a graph's state holds its messages.
    return list(items(fields(raw).get("messages"))) or [raw]


def _turns(entries: list[object], default_role: Role, skipped: list[Fields]) -> Iterator[tuple[Role, Turn | str]]:
    """Parts and Responses items that stand outside any message are gathered into turns."""
    loose: tuple[Role, Turn] | None = None
    for entry in entries:
        if type(entry) is dict and len(entry) == 2 and type(text := entry.get("content")) is str:
            role = entry.get("role")
            if loose is None and role in ("user", "assistant", "system"):
                yield role, text
                continue
        message = message_fields(entry)
        speaker = read_role(message, default_role)
        if speaker is None:
            speaker = "assistant" if any(test(message) for test in registry.known.model_part_tests) else default_role
            if loose and loose[0] != speaker:
                yield loose
            loose = loose if loose and loose[0] == speaker else (speaker, Turn(skipped))
            loose[1].add_content(entry)
            continue
        if loose:
            yield loose
        loose = None
        yield speaker, _read_message(message, speaker, Turn(skipped))
    if loose:
        yield loose


def message_fields(entry: object) -> Fields:
    """Also of a pair of a role and content, and of a message in an envelope."""
    if isinstance(entry, (list, tuple)) and len(entry) == 2 and word(entry[0]) in registry.known.roles:
        return {"role": entry[0], "content": entry[1]}
    message = fields(entry)
    return fields(message.get(name)) if (name := find_envelope(message)) else message


def find_envelope(message: Fields) -> str | None:
    for find in registry.known.envelope_finders:
        if name := find(message):
            return name  # type: ignore[no-any-return]
    return None


def read_role(message: Fields, default: Role = "user") -> Role | None:
    """None for what is not a message."""
    known = registry.known
    for read in known.role_readers:
        if role := read(message, default):
            return role  # type: ignore[no-any-return]
    if name := word(message.get("role")):
        return known.roles.get(name.lower(), "user")
    if message.get("content") is None:
        return None
    return known.roles.get(kind.lower()) if (kind := word(message.get("type"))) else default


def _read_message(message: Fields, role: Role, turn: Turn) -> Turn:
    known = registry.known
    turn.hidden = bool(first(message, known.media_keys))
    for name in known.media_keys if turn.hidden else ():
        for media in filter(None, items(message.get(name)) or [message.get(name)]):
            turn.skip({name: media})
    if reasoning := first(message, known.reasoning_fields):
        turn.skip({"reasoning": reasoning})
    for read in known.message_readers:
        if read(turn, message, role):
            return turn
    # Any other message is read as Chat Completions has it, which most APIs copy.
    if role == "tool":
        failed = message.get("status") == "error" or message.get("is_error")
        turn.add_result(message.get("content"), message.get("tool_call_id"), failed)
    else:
        openai_chat.add_message(turn, message)
    return turn


def read_tools(raw: object) -> tuple[ToolDefinition, ...]:
    """Any provider's tool definitions. Bedrock's `toolConfig` will do too."""
    tools: list[ToolDefinition] = []
    for entry in items(raw) or items(fields(raw).get("tools")):
        declared = items(first(fields(entry), registry.known.tool_list_keys))
        tools += filter(None, map(_read_tool, declared or (entry,)))
    return tuple(tools)


def with_schemas(tools: object) -> object:
    """Asks each tool that is an object for the schema that will be sent. That runs its code, so the worker must not."""
    listed = list(tools) if isinstance(tools, ValuesView) else items(tools)
    return [_with_schema(tool) for tool in listed] or tools


def _with_schema(tool: Any) -> object:
    if isinstance(tool, Mapping):
        return tool
    # A schema that cannot be made is the SDK's to report.
    with suppress(Exception):
        if hasattr(tool, "to_dict") and not hasattr(tool, "model_dump"):
            return dict(tool.to_dict())
        # A pydantic class is its own schema, and a LangChain tool holds one.
        schema: Any = tool if isinstance(tool, type) else tool.tool_call_schema
        schema = schema if isinstance(schema, dict) else schema.model_json_schema()
        return {"name": word(fields(tool).get("name")) or tool.__name__, "parameters": schema}
    return tool


def _read_tool(raw: object) -> ToolDefinition | None:
    if isinstance(raw, str):
        return ToolDefinition(raw, raw)
    tool = fields(raw)
    body = fields(first(tool, registry.known.tool_keys) or raw)
    name = word(body.get("name")) or word(getattr(raw, "__name__", None)) or word(tool.get("type"))
    if name is None:
        return None
    if callable(raw) or hasattr(raw, "invoke") or (hasattr(raw, "to_dict") and not hasattr(raw, "model_dump")):
        # The SDK makes the schema from the function; its description is all that we can read.
        raw = {"name": name, "description": word(body.get("description")) or raw.__doc__}
    return ToolDefinition(name, json_text(raw))
