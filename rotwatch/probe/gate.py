"""Judges a report against a least window, or against a report that was saved earlier."""

import json
from collections.abc import Iterator, Sequence
from math import hypot, isfinite, log
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from rotwatch.analysis.curve import WindowEstimate
from rotwatch.analysis.findings import Verdict, is_vague_range
from rotwatch.core.decoding import decode
from rotwatch.core.errors import InputError
from rotwatch.core.text import short_limit, short_tokens
from rotwatch.report.model import SCHEMA

Result = Literal["pass", "fail", "too_little_data"]

# A pass against a saved report needs the data to rule out a fall to this share of it.
_RULED_OUT = 0.5


class Measured(NamedTuple):
    """What the gate reads of one series."""

    source: str
    site: str
    model: str
    verdict: str
    judged_by: tuple[object, object]
    window: WindowEstimate | None
    holds_to: int | None

    @property
    def caveat(self) -> str:
        """What a result on this series does not show, as a sentence to append."""
        if self.judged_by[0] == "symptoms" and self.known_good:
            return " This rests on symptoms alone, which miss most wrong answers."
        return " The fall was observed: length may not be its cause." if self.window and self.source != "probe" else ""

    @property
    def known_good(self) -> int:
        return self.window.low if self.window else 0 if self.verdict == "confounded" else self.holds_to or 0

    def __str__(self) -> str:
        if window := self.window:
            high = f"-{short_tokens(window.high)}" if window.high else " or more"
            if is_vague_range(window.low, window.high):
                return f"somewhere in {short_limit(window.low)}{high}"
            return f"{short_tokens(window.tokens)} ({short_limit(window.low)}{high})"
        return f"at least {short_limit(self.known_good)}" if self.known_good else f"not known ({self.verdict})"


class Windows(NamedTuple):
    keep: float | None
    series: list[Measured]


class Check(TypedDict):
    source: str
    site: str
    model: str
    gate: Literal["min_window", "against"]
    result: Result
    reason: str


def read_windows(report: Any) -> Windows:
    keep = report.get("keep")
    if report["schema"] != SCHEMA or not (keep is None or 0 < keep < 1):
        raise ValueError
    return Windows(keep, [_measured(group) for group in report["groups"]])


def load_windows(path: Path) -> Windows:
    try:
        return read_windows(json.loads(decode(path.read_bytes())))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise InputError(f"{path}: is not a report that `rotwatch report` or `probe` saved as JSON") from None


def _measured(group: Any) -> Measured:
    window, names = group["window"], (group.get("source", "traffic"), group["site"], group["model"])
    if group["verdict"] not in get_args(Verdict) or not all(isinstance(name, str) for name in names):
        raise ValueError
    if window:
        high = None if window["high"] is None else _length(window["high"])
        window = WindowEstimate(_length(window["tokens"]), _length(window["low"]), high)
    holds_to = None if group.get("holds_to") is None else _length(group["holds_to"])
    return Measured(*names, group["verdict"], (group.get("basis"), group.get("outcome")), window or None, holds_to)


def _length(value: Any) -> int:
    if not (isfinite(value) and value >= 1):
        raise ValueError
    return int(value)


def check_least(series: Sequence[Measured], least: int) -> Iterator[Check]:
    for now in series:
        if now.window and _longest_likely(now.window) < least:
            yield _check(now, "min_window", "fail", f"The window is {now}, below {least:,} tokens.")
        elif now.known_good >= least:
            yield _check(now, "min_window", "pass", f"The window is {now}, which holds {least:,} tokens.")
        else:
            reason = f"The window is {now}; the data do not show that it holds {least:,} tokens."
            yield _check(now, "min_window", "too_little_data", reason)


def _longest_likely(window: WindowEstimate) -> int:
    """The estimate, unless it is only the middle of a wide gap."""
    return window.high if window.high and is_vague_range(window.low, window.high) else window.tokens


def check_against(series: Sequence[Measured], saved: Sequence[Measured]) -> Iterator[Check]:
    """A series that is new has nothing to be compared with. One that is gone, or was never measured, cannot pass."""
    for before in saved:
        now = _successor(before, series, saved)
        if now is None:
            yield _check(before, "against", "too_little_data", "It is in the saved report, but has no calls now.")
            continue
        result, why = _compare(now, before)
        was = f"was {before}" + (f" with {before.model}" if before.model != now.model else "")
        yield _check(now, "against", result, f"The window is {now}, and {was}: {why}.")


def _successor(before: Measured, series: Sequence[Measured], saved: Sequence[Measured]) -> Measured | None:
    """The same series; or, where a site had one model and has one now, that one."""
    here, were_here = ([each for each in group if each[:2] == before[:2]] for group in (series, saved))
    same = [each for each in here if each.model == before.model]
    return same[0] if same else here[0] if len(here) == len(were_here) == 1 else None


def _compare(now: Measured, before: Measured) -> tuple[Result, str]:
    if not before.known_good:
        return "too_little_data", "the saved report sets no bar"
    if now.known_good and now.judged_by != before.judged_by:
        return "too_little_data", "calls were judged in different ways"
    if _clearly_shorter(now.window, before):
        return "fail", "clearly shorter"
    if now.known_good >= _RULED_OUT * before.known_good:
        return "pass", "not clearly shorter"
    return "too_little_data", "the data cannot rule out that it has halved"


def _clearly_shorter(now: WindowEstimate | None, before: Measured) -> bool:
    """The ratio's interval, recovered from the two windows' own, lies below 1."""
    if not (now and now.high):
        return False
    if not before.window:
        return now.high < before.known_good
    margin = hypot(log(now.high / now.tokens), log(before.window.tokens / before.window.low))
    return log(before.window.tokens / now.tokens) > margin


def _check(series: Measured, gate: Literal["min_window", "against"], result: Result, reason: str) -> Check:
    reason += series.caveat
    return Check(source=series.source, site=series.site, model=series.model, gate=gate, result=result, reason=reason)


def overall(checks: Sequence[Check]) -> Result:
    results = {check["result"] for check in checks}
    return "fail" if "fail" in results else "pass" if results == {"pass"} else "too_little_data"
