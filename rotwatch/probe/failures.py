"""Tells apart the ways in which a call can fail, and what each may have cost."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import StrEnum
from math import isfinite

_TOO_LONG = re.compile(
    r"context[ _-]?(?:length|window|size|limit)|maximum (?:prompt|model|input) length|max_model_len"
    r"|(?:prompt|input|request|messages?)(?: is| was)?[ _]too[ _](?:long|large)|string_above_max_length"
    r"|input token count|input tokens exceed|too many (?:input )?tokens|token limit|reduce the length"
    r"|`inputs` (?:tokens|must have)",
    re.IGNORECASE,
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)
# Providers speak of "too many tokens" for a rate limit too, and not all of them send it with status 429.
_RATE_LIMIT = re.compile(
    r"rate[ _-]?limit|throttl|quota|too[ _]?many[ _]?requests|resource[ _]?exhausted|request_limit_exceeded"
    r"|(?:tokens?|requests?)[ _-]?(?:per|/)[ _-]?(?:sec|min|hour|day|month)|\b[io]?[tr]p[md]\b|please wait"
    r"|(?:daily|hourly|monthly|per[ -]minute) (?:\w+ ){0,2}limit|tokens_limit_reached|\b(?:code|status)\W{1,4}429\b",
    re.IGNORECASE,
)
# These win over a rate limit's words, which may stand in a link or in the quoted prompt.
_SURELY_TOO_LONG = re.compile(r"context_length_exceeded|maximum context length|prompt is too long", re.IGNORECASE)
_WAIT = re.compile(r"(?:retry|try again)[ -](?:(?:after|in)\W+\d|later)", re.IGNORECASE)
_LARGER_THAN_RATE = re.compile(r"request too large|tokens_limit_reached", re.IGNORECASE)


class ErrorKind(StrEnum):
    """Stored as the call's `error_type`."""

    TOO_LONG = "ContextLimit"
    OVER_RATE = "LargerThanRateLimit"  # no wait will let it through
    BUSY = "RateLimited"
    UNREACHABLE = "Unreachable"
    REJECTED = "Rejected"  # this prompt; another may do
    DENIED = "Denied"  # any prompt
    BROKEN = "BrokenCall"  # the only one that may have been charged for


MAX_ATTEMPTS = 3
SIZE_REFUSALS = (ErrorKind.TOO_LONG, ErrorKind.OVER_RATE)
FREE = frozenset(ErrorKind) - {ErrorKind.BROKEN}


class CallError(Exception):
    """Its message is safe to print."""

    def __init__(self, kind: ErrorKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry_after = kind, retry_after


def kind_of(status: int | None, body: str) -> ErrorKind:
    """`status` is None for an exception that carries none."""
    if _OUT_OF_CREDIT.search(body) or status in (401, 402, 403, 404, 405, 407) or (status and status < 400):
        return ErrorKind.DENIED
    # A token limit that asks for a wait is a rate limit, since waiting does not shorten a prompt.
    is_rate = _RATE_LIMIT.search(body) or (_TOO_LONG.search(body) and _WAIT.search(body))
    if status == 429 or (is_rate and not _SURELY_TOO_LONG.search(body)):
        return ErrorKind.OVER_RATE if status == 413 or _LARGER_THAN_RATE.search(body) else ErrorKind.BUSY
    if status == 413 or _TOO_LONG.search(body):
        return ErrorKind.TOO_LONG
    if status in (503, 529):
        return ErrorKind.BUSY
    return ErrorKind.REJECTED if status and status < 500 and status != 408 else ErrorKind.BROKEN


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from a number or a date."""
    lowered = {name.lower(): value for name, value in headers.items()}
    for name, scale in (("retry-after", 1.0), ("retry-after-ms", 0.001)):
        if name in lowered and (seconds := _seconds(lowered[name])) is not None and isfinite(seconds):
            return max(seconds * scale, 0)
    return None


def _seconds(value: str) -> float | None:
    try:
        return float(value)
    except ValueError:
        try:
            return parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
