"""What the formats of other tools share: reading a logged request, reply, usage and score, whatever their form."""

import re
from collections.abc import Mapping
from datetime import UTC
from functools import lru_cache
from typing import Any

from rotwatch.core.errors import InputError
from rotwatch.core.types import Exchange, Message, Outcome
from rotwatch.files.errors import quote_cell
from rotwatch.files.times import day_first_in, read_time
from rotwatch.files.values import is_missing, parse_by_decimal_mark, parse_structured
from rotwatch.importers.row_ids import digest
from rotwatch.providers import Reply, add_chunk, read_reply
from rotwatch.providers import fields as shapes
from rotwatch.signals.tokens import estimate_prompt
from rotwatch.spans import content, values
from rotwatch.spans.batch import SCORE_LABELS
from rotwatch.spans.labels import Labels
from rotwatch.spans.observation import SpanObservation

Json = dict[str, Any]

_NOT_CHAT = re.compile(r"embed|rerank|moderation|whisper|tts-|dall-e|image-gen|stability\.|nova-(?:canvas|reel)")
_WITHHELD = re.compile(r"redacted[-_]by[-_]litellm|litellm_truncated|<truncated due to size")
_ERROR_CLASS = re.compile(r"\b[A-Z]\w{0,60}(?:Error|Exception)\b")
_MAX_DIGITS = 20
_MESSAGE_KEYS = frozenset(("role", "type", "content", "parts", "lc"))
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
# Under these names, "yes" is good news. Under `toxicity` it is not, so any other name needs a pass mark.
_GOOD_NAMES = re.compile(
    r"(?:is_)?(?:correct(?:ness)?|accura(?:te|cy)|(?:re)?solved|success|pass(?:ed)?|thumbs_up|safe(?:ty)?"
    r"|helpful(?:ness)?|faithful(?:ness)?|(?:retrieval_)?grounded(?:ness)?|relevan(?:t|ce(?:_to_query)?))"
)
_ANSWERS = {"true": True, "yes": True, "false": False, "no": False}
# A count this far over our estimate of the logged text shows that the log holds only part of the prompt.
_MAX_COUNT_RATIO, _MAX_UNSEEN_TOKENS = 2, 100


def decoded(value: Any) -> Any:
    """What a string holds as JSON, even twice over, or as pandas prints it. Any other value passes through."""
    if not isinstance(value, str):
        return value
    if value == "{}":
        return {}  # as several tools write a text that they did not keep
    if value.startswith('"') and isinstance(inner := values.parsed(value), str):
        value = inner
    try:
        return parse_structured(value)
    except InputError:
        return value


def as_object(value: Any) -> Json:
    if isinstance(value, str):
        value = decoded(value)
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Json]:
    value = decoded(value)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def number_in(record: Mapping[str, Any], *keys: str, whole: bool = False) -> float | None:
    """The first of these that is a number. In a table it is text, which a spreadsheet may have rewritten."""
    for key in keys:
        if (value := record.get(key)) is None:
            continue
        if isinstance(value, str):
            value = _written_number(value, whole=whole)
        if (type(value) is int or type(value) is float) and abs(value) < 1e300:
            return value
    return None


def _written_number(text: str, *, whole: bool) -> float | None:
    if len(text) < _MAX_DIGITS and text.isdecimal():
        return int(text)
    if not (readings := parse_by_decimal_mark(text.strip("$"))):
        return None
    if not whole:
        # The tools write a decimal point.
        return readings["."] if "." in readings and "," not in text else readings.get(",")
    counts = {number for number in readings.values() if number.is_integer()}
    if len(counts) != 1:
        raise InputError(f"{quote_cell(text)} is no clear count of tokens; import the file as the tool wrote it")
    return counts.pop()


def tokens_in(record: Mapping[str, Any], *keys: str) -> int | None:
    return shapes.count(number_in(record, *keys, whole=True))


def dollars_in(record: Mapping[str, Any], *keys: str) -> float | None:
    return shapes.dollars(number_in(record, *keys))


def time_in(record: Mapping[str, Any], *keys: str) -> int | None:
    """The first of these times. The tools write UTC where they name no zone."""
    for key in keys:
        if value := record.get(key):
            try:
                return read_time(value, UTC, _is_day_first)
            except InputError as error:
                if not is_missing(value):
                    raise InputError(f"{key}: {error}") from None
    return None


def _is_day_first(date: str) -> bool:
    if (shown := day_first_in(date)) is None:
        raise InputError(f"{quote_cell(date)} could be day first or month first; import the file as the tool wrote it")
    return shown


@lru_cache(maxsize=256)
def is_chat_model(name: str | None) -> bool:
    # Users name their fine-tuned models as they like, and these are all chat models.
    return not name or name.startswith("ft:") or not _NOT_CHAT.search(name.lower())


def new_call(
    tool: str, name: str | None, start_us: int | None, end_us: int | None = None, **labels: Any
) -> SpanObservation:
    """A call to fill in. `name` becomes its id, and `tool` its site."""
    if not name or start_us is None:
        raise InputError(f"a call lacks its {'start time' if name else 'id'}")
    return SpanObservation(
        id=name,
        span=None,
        parent=None,
        observer=tool,
        service=tool,
        start_us=start_us,
        end_us=max(start_us, end_us or 0),
        labels=Labels(**labels),
    )


def add_request(call: SpanObservation, raw: Any, tools: Any = None) -> None:
    """From any provider's request, a list of messages, or text."""
    request = decoded(raw)
    if not request:
        return
    if isinstance(request, str):
        # It may be only the user's part of the prompt.
        request, call.partial = {"prompt": request}, True
    request = {"messages": request} if isinstance(request, list) else dict(as_object(request))
    request |= as_object(request.get("kwargs")) | as_object(request.get("config"))
    if isinstance(listed := request.get("messages") or request.get("prompts"), list):
        listed = listed[0] if listed and isinstance(listed[0], list) else listed
        request["messages"] = [entry for entry in map(_plain_message, listed) if entry is not None]
        call.partial = call.partial or len(request["messages"]) < len(listed)
    request["tools"] = request.get("tools") or as_object(request.get("toolConfig")).get("tools") or tools
    call.content = content.read_request(request)._replace(reply=call.content.reply)
    call.request_model = call.request_model or values.name(request, "model")
    call.partial = call.partial or content.draws_on_held_text(request)
    if (prompt := call.content.prompt) and any(_WITHHELD.search(message.text) for message in prompt.messages):
        call.content = call.content._replace(prompt=None)


def _plain_message(entry: Any) -> Any:
    """Undoes LangChain's ways to serialise a message. None for data that is no message."""
    if not isinstance(entry, dict):
        return entry if isinstance(entry, str | list) else None
    if entry.keys().isdisjoint(_MESSAGE_KEYS):
        return None
    message = content.unwrapped(entry)
    if not isinstance(message, dict):
        return None
    if "lc" in entry and isinstance(path := entry.get("id"), list) and path:
        kind = str(path[-1]).lower().partition("message")[0]
        message["type"] = kind if kind in _LANGCHAIN_TYPES else message.get("type")
    calls = as_object(message.get("additional_kwargs")).get("tool_calls")
    return message | {"tool_calls": calls} if calls and "role" in message and not message.get("tool_calls") else message


def add_response(call: SpanObservation, raw: Any) -> None:
    """From any provider's reply, a stream's chunks, a message or text. A reply in no known form stays unknown."""
    response = decoded(raw)
    if not response:
        return
    answer: Message | None
    if isinstance(response, str):
        answer = None if values.looks_like_json(response) else content.plain_reply(response)
    elif reply := _read_reply(response):
        call.fill_from(reply)
        answer = content.message_of(reply)
    else:
        answer = content.reply_from(as_objects(response))
    if answer and not _WITHHELD.search(answer.text):
        call.content = call.content._replace(reply=answer)


def _read_reply(response: Any) -> Reply | None:
    if isinstance(response, list):
        reply, chunks = Reply(), as_objects(response)
        is_stream = not any("role" in chunk for chunk in chunks)
        return reply if is_stream and sum(add_chunk(reply, chunk) for chunk in chunks) else None
    response = as_object(response)
    if generations := response.get("generations"):
        while isinstance(generations, list) and generations:
            generations = generations[0]
        generation = as_object(generations)
        message = as_object(_plain_message(generation.get("message"))) or {"content": generation.get("text")}
        # A whole streamed reply is still called a chunk.
        message = {"response_metadata": {}} | message | {"type": "ai"}
        details = response.get("llm_output") or response.get("llmOutput")
        return read_reply({"generations": [generation | {"message": message}], "llm_output": details})
    inner = as_object(response.get("output"))
    return read_reply(_plain_message(response) or response) or read_reply(_plain_message(inner) or inner)


def add_usage(
    call: SpanObservation,
    input_tokens: int | None,
    output_tokens: int | None,
    read: int | None = None,
    written: int | None = None,
) -> None:
    """The tool's counts. Add the response first: the provider's own counts stand, since tools differ on the cache."""
    if call.used_hosted_tool:
        return
    if call.input_tokens is None:
        call.set_usage(input_tokens, output_tokens, read, written)
    else:
        call.set_cache(read, written)


def with_cache(input_tokens: int | None, cached: int, output_tokens: int | None, total: int | None) -> int | None:
    """For tools that count the cache apart, except in versions whose total shows that they did not."""
    if input_tokens is None or total == input_tokens + (output_tokens or 0):
        return input_tokens
    return input_tokens + cached


def add_error(call: SpanObservation, message: object) -> None:
    """Keeps only the error's class, since its message can quote the prompt."""
    found = _ERROR_CLASS.search(message[:1000]) if isinstance(message, str) else None
    call.error_type = found[0] if found else "Error"
    call.status = "incomplete" if call.error_type == "CancelledError" else "error"


def as_exchange(call: SpanObservation, trace_id: str | None = None) -> Exchange:
    prompt, tools, reply = call.content
    whole = bool(prompt and prompt.whole and not call.partial)
    if prompt and whole and call.input_tokens:
        whole = call.input_tokens <= _MAX_COUNT_RATIO * estimate_prompt(prompt.messages, tools) + _MAX_UNSEEN_TOKENS
    labels = call.labels
    return Exchange(
        id=call.id,
        time_us=call.start_us,
        duration_us=call.end_us - call.start_us or None,
        site=labels.site or call.service or call.observer,
        status=call.status,
        error_type=call.error_type,
        call_id=labels.call_id,
        session=labels.session,
        trace_id=trace_id,
        tags=dict(labels.tags),
        arms=dict(labels.arms) or None,
        expected=labels.expected,
        model=call.model,
        request_model=call.request_model,
        provider=call.provider and call.provider.lower(),
        response_id=call.response_id,
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        cached_tokens=call.cached_tokens if call.input_tokens else None,
        cache_write_tokens=call.cache_write_tokens if call.input_tokens else None,
        cost=call.cost,
        messages=prompt.messages if prompt else None,
        prompt_complete=whole and bool(prompt and prompt.only_text),
        has_skipped_parts=bool(prompt and prompt.has_skipped_parts),
        sizable=whole,
        tools=tools,
        reply=None if call.status == "error" else reply,
        compacted=call.compacted,
    )


def read_score(
    name: str | None, score: object, *, label: object = None, target: tuple[str, str | None], key: object, time_us: int
) -> list[Outcome]:
    """The outcome, or none if the score says nothing of how it went. `key` tells apart the scores of one target."""
    word = str(score if label is None else label).strip().lower().replace(" ", "_")
    ok, value = SCORE_LABELS.get(word), number_in({"score": score}, "score")
    if name and word in _ANSWERS:
        value = float(_ANSWERS[word]) if value is None else value
        ok = _ANSWERS[word] if _GOOD_NAMES.fullmatch(name.lower()) else None
    kind, named = target
    if not (name and named) or (ok is None and value is None):
        return []
    # As for a plain outcome's row with an id, which is how version 0.1 read a file of scores.
    identity = digest((name, str(key), kind, named)).hex()
    value = None if value is None else float(value)
    return [Outcome(id=identity, time_us=time_us, name=name, ok=ok, value=value, target_kind=kind, target=named)]
