"""Keeps a measured limit in force while traffic obeys it.

An application that obeys its budget makes no more long calls, so the evidence for the budget leaves the look-back.
A stored fall therefore stands until evidence at longer lengths overturns it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from rotwatch.analysis.cells import Array, Lengths
from rotwatch.analysis.findings import Basis, Evidence, Verdict
from rotwatch.core.clock import DAY, iso
from rotwatch.core.text import short_limit
from rotwatch.report.model import CurvePoint, Finding, LimitStatus, Reason, Standing, Tested, Window, is_vague, limit_of
from rotwatch.report.trimming import Result, find_trimming
from rotwatch.store.aggregates.tally import Counts
from rotwatch.store.aggregates.traffic import CURRENT
from rotwatch.store.aggregates.trials import UNSIZED
from rotwatch.store.verdict_snapshot import StoredVerdict

# An application counts tokens in its own way, so prompts that it trimmed can be a little over the limit.
_LEEWAY = 1.1
_CLEARLY_PAST = 1.25
_MIN_NEW_CALLS = 20
_AS_MANY = 0.9
# Traffic obeys a limit if few calls pass it, and far fewer than used to.
_MAX_PAST_SHARE, _MAX_PAST_OF_EXPECTED = 0.02, 0.25
_AMPLE_EXPECTED, _MIN_EXPECTED = 20, 5


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlierEvidence:
    """What is known of a series apart from the look-back's calls."""

    stored: StoredVerdict | None
    probed: StoredVerdict | None  # of a probe or a replay, at the same site and model
    results: Sequence[Result]  # of experiments on trimming its prompts
    judge_again: Callable[[StoredVerdict], StoredVerdict | None]
    keep: float
    is_traffic: bool
    has_own_period: bool  # the reader asked for a verdict on certain dates
    held_out: Mapping[int, int]  # by length bin, the period's calls that a holdout left whole on purpose


def weigh_earlier_evidence(
    found: Finding, basis: Basis | None, days: Counts, lengths: Lengths, earlier: EarlierEvidence
) -> tuple[Finding, LimitStatus]:
    """The verdict that is in force, which is `found` unless a stored one stands."""

    def still_stands(stored: StoredVerdict) -> bool:
        return stands(stored, found, basis, earlier.keep, _count_new_long_calls(stored, days, lengths))

    stored = earlier.stored
    if stored and stored.measured_us is None and still_stands(stored):
        stored = earlier.judge_again(stored)
    finding, standing = _carry_over(stored, found) if stored and still_stands(stored) else (found, None)
    contained = earlier.is_traffic and _is_obeyed(finding, standing, days, lengths, earlier.held_out)
    if standing and earlier.has_own_period and not contained:
        finding, standing = found, None
    sized = days["bin"][days["bin"] != UNSIZED]
    longest = round(lengths.longest[sized.max()]) if len(sized) else None
    return finding, LimitStatus(
        contained=contained,
        held_out_calls=sum(earlier.held_out.values()),
        standing=standing,
        tested=_tested(earlier.probed, finding),
        trimming=find_trimming(earlier.results, earlier.stored, longest),
    )


def _tested(probed: StoredVerdict | None, finding: Finding) -> Tested | None:
    """An experiment that found no fall counts only if it went past the one that was observed."""
    if probed and probed.limit:
        return Tested(falls=True, tokens=probed.limit)
    observed = limit_of(finding) or finding["reason"]["long_from"] or 0
    if probed and probed.verdict == "steady" and probed.holds_to and probed.holds_to > observed:
        return Tested(falls=False, tokens=probed.holds_to)
    return None


def stands(stored: StoredVerdict, found: Finding, basis: Basis | None, keep: float, new_long_calls: float) -> bool:
    """Whether a stored fall is better evidence than what was just found.

    `new_long_calls` counts the calls past the stored window that were made after it was measured.
    """
    if not (limit := stored.limit):
        return False
    if basis == "symptoms" and stored.basis != "symptoms":
        return True
    window = found["window"]
    is_shorter = window is not None and (window["high"] or window["tokens"]) < limit
    is_longer = (found["holds_to"] or 0) > _CLEARLY_PAST * (stored.window_high or stored.window_tokens or limit)
    before, now = (calls_past(curve, limit) for curve in (stored.curve, found["curve"]))
    if is_shorter or is_longer or (now and (basis, keep) != (stored.basis, stored.keep)):
        return False
    has_news = max(new_long_calls, now - before) >= _MIN_NEW_CALLS
    if window and not stored.placed_window and stored.window_tokens and now >= before:
        return False  # vague, perhaps, but so was the stored one
    is_placed = not is_vague(window) if window else bool(limit_of(found)) and stored.verdict == "declining"
    if is_placed or found["verdict"] == "confounded":
        return not has_news and now < before
    # A vaguer answer counts only if it comes from newer calls, and about as many.
    return not has_news or now < _AS_MANY * before


def _carry_over(stored: StoredVerdict, found: Finding) -> tuple[Finding, Standing]:
    """Today's figures under the stored verdict, and the measurement that it rests on."""
    measured = iso(stored.measured_us or stored.time_us)
    window = None
    if stored.window_tokens:
        window = Window(tokens=stored.window_tokens, low=stored.limit or 0, high=stored.window_high)
    what = "window" if window and is_vague(window) else f"limit of {short_limit(stored.limit or 0)} tokens"
    reason = Reason(
        code="standing",
        text=f"The {what} was measured on {measured[:10]}, and no newer evidence at longer lengths overturns it.",
        caveat=None,
        tag=None,
        times_more=None,
        times_more_ci=None,
        long_from=None,
        needs_units=None,
        needs_tokens=None,
    )
    finding = found.copy()
    finding["verdict"] = cast(Verdict, stored.verdict)
    finding["evidence"] = cast(Evidence, stored.evidence or "observed")
    finding["reason"], finding["window"], finding["holds_to"] = reason, window, stored.holds_to
    finding["ruled_out"], finding["open"], finding["cause_open"] = [], [], False
    standing = Standing(
        measured=measured,
        basis=cast(Basis | None, stored.basis),
        keep=stored.keep,
        baseline=stored.baseline,
        curve=cast(list[CurvePoint], list(stored.curve)),
    )
    return finding, standing


def _count_new_long_calls(stored: StoredVerdict, days: Counts, lengths: Lengths) -> float:
    later = days.where(days["day"] > (stored.measured_us or stored.time_us) // DAY)
    return float(_weight_past(later, lengths, stored.window_tokens or stored.limit or 0).sum())


def _is_obeyed(
    finding: Finding, standing: Standing | None, days: Counts, lengths: Lengths, held_out: Mapping[int, int]
) -> bool:
    """Whether the period's latest calls stay inside the window."""
    if not (limit := limit_of(finding)):
        return False
    if window := finding["window"]:
        limit = (window["high"] or limit) if is_vague(window) else window["tokens"]
    curve = standing["curve"] if standing else finding["curve"]
    usual = sum(p["calls"] for p in curve if p["tokens"] > _LEEWAY * limit) / max(1, sum(p["calls"] for p in curve))
    period = days.where((days["period"] == CURRENT) & (days["bin"] != UNSIZED))
    if not period.total:
        return False
    age = period["day"].max() - period["day"]
    calls, past = (
        np.bincount(age, weights).cumsum() for weights in (period.weight, _weight_past(period, lengths, limit))
    )
    # A control's calls excuse only themselves: those between the budget and the window were never counted as past.
    share = lengths.share_past(_LEEWAY * limit)
    past *= max(0, 1 - sum(share[index] * count for index, count in held_out.items()) / max(1, past[-1]))
    # The fewest days in which long calls would have been noticed, so that a new limit shows at once.
    last = min(int(np.searchsorted(calls * usual, _AMPLE_EXPECTED)), len(calls) - 1)
    expected = calls[last] * usual
    is_few = past[last] <= min(_MAX_PAST_SHARE * calls[last], _MAX_PAST_OF_EXPECTED * expected)
    return bool(is_few and (standing or expected >= _MIN_EXPECTED))


def _weight_past(days: Counts, lengths: Lengths, tokens: int) -> Array:
    share = lengths.share_past(_LEEWAY * tokens)
    share[UNSIZED] = 0
    return np.asarray(days.weight * share[days["bin"]])


def calls_past(curve: Sequence[Mapping[str, Any]], tokens: int) -> int:
    return sum(point["calls"] for point in curve if point["low"] >= _LEEWAY * tokens)
