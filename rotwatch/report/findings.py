"""Puts an assessment into the report's keys, and its reason into words."""

from collections.abc import Sequence
from typing import overload

from rotwatch.analysis.findings import DATE, EARLIER_FAILURES, SESSION, TAG_PREFIX, TURN, WHO_RATES, Evidence
from rotwatch.analysis.verdict import Assessment
from rotwatch.core.text import short_limit, short_tokens
from rotwatch.core.types import UnitKind
from rotwatch.report.model import CurvePoint, Finding, Reason
from rotwatch.store.aggregates.trials import FailureCriterion

NO_BASIS = Assessment(verdict="unknown", reason="no_basis")


@overload
def rounded(value: float) -> float: ...
@overload
def rounded(value: None) -> None: ...
def rounded(value: float | None) -> float | None:
    """Engines add in different orders, so the last digits of a sum mean nothing."""
    return None if value is None else round(float(value), 6) + 0.0


def ratio(above: float, below: float) -> float | None:
    return rounded(above / below) if below else None


def describe(found: Assessment, criterion: FailureCriterion | None, unit: UnitKind, source: str) -> Finding:
    evidence: Evidence = "experiment" if source == "probe" else "within_session" if found.within_units else "observed"
    times, window, caveat = found.times_more, found.window, _caveat(found, unit)
    reason = Reason(
        code=found.reason,
        text=" ".join(filter(None, (_main_sentence(found, criterion, "case" if source == "probe" else unit), caveat))),
        caveat=caveat,
        tag=found.tag,
        times_more=rounded(times[0]) if times else None,
        times_more_ci=[rounded(bound) for bound in times[1:]] if times else None,
        long_from=found.long_from,
        needs_units=found.needs_units,
        needs_tokens=found.needs_tokens,
    )
    curve = [
        CurvePoint(
            low=point.low,
            high=point.high,
            calls=point.calls,
            pass_rate=rounded(point.pass_rate),
            ci=[rounded(bound) for bound in point.ci],
            tokens=point.tokens,
            fitted=rounded(point.fitted),
        )
        for point in found.curve
    ]
    return Finding(
        verdict=found.verdict,
        reason=reason,
        evidence=evidence,
        ruled_out=list(found.ruled_out),
        open=list(found.open),
        cause_open=found.reason == "unconfirmed",
        audited_by=criterion.audit.outcome if criterion and criterion.audit else None,
        audits=found.audits,
        baseline=rounded(found.baseline),
        line=rounded(found.line),
        window={"tokens": window.tokens, "low": window.low, "high": window.high} if window else None,
        holds_to=found.holds_to,
        judged=found.judged,
        units=found.units,
        curve=curve,
    )


def name_unit(unit: str) -> str:
    """What related calls make up. Even where most calls stand alone, a few may belong together."""
    return "session" if unit == "call" else unit


def name_explanations(codes: Sequence[str], unit: str, joined_by: str = "or") -> str:
    """The codes of `ruled_out` or `open` in words, such as "later turns or the date"."""
    known = {
        SESSION: f"harder {name_unit(unit)}s",
        TURN: "later turns",
        DATE: "the date",
        EARLIER_FAILURES: "earlier failures",
        WHO_RATES: "which calls get rated",
    }
    *others, last = (known.get(code) or f'the tag "{code.removeprefix(TAG_PREFIX)}"' for code in codes)
    return f"{', '.join(others)} {joined_by} {last}" if others else last


def _main_sentence(found: Assessment, criterion: FailureCriterion | None, unit: str) -> str:
    if criterion is None:
        return "Nothing here says whether these calls went well. Outcomes or checks would."
    partial = criterion.basis in ("events", "symptoms")
    trials = "runs" if criterion.run else "calls"
    fail = {"events": f'draw "{criterion.outcome}"', "symptoms": "show symptoms"}.get(criterion.basis, "fail")
    long = f"{trials.capitalize()} from {short_tokens(found.long_from or 0)} tokens up {fail}"
    more = f"{found.times_more[0]:.1f}x as often as shorter ones" if found.times_more else "while no shorter one does"
    if found.together:
        where = _among_alike(found.together, unit)
        return f"Long {trials} {fail} more often, but not {where}. It takes these together to explain the fall."
    match found.reason:
        case "crosses_line":
            return f"{long} {more}."
        case "short_of_line":
            if found.holds_to is None:
                return f"{long} {more}. The data cannot yet tell whether that reaches the line."
            return f"{long} {more}. That stays short of the line up to at least {short_limit(found.holds_to)} tokens."
        case "no_fall":
            what = f"They do not {fail} twice as often" if partial else "No fall to the line"
            return f"{what} at any length up to {short_limit(found.holds_to or 0)} tokens."
        case "within_units":
            return (
                f"Long {trials} {fail} more often, but not within a {name_unit(unit)}: "
                f"the {name_unit(unit)}s that go badly are also the long ones."
            )
        case "within_tag":
            return (
                f'Long {trials} {fail} more often, but hardly or not at all among those with the same "{found.tag}": '
                "its harder values also have the longer prompts."
            )
        case "unconfirmed":
            causes = name_explanations(found.open or [SESSION], unit)
            more = f"About {found.needs_units or 0:,} more {unit}s"
            settles = f"{more}, or an experiment," if found.needs_units else "An experiment"
            return (
                f"Long {trials} {fail} more often, but the data cannot separate length from {causes}. "
                f"{settles} would settle it."
            )
        case "by_turn":
            return f"Long {trials} {fail} more often, but not at the same turn: later turns go worse at any length."
        case "by_date":
            return (
                f"Long {trials} {fail} more often, but not on the same day: "
                "the days that went badly also had the longer prompts."
            )
        case "after_failures":
            return (
                f"Long {trials} {fail} more often, but only because they follow earlier failures: "
                f"a {name_unit(unit)} that has gone wrong goes on failing, and grows long."
            )
        case "who_rates":
            return (
                f"Of the rated {trials}, long ones {fail} more often. But bad ratings are no more common there: "
                "it is the good ones that become rarer."
            )
        case "whole_runs":
            return (
                f"Long runs {fail} more often, but a run that goes badly may take more calls and so grow long. "
                "The size of a run's first prompt shows no such fall."
            )
    return _what_would_settle(found, criterion, unit if found.units < found.judged else trials.removesuffix("s"))


def _what_would_settle(found: Assessment, criterion: FailureCriterion, unit: str) -> str:
    match found.reason:
        case "no_sizes":
            return "No judged call has a known size. Recording prompts or token usage would settle it."
        case "many_unsized":
            return "Many calls have no known size, and it is long ones that lose it. Recording sizes would settle it."
        case "narrow_range":
            wanted = short_tokens(found.needs_tokens or 0)
            return f"Nearly all prompts are about one length. Calls of {wanted} tokens or more would settle it."
        case "few_audits":
            return (
                f'Only {found.audits or 0:,} of these calls were audited, too few to correct "{criterion.outcome}". '
                f"About {found.needs_units:,} more audits, of calls chosen at random, would help."
            )
        case "no_passes":
            return "Every judged call fails, at every length, so there is no baseline to fall from."
        case "waiting":
            return f'Most calls are too recent for "{criterion.outcome}" to have arrived. They count after its wait.'
    if criterion.basis == "symptoms" and found.baseline == 1 == found.curve[-1].fitted:
        return f"No symptoms in {found.judged:,} calls, but they show only some failures. Outcomes would settle it."
    judged = {"ratings": "rated ", "checks": "checked "}.get(criterion.basis, "")
    more = f"About {found.needs_units:,} more" if found.needs_units else "More"
    return f"Too little data. {more} {judged}{unit}s, long ones among them, would settle it."


def _caveat(found: Assessment, unit: UnitKind) -> str | None:
    if found.hidden_by:
        return f"Over all calls the fall is hidden: it shows only {_among_alike([found.hidden_by], unit)}."
    if found.own_share is not None:
        where = _among_alike(found.adjusted_for, unit)
        return f"Only about {found.own_share:.0%} of the fall shows {where}, and the verdict rests on that part."
    if found.adjusted_for and found.verdict == "unknown":
        return f"The curve is level, but {_among_alike(found.adjusted_for, unit)} it may fall."
    if found.adjusted_for:
        return f"The fall is steeper {_among_alike(found.adjusted_for, unit)}, and the verdict rests on that."
    if found.gap:
        low, high = map(short_tokens, found.gap)
        return f"No judged call lies between {low} and {high} tokens, so the window may be anywhere in that gap."
    if found.units_unclear:
        units = f"{name_unit(unit)}s"
        return f"The {units} are too brief or grow too little to rule out that harder ones have the longer prompts."
    if found.verdict == "steady" and WHO_RATES in found.open:
        return "Long calls are rated less often. If it is their failures that go unrated, a fall could be hidden."
    return None


def _among_alike(codes: Sequence[str], unit: str) -> str:
    known = {
        SESSION: f"within a {name_unit(unit)}",
        TURN: "at the same turn",
        DATE: "on the same day",
        EARLIER_FAILURES: "after the same earlier failures",
    }
    return " and ".join(
        known.get(code) or f'among calls with the same "{code.removeprefix(TAG_PREFIX)}"' for code in codes
    )
