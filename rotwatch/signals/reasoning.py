"""Takes out the reasoning that a model writes inside its reply, between tags such as `<think>`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rotwatch.core.types import Exchange, Message

# By closing tag.
_OPENING_TAGS = {
    "</think>": "<think>",
    "</THINK>": "<THINK>",
    "</thinking>": "<thinking>",
    "</seed:think>": "<seed:think>",
    "[/THINK]": "[THINK]",
    "◁/think▷": "◁think▷",
    "<|END_THINKING|>": "<|START_THINKING|>",
    "<|channel|>final<|message|>": "<|channel|>analysis<|message|>",
    "<channel|>": "<|channel>thought",
}
# Some models use these unasked. Where the prompt names one, it is part of the format that was asked for.
_PLAIN_OPENING_TAGS = {"</reasoning>": "<reasoning>", "</thought>": "<thought>"}
_QUOTES = ("`", "'", '"')
_MARK = re.compile("|".join(re.escape(tag) for pair in (_OPENING_TAGS | _PLAIN_OPENING_TAGS).items() for tag in pair))


def answer_of(text: str, prompt: Sequence[Message] = ()) -> str | None:
    """The text without its reasoning. None if the reasoning never ends, so that the answer never began."""
    if not _MARK.search(text):
        return text
    for closing, opening in (_OPENING_TAGS | _PLAIN_OPENING_TAGS).items():
        if closing in _PLAIN_OPENING_TAGS:
            asked = (message.text for message in prompt if message.role != "assistant")
            if not text.lstrip().startswith(opening) or any(opening in each for each in asked):
                continue
        if (rest := _without_blocks(text, opening, closing)) is None:
            return None
        text = rest
    return text


def _without_blocks(text: str, opening: str, closing: str) -> str | None:
    """A reply may also speak of these tags. So a block starts a line, and is not in quotes or code."""
    start = 0
    # A chat template can put the opening tag in the prompt.
    before, found, _ = text.partition(closing)
    if found and opening not in before and not before.endswith(_QUOTES) and not before.count("```") % 2:
        start = len(before) + len(closing)
    kept, fences = [], 0
    for block in re.finditer(rf"(?m)```|^[ \t]*{re.escape(opening)}", text):
        if block.start() < start:
            continue
        if block[0] == "```":
            fences += 1
        elif not fences % 2:
            if (end := text.find(closing, block.end())) < 0:
                if text[: block.start()].strip():
                    break
                return None
            kept.append(text[start : block.start()])
            start = end + len(closing)
    return "".join([*kept, text[start:]]).strip() if start else text


def without_reasoning(exchange: Exchange) -> Exchange:
    for name in ("reply", "judged"):
        message: Message | None = getattr(exchange, name)
        if message is None or (answer := answer_of(message.text, exchange.messages or ())) is message.text:
            continue
        shorter = message._replace(text=answer or "")
        exchange = replace(exchange, reply=shorter) if name == "reply" else replace(exchange, judged=shorter)
        if answer is None and not message.tool_calls and exchange.status == "ok":
            exchange = replace(exchange, status="truncated")
    return exchange
