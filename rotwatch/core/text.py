"""Makes users' text safe to store and to print, and writes lengths briefly."""

import re

from rotwatch.core.keys import stable_id

MAX_NAME_LENGTH = 500

_STEPS = ((10_000_000, 1_000_000), (1_000_000, 100_000), (10_000, 1000), (1000, 100))
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def storable(text: str) -> str:
    """Replaces NUL and lone surrogates, which databases refuse."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub("\ufffd", text)


def storable_name(name: str) -> str:
    """A name short enough to index. A cut one ends in a hash, so that distinct names stay distinct."""
    if len(name) > MAX_NAME_LENGTH:
        name = f"{name[: MAX_NAME_LENGTH - 21]}~{stable_id(name)}"
    return storable(name)


def printable(text: str) -> str:
    """One line, with control characters shown as escapes so that a terminal cannot obey them."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def short_tokens(tokens: float) -> str:
    """`850`, `4.2k`, `21k`, `1.5M`."""
    if tokens < 999.5:
        return f"{tokens:.0f}"
    value, suffix = (tokens / 1e3, "k") if tokens < 999_500 else (tokens / 1e6, "M")
    return (f"{value:.1f}".removesuffix(".0") if value < 10 else f"{value:.0f}") + suffix


def round_limit(tokens: int) -> int:
    """Down to the digits that `short_tokens` shows, so that a reader who obeys the figure also obeys the limit."""
    step = next((step for start, step in _STEPS if tokens >= start), 1)
    return tokens // step * step


def short_limit(tokens: int) -> str:
    """4,680 is `4.6k`."""
    return short_tokens(round_limit(tokens))
