"""Counts a request's tokens as its provider will."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rotwatch.core.types import Message, ToolDefinition
from rotwatch.providers import read_prompt, read_tools, registry
from rotwatch.providers.fields import Fields, fields, items
from rotwatch.providers.prompts import with_schemas
from rotwatch.providers.skipped import read_contents
from rotwatch.settings import Settings, usable
from rotwatch.signals.tokens import FULL_SAMPLE, count_prompt, estimate_prompt

IMAGE_TOKENS = 1500  # about what a screenshot takes
_BYTES_PER_TOKEN = 4
_DEFAULTS = Settings()


class SkippedSize(NamedTuple):
    """Of the parts that are not a message's text, calls or results."""

    tokens: int = 0
    images: int = 0
    unreadable: int = 0


class TokenCounter:
    """`ratio` is the provider's count over our estimate, if it is known for the model."""

    def __init__(self, ratio: float | None = None) -> None:
        self._ratio = ratio

    def messages(self, messages: tuple[Message, ...], tools: tuple[ToolDefinition, ...] = ()) -> int:
        if self._ratio:
            # The ratio is to the estimate, so it must not be applied to a tokenizer's count.
            return math.ceil(estimate_prompt(messages, tools, FULL_SAMPLE) * self._ratio)
        return count_prompt(messages, tools, settings=usable() or _DEFAULTS)[0]

    def text(self, text: str) -> int:
        return self.messages((Message("user", text),))

    def skipped(self, parts: Iterable[Fields]) -> SkippedSize:
        tokens = images = unreadable = 0
        for found in map(read_contents, parts):
            # Where a part has both, the text is a summary of what is encrypted, or the same again.
            tokens += max(self.text("\n".join(found.texts)), found.encrypted_bytes // _BYTES_PER_TOKEN)
            images += found.images
            unreadable += found.unreadable
        return SkippedSize(tokens + images * IMAGE_TOKENS, images, unreadable)


class Preamble:
    """The system prompt and tool definitions that some APIs take beside the messages."""

    def __init__(self, system: object, tools: object, history: object) -> None:
        carried = (read(items(history)) for read in registry.known.instruction_readers)
        system = system or next(filter(None, carried), None)
        self.skipped: list[Fields] = []
        self.messages = read_prompt(system, "system", self.skipped).messages if system else ()
        self.tools = read_tools(with_schemas(tools)) if tools else ()
        if isinstance(tools, Iterator):
            # To count them would use them up, so their size is unknown.
            self.skipped.append(fields(tools))


def request_tokens(messages: object, system: object = None, tools: object = None, ratio: float | None = None) -> int:
    counter, preamble = TokenCounter(ratio), Preamble(system, tools, messages)
    skipped = list(preamble.skipped)
    read = preamble.messages + read_prompt(messages, skipped=skipped).messages
    return counter.messages(read, preamble.tools) + counter.skipped(skipped).tokens
