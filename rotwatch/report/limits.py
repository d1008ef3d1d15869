"""Rounds a limit on length down, so that a reader who obeys the figure also obeys the limit."""

from rotwatch.core.text import short_tokens

_STEPS = ((10_000_000, 1_000_000), (1_000_000, 100_000), (10_000, 1000), (1000, 100))


def round_limit(tokens: int) -> int:
    """Down to the digits that `short_tokens` shows."""
    step = next((step for start, step in _STEPS if tokens >= start), 1)
    return tokens // step * step


def short_limit(tokens: int) -> str:
    """4,680 is `4.6k`."""
    return short_tokens(round_limit(tokens))
