"""Notices a server that cuts long prompts to its context size without a word, as Ollama does.

Such calls fail because of the server's setting. At the size that was counted, or at the size that was sent, those
failures would look like rot. So their size is stored as unknown, which keeps them out of every curve.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rotwatch.core.server_limits import CUT_BELOW, SAME_COUNT, shows_limit
from rotwatch.core.types import Exchange, Message
from rotwatch.signals.cache import ByteCache
from rotwatch.signals.reasoning import answer_of
from rotwatch.signals.tokens import estimate_prompt, estimate_texts

_MIN_SENT = 1500  # tokens; no server's context is much smaller
_MIN_LIMIT = 1000
_GROWN = 1.25  # a prompt that is this much longer cannot have the same count


class _Largest(NamedTuple):
    """The largest count that a model's server has given at one site."""

    counted: int
    sent: int  # the shortest prompt that got it
    reached: int = 0  # the calls that got that count, or were sent longer
    cut: int = 0  # those of them that show a cut by themselves


_largest: ByteCache[_Largest] = ByteCache(1_000_000)
_marked_already = False


def assume_marked() -> None:
    """For a process that is handed only some of the calls, by one that has seen and marked them all."""
    global _marked_already
    _marked_already = True


def with_cut_marked(exchange: Exchange) -> Exchange:
    counted, messages = exchange.input_tokens, exchange.messages
    # The probe checks its own calls, and compaction is no secret.
    if not (counted and messages) or exchange.token_source != "provider" or exchange.source != "traffic":
        return exchange
    if _marked_already or exchange.compacted or not (exchange.sizable and exchange.prompt_complete):
        return exchange
    # Tools are left out, since providers shorten or defer their definitions.
    if (sent := estimate_prompt(messages)) < _MIN_SENT:
        return exchange
    far_fewer = counted < CUT_BELOW * sent and counted < CUT_BELOW * _surely_sent(messages)
    near_limit = _is_past_limit((exchange.site, exchange.request_model or exchange.model), counted, sent, far_fewer)
    if not (far_fewer or near_limit):
        return exchange
    return replace(exchange, prompt_cut_to=counted, input_tokens=None, sizable=False, prompt_complete=False)


def _surely_sent(messages: Sequence[Message]) -> int:
    """Without what can shrink for honest reasons: whitespace, and the reasoning that chat templates drop."""
    texts = [(answer_of(each.text) or "") if each.role == "assistant" else each.text for each in messages]
    texts += [call.arguments for each in messages for call in each.tool_calls]
    return estimate_texts([" ".join(text.split()) for text in texts])


def _is_past_limit(series: tuple[str, str | None], counted: int, sent: int, far_fewer: bool) -> bool:
    """A slight cut does not show in one call. It does once other calls have shown where the server's limit is."""
    largest = _largest.get(series)
    if largest is None or counted > largest.counted * (1 + SAME_COUNT):
        largest = _Largest(counted, sent)
    at_largest = counted >= largest.counted * (1 - SAME_COUNT)
    if largest.counted < _MIN_LIMIT or not (at_largest or sent > largest.counted):
        return False
    stuck = counted == largest.counted and sent > _GROWN * max(largest.sent, counted)
    shortest = min(sent, largest.sent) if at_largest else largest.sent
    largest = _Largest(largest.counted, shortest, largest.reached + 1, largest.cut + (stuck or far_fewer))
    _largest.put(series, largest)
    return shows_limit(largest.cut, largest.reached)
