"""Server-sent events, in which an application passes a reply on to a browser. Their framing is not the answer."""

import re
from collections.abc import Iterator

from rotwatch.providers.fields import Fields, fields, first, json_text, parse_json, word
from rotwatch.providers.replies import add_chunk
from rotwatch.providers.turn import Reply

_FIELD = re.compile(r"(data|event|id|retry|): ?")
_BETWEEN_EVENTS = re.compile(r"\n\n(?=(?:data|event|id|retry|):|\Z)")
_LINE_END = re.compile(r"\r\n|\n|\r")
_EVENT_KEYS = {"data", "event", "id", "retry", "comment"}
# Applications name their events and keys as they like. These are the names that leave no doubt.
_TEXT_EVENT = re.compile(r"(?:message|token|chunk|delta|answer|content|text)(?:[-_.](?:message|delta|content|chunk))*")
_TEXT_KEYS = ("delta", "textDelta", "token", "text", "content", "chunk")
_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason")


def frame(chunk: object) -> str | None:
    """The text of an event that FastAPI or sse-starlette was given as a dict or an object. None for anything else."""
    event = fields(chunk)
    is_dict = isinstance(chunk, dict) and "data" in chunk and chunk.keys() <= _EVENT_KEYS
    if not (is_dict or type(chunk).__name__.endswith("ServerSentEvent")):
        return None
    if (data := event.get("raw_data") or event.get("data")) is None:
        return ":\n\n"
    lines = "".join(f"data: {line}\n" for line in _LINE_END.split(json_text(data)))
    return f"event: {event.get('event') or 'message'}\n{lines}\n"


def is_framed(reply: Reply) -> bool:
    """Whether the reply's text is server-sent events. A provider's own reply never is, whatever its text."""
    if reply.provider or not _FIELD.match(text := reply.text):
        return False
    *events, _ = _BETWEEN_EVENTS.split(_LINE_END.sub("\n", text))
    with_data = [event for event in events if "\ndata:" in f"\n{event}"]
    return len(with_data) > 1 or any(all(map(_FIELD.match, event.split("\n"))) for event in with_data)


def without_framing(reply: Reply) -> Reply:
    """The reply that the events carry, which is not readable if they are in no known form. Any other is kept."""
    if not is_framed(reply):
        return reply
    inner = Reply()
    events = [(name, data, parse_json(data) if data.startswith(("{", '"')) else None) for name, data in _events(reply)]
    # Among plain text, a word in quotes is a word in quotes.
    all_json = all(value is not None for name, _, value in events if _is_text_event(name))
    for name, data, value in events:
        if name == "error":
            inner.fail()
        elif isinstance(value, dict):
            if not add_chunk(inner, value):
                _add_own_event(inner, value.get("type") or name, value)
        elif _is_text_event(name):
            add_chunk(inner, value if all_json else data)
    return inner


def _add_own_event(reply: Reply, name: object, event: Fields) -> None:
    """One in the application's form, not a provider's."""
    if _is_text_event(name):
        add_chunk(reply, next((text for key in _TEXT_KEYS if isinstance(text := event.get(key), str)), None))
    if name == "error" or (_is_text_event(name) and event.get("error")):
        reply.fail()
    elif reason := word(first(event, _REASON_KEYS)):
        reply.stop(reason.replace("-", "_"))


def _is_text_event(name: object) -> bool:
    return bool(_TEXT_EVENT.fullmatch(str(name).lower()))


def _events(reply: Reply) -> Iterator[tuple[str, str]]:
    for event in _BETWEEN_EVENTS.split(_LINE_END.sub("\n", reply.text)):
        name, lines = "message", list[str]()
        for line in event.split("\n"):
            if (field := _FIELD.match(line)) is None:
                # Many applications put a token's newline into an event as it is.
                lines += [line] if lines else []
            elif field[1] == "data":
                lines.append(line[field.end() :])
            elif field[1] == "event":
                name = line[field.end() :]
        if lines and lines != ["[DONE]"]:
            yield name, "\n".join(lines)
