"""What the providers' readers fill in: one turn of a prompt, or a reply."""

from typing import Any

from rotwatch.core.memory import held_bytes, text_bytes
from rotwatch.core.types import Message, Role, Status, ToolCall
from rotwatch.providers import registry
from rotwatch.providers.fields import Fields, count, dollars, fields, first, items, json_text, word

_MAX_DEPTH = 8
_REPLY_BYTES, _CALL_BYTES = 800, 400  # of the objects themselves, without their text
_NO_REASON = ("null", "none")  # as some servers and loggers write it


class _PartialCall:
    """A tool call. Its arguments come whole or as pieces of JSON."""

    __slots__ = ("id", "name", "pieces", "whole")

    def __init__(self) -> None:
        self.name: str | None = None
        self.id: str | None = None
        self.pieces: list[str] = []
        self.whole: object = None

    def finish(self) -> ToolCall:
        return ToolCall(self.name or "", "".join(self.pieces) or json_text(self.whole or {}), self.id)

    def held_bytes(self) -> int:
        size = _CALL_BYTES + text_bytes(self.pieces) + len(self.name or "") + len(self.id or "")
        return size if self.whole is None else size + held_bytes(self.whole)


class Turn:
    hidden = False  # it holds or draws on something that is not readable text: an image, a file, a provider's tool
    compacted = False
    used_hosted_tool = False  # the provider ran a tool, and then the model again
    _in_sentence = False
    size = 0  # characters
    results: tuple[Message, ...] = ()
    _calls: dict[object, _PartialCall] | None = None

    def __init__(self, skipped: list[Fields] | None = None) -> None:
        self._pieces: list[str] = []
        self.skipped = skipped  # if given, it collects the parts that the model reads and `text` leaves out

    def skip(self, part: Fields) -> None:
        if self.skipped is not None:
            self.skipped.append(part)

    def add_text(self, text: object) -> None:
        """A whole part, on a line of its own."""
        if isinstance(text, str) and text:
            if self._in_sentence:
                self._in_sentence = False
            elif self._pieces and self._pieces[-1] != "\n":
                self._pieces.append("\n")
            self._pieces.append(text)
            self.size += len(text)

    def add_piece(self, text: object) -> None:
        """More of the part that is being streamed."""
        if isinstance(text, str) and text:
            self._pieces.append(text)
            self.size += len(text)

    def add_cited(self, text: object) -> None:
        """A citation's text, which continues the part before it and is continued by the next."""
        self.add_piece(text)
        self._in_sentence = True

    def add_hosted_call(self, part: Fields | None = None) -> None:
        self.hidden = self.used_hosted_tool = True
        if part is not None:
            self.skip(part)

    def add_hosted_text(self, text: object) -> None:
        """Code that the provider ran, or its output."""
        self.add_text(text)

    def add_instruction(self, text: object) -> None:
        """A system prompt inside another's message."""
        if isinstance(text, str) and text:
            self.results += (Message("system", text),)

    def add_content(self, content: object, depth: int = 0) -> None:
        """A string, a part in any provider's form, or a list of these."""
        if isinstance(content, str):
            self.add_text(content)
        elif content is None:
            return
        elif depth > _MAX_DEPTH:
            self.hidden = True
            self.skip({"content": content})
        elif (parts := items(content)) or isinstance(content, (list, tuple)):
            for each in parts:
                self.add_content(each, depth + 1)
        elif isinstance(content, (int, float)):
            self.add_text(str(content))
        elif not self._add_part(part := fields(content), depth):
            self.hidden = self.hidden or not first(part, registry.known.ignored_keys)
            self.skip(part)

    def _add_part(self, part: Fields, depth: int) -> bool:
        kind, known = word(part.get("type")), registry.known
        if kind in known.ignored_types:
            self.skip(part)
            return True
        for mark in known.reasoning_marks:
            if part.get(mark) is True:
                self.skip(part)
                return True
        if kind in known.text_types:
            add = self.add_cited if first(part, known.citation_keys) else self.add_text
            add(part.get("text") or part.get("content"))
            return True
        if kind is None and isinstance(text := part.get("text"), str):
            self.add_text(text)
            return True
        for read in known.part_readers:  # noqa: SIM110 (a generator is slower, and this runs on the caller's thread)
            if read(self, part, depth):
                return True
        return False

    def add_call(self, name: object, arguments: object, call_id: object = None, key: object = None) -> None:
        """A tool call, or with the `key` of an earlier one, more of it."""
        if self._calls is None:
            self._calls = {}
        call = self._calls.setdefault(object() if key is None else key, _PartialCall())
        if call.id and word(name) and word(call_id) not in (None, call.id):
            # Some servers number every call 0.
            self._calls[object()] = self._calls.pop(key)
            call = self._calls[key] = _PartialCall()
        call.name, call.id = call.name or word(name), call.id or word(call_id)
        if isinstance(arguments, str):
            call.pieces.append(arguments)
            self.size += len(arguments)
        elif isinstance(arguments, dict):
            call.whole = dict(arguments)
            self.size += sum(len(value) for value in arguments.values() if isinstance(value, str))
        elif arguments is not None:
            call.whole = arguments

    def has_call(self, key: object) -> bool:
        return self._calls is not None and key in self._calls

    def add_result(self, content: object, call_id: object, failed: object = False, depth: int = 0) -> None:
        """What a tool returned: content, or else plain data, which the model reads as JSON."""
        result = Turn(self.skipped)
        for part in content if isinstance(content, (list, tuple)) else (content,):
            if isinstance(part, dict) and not _is_result_part(part):
                result.add_text(json_text(part))
            else:
                result.add_content(part, depth + 1)
        self.hidden = self.hidden or result.hidden
        self.results += result.results or (Message("tool", result.text, (), word(call_id), bool(failed)),)

    def drop_answered_calls(self) -> None:
        answered = {result.tool_call_id for result in self.results}
        self._calls = {key: call for key, call in (self._calls or {}).items() if call.id not in answered}

    def clear(self) -> None:
        self._pieces, self._calls, self.size = [], None, 0

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def as_message(self, role: Role) -> Message:
        return Message(role, self.text, tuple(call.finish() for call in self._calls.values()) if self._calls else ())


def _is_result_part(part: dict[str, object]) -> bool:
    known = registry.known
    return word(part.get("type")) in known.text_types or any(test(part) for test in known.result_part_tests)


def _latest(new: int | None, earlier: int | None) -> int | None:
    """A stream's later chunks may hold 0 for a count that they do not repeat."""
    return new or (new if earlier is None else earlier)


class Reply(Turn):
    """A whole reply, or the chunks of one so far."""

    readable = False  # something in a known form has been added
    streamed = False  # by a provider that will say when it is done
    finished = False
    in_background = False  # the provider goes on without the caller, who can fetch the reply by its id
    stop_status: Status = "ok"
    stop_reason: str | None = None
    error_type: str | None = None
    provider: str | None = None
    model: str | None = None
    id: str | None = None
    input_tokens: int | None = None  # the whole context, cache included
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost: float | None = None  # dollars
    lists_passes = False  # its usage has an entry for each pass, and the sizes here are from the last
    input_parts: dict[str, int] | None = None  # for providers that count the cache apart

    @property
    def message(self) -> Message:
        return self.as_message("assistant")

    @property
    def answer(self) -> Message | None:
        """None if it was not read, or is all in a form that is not text. That is not an empty answer."""
        return self.message if self.readable and (self._pieces or self._calls or not self.hidden) else None

    @property
    def status(self) -> Status:
        return "incomplete" if self.streamed and not self.finished else self.stop_status

    def held_bytes(self) -> int:
        """About how much memory it keeps alive. A new field that can be large must be counted here."""
        labels = len(self.model or "") + len(self.id or "") + len(self.stop_reason or "")
        size = _REPLY_BYTES + text_bytes(self._pieces) + labels
        for call in self._calls.values() if self._calls else ():
            size += call.held_bytes()
        return size + held_bytes(self.results) if self.results else size

    def add_hosted_text(self, text: object) -> None:
        """The answer may draw on it, but it is no part of the answer."""
        self.hidden = True

    def identify(self, provider: str | None, model: object, reply_id: object) -> None:
        self.provider = provider or self.provider
        self.model = word(model) or self.model
        self.id = word(reply_id) or self.id

    @property
    def sums_passes(self) -> bool:
        """Whether its usage adds up several passes over the context, and so is not the context's size."""
        return self.used_hosted_tool and not self.lists_passes

    def set_usage(self, input_tokens: object, output_tokens: object) -> None:
        """Call it after adding the content, which shows whether a hosted tool ran."""
        if not self.sums_passes:
            # Gateways report 0 for a size that they do not know.
            self.input_tokens = count(input_tokens) or self.input_tokens
        if (output := count(output_tokens)) or (output == 0 and self.input_tokens):
            self.output_tokens = output

    def set_cache(self, read: object, written: object = None) -> None:
        """How many of the input tokens came from the cache, and how many went into it."""
        if (read is not None or written is not None) and self.input_tokens and not self.sums_passes:
            self.cached_tokens = _latest(count(read), self.cached_tokens)
            self.cache_write_tokens = _latest(count(written), self.cache_write_tokens)

    def set_cost(self, cost: object) -> None:
        self.cost = dollars(cost) or self.cost

    @property
    def billing(self) -> dict[str, Any]:
        """What a call's cost rests on besides its sizes, by the names of an Exchange's fields."""
        return {"cached_tokens": self.cached_tokens, "cache_write_tokens": self.cache_write_tokens, "cost": self.cost}

    def stop(self, reason: object) -> None:
        if not (name := word(reason)) or (name := name.lower()) in _NO_REASON:
            return
        self.finished, self.stop_reason = True, name
        # A chunk's placeholder gives way to the last chunk's reason, but a cut or a failure stands.
        if self.stop_status in ("ok", "incomplete"):
            self.stop_status, self.error_type = registry.known.endings.get(name) or ("incomplete", None)

    def fail(self, error_type: str = "ProviderError") -> None:
        self.finished, self.stop_status, self.error_type = True, "error", error_type
