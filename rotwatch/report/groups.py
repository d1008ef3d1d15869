"""Assembles one series' part of the report: its figures, pass rates by depth and rows of the flags table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rotwatch.analysis.association import ContingencyTable, excess_z, holm_rejections, risk_ratio
from rotwatch.analysis.cells import Array, Cells, Estimate, count_grid
from rotwatch.analysis.verdict import BUCKETS
from rotwatch.core.clock import iso
from rotwatch.core.keys import BINS_PER_DOUBLING
from rotwatch.core.types import COMPOSITION_PARTS, DIFFICULTY_MEASURES
from rotwatch.report import periods
from rotwatch.report.criteria import Candidate
from rotwatch.report.findings import NO_BASIS, describe, ratio, rounded
from rotwatch.report.judging import Judgement
from rotwatch.report.model import (
    Dropped,
    FlagCount,
    FlagRow,
    Group,
    HeatmapCell,
    OutcomeSummary,
    PastWindow,
    PositionPoint,
    SymptomScope,
    TagValue,
    TrafficBin,
    WorstSession,
)
from rotwatch.report.periods import FigureContext, PeriodCounts
from rotwatch.report.spending import SeriesUsage, describe_spending
from rotwatch.report.standing import EarlierEvidence, weigh_earlier_evidence
from rotwatch.signals.symptoms import MEASURED_LANGUAGES
from rotwatch.store.aggregates.gaps import CutPrompts
from rotwatch.store.aggregates.judged import DEPTHS, FIRST_FLAG, HAS_ATTENTION, LOW_ATTENTION, RISK, SCORED, usable
from rotwatch.store.aggregates.scope import SeriesName
from rotwatch.store.aggregates.tally import Counts
from rotwatch.store.aggregates.traffic import CURRENT, Contents, FailureCounts, SeriesSummary
from rotwatch.store.aggregates.trials import BINS, UNSIZED, WAITING
from rotwatch.store.aggregates.units import SessionFigures
from rotwatch.store.rows import STATUSES

_MAX_DROPPED = 10
_AGREEMENT = "A pass here is agreement with the model's own reply to the bare prompt, which may itself be wrong."

Zone = Literal["start", "middle", "end"]
# The first and last fifth of each zone whose pass rate may be lower.
_ZONES: tuple[tuple[Zone, int, int], ...] = (
    *(("start", 0, 0), ("start", 0, 1), ("start", 0, 2)),
    *(("middle", 1, 2), ("middle", 2, 2), ("middle", 2, 3), ("middle", 1, 3)),
    *(("end", 2, 4), ("end", 3, 4), ("end", 4, 4)),
)

# A bin still spans a fifth in length, so with enough calls any flag that grows with length clears a ratio of 1.
_MIN_USEFUL_RATIO = 1.2


@dataclass(frozen=True, slots=True, kw_only=True)
class SeriesData:
    name: SeriesName
    traffic: SeriesSummary
    contents: Contents
    failure_counts: FailureCounts
    languages: Counter[str]
    judged: Sequence[tuple[Candidate, Judgement]]
    main: Judgement | None
    previous: PeriodCounts | None
    worst_sessions: Sequence[SessionFigures]
    splits: list[TagValue]
    earlier: EarlierEvidence
    kept_prompts: int
    spent: SeriesUsage
    cut: CutPrompts
    is_padded_replay: bool


def build_group(data: SeriesData) -> Group:
    """Without its advice, which needs the other groups."""
    traffic, main, lengths = data.traffic, data.main, data.contents.lengths
    states, criterion = traffic.states, main.criterion if main else None
    finding = describe(main.assessment if main else NO_BASIS, criterion, traffic.unit_kind, data.name.source)
    finding, limits = weigh_earlier_evidence(
        finding, criterion.basis if criterion else None, traffic.days, lengths, data.earlier
    )
    unsized = states.count(states["sized"] == 0)
    if finding["reason"]["code"] in ("no_sizes", "many_unsized") and 2 * data.cut.calls > unsized:
        finding["reason"]["text"] = "The server cut the long prompts short. Raising its context size would settle it."
    if data.is_padded_replay and criterion:
        reason = finding["reason"]
        reason["text"] += f" {_AGREEMENT}"
        reason["caveat"] = " ".join(filter(None, (reason["caveat"], _AGREEMENT)))
    window = finding["window"]["tokens"] if finding["window"] else None
    past = None if window is None else lengths.share_past(window)
    if past is not None:
        past[UNSIZED] = 0
    context, per_bin = FigureContext(lengths, window, traffic.checked > 0), periods.sized_by_bin(traffic.days)
    now = counts_in_period(traffic, main, CURRENT)
    # A run of many calls has no one depth.
    depths = usable(main.views["depths"]) if main and main.criterion.one_per_call and "depths" in main.views else None
    # Depths that were taken from replies are left out, and may be all that there is.
    depths = depths if depths and depths.total else None
    return Group(
        site=data.name.site,
        model=data.name.model,
        source=data.name.source,
        calls=traffic.calls,
        unsized_calls=unsized,
        cut_prompt_calls=data.cut.calls,
        prompts_cut_to=data.cut.most_tokens,
        unscored_calls=states.count(states["scored"] == 0),
        content_lost_calls=states.count(states["lost"] == 1),
        statuses={STATUSES[code]: part.total for code, part in states.split("status")},
        unit=traffic.unit_kind,
        basis=criterion.basis if criterion else None,
        outcome=criterion.outcome if criterion else None,
        whole_run=bool(criterion and criterion.run),
        **finding,
        outcomes=[_outcome(*pair) for pair in data.judged if pair[1].criterion.outcome is not None],
        median_tokens=periods.length_at(per_bin, lengths, 0.5),
        p90_tokens=periods.length_at(per_bin, lengths, 0.9),
        traffic=_traffic_bins(per_bin),
        position=by_depth(depths, main.cells) if main and depths else [],
        weakest_position=weakest_zone(depths) if depths else None,
        heatmap=heatmap(depths) if depths else [],
        past_window=_past_window(data, main, per_bin, past) if main and past is not None else None,
        spending=describe_spending(data.spent, past),
        composition={
            "overall": _shares(data.contents, 1),
            "past_window": _shares(data.contents, 0 if past is None else past),
        },
        difficulty={
            "overall": _means(data.contents, 1),
            "past_window": _means(data.contents, 0 if past is None else past),
        },
        dropped=_dropped(data.failure_counts, traffic.checked),
        flag_counts=[
            FlagCount(flag=flag, calls=calls, share=rounded(calls / max(calls, traffic.scored)))
            for flag, calls in most_first(data.failure_counts.flags)
        ],
        symptoms=_symptom_scope(data),
        period=periods.figures(now, context),
        previous=periods.figures(data.previous, context) if data.previous else None,
        change=periods.change(data.previous, now, context) if data.previous else None,
        trend=periods.trend(PeriodCounts(traffic.days, main.views["days"] if main else None), context),
        worst_sessions=[
            WorstSession(
                session=s.session,
                calls=s.calls,
                flagged=s.failures,
                peak_tokens=s.peak_tokens,
                last_time=iso(s.last_time),
            )
            for s in data.worst_sessions
        ],
        splits=data.splits,
        **limits,
        kept_prompts=data.kept_prompts,
        advice=[],
    )


def _symptom_scope(data: SeriesData) -> SymptomScope | None:
    if not data.traffic.scored:
        return None
    total = data.languages.total()
    return SymptomScope(
        version=data.traffic.symptoms_version,
        older_calls=data.traffic.scored_by_older_versions,
        unmeasured_languages={
            language: rounded(calls / total)
            for language, calls in most_first(data.languages)
            if language not in MEASURED_LANGUAGES
        },
    )


def counts_in_period(traffic: SeriesSummary, main: Judgement | None, period: int) -> PeriodCounts:
    trials = main.views["cells"].where(main.views["cells"]["period"] == period) if main else None
    return PeriodCounts(traffic.days.where(traffic.days["period"] == period), trials)


def most_first(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _outcome(candidate: Candidate, judgement: Judgement) -> OutcomeSummary:
    criterion, by_result = judgement.criterion, judgement.views["cells"].by("failed", 3)
    return OutcomeSummary(
        name=criterion.outcome or "",
        kind="event" if criterion.basis == "events" else "rating",
        assumed=candidate.assumed,
        whole_run=criterion.run is not None,
        judged=round(by_result[:WAITING].sum()),
        failed=round(by_result[1]),
        waiting=int(by_result[WAITING]),
        unmarked=candidate.unmarked,
        verdict=judgement.assessment.verdict if judgement.checked else None,
    )


def _traffic_bins(per_bin: Array) -> list[TrafficBin]:
    per_doubling = enumerate(per_bin.reshape(-1, BINS_PER_DOUBLING).sum(axis=1))
    return [TrafficBin(low=2**index, high=2 ** (index + 1), calls=int(calls)) for index, calls in per_doubling if calls]


def _past_window(data: SeriesData, main: Judgement, per_bin: Array, past: Array) -> PastWindow:
    def fail_rates(judgement: Judgement) -> tuple[float | None, float | None, float | None]:
        cells = judgement.cells
        failed, calls, beyond = cells.failed.sum(axis=0), cells.calls.sum(axis=0), past[cells.bins]
        long, short = (ratio(failed @ share, calls @ share) for share in (beyond, 1 - beyond))
        return long, short, ratio(long, short) if long is not None and short else None

    # Only an event that itself rises with length: any other ratio is noise.
    rising = [
        j for _, j in data.judged if j.criterion.basis == "events" and j.assessment.verdict in ("rot", "declining")
    ]
    excesses = [(times, j.criterion.outcome) for j in rising if (times := fail_rates(j)[2]) and times > 1]
    event_times, event = max(excesses, default=(None, None))
    long, short, times = fail_rates(main)
    return PastWindow(
        calls=round(float(per_bin @ past)),
        share=rounded(per_bin @ past / max(1, per_bin.sum())),
        fail_rate=long,
        fail_rate_within=short,
        times_more=times,
        event=event,
        event_times_more=event_times,
    )


def _shares(contents: Contents, weights: Array | int) -> dict[str, float] | None:
    tokens = {part: float((contents.sums[part] * weights).sum()) for part in COMPOSITION_PARTS}
    total = sum(tokens.values())
    return {part: rounded(count / total) for part, count in tokens.items()} if total else None


def _means(contents: Contents, weights: Array | int) -> dict[str, float]:
    means = {
        name: ratio((contents.sums[name] * weights).sum(), (contents.counts[name] * weights).sum())
        for name in DIFFICULTY_MEASURES
    }
    return {name: mean for name, mean in means.items() if mean is not None}


def _dropped(failure_counts: FailureCounts, checked: int) -> list[Dropped]:
    kinds: dict[Literal["element", "rule"], Counter[str]] = {
        "element": failure_counts.elements,
        "rule": failure_counts.rules,
    }
    rows = [
        Dropped(kind=kind, name=name, calls=calls, share=rounded(calls / max(calls, checked)))
        for kind, counts in kinds.items()
        for name, calls in most_first(counts)[:_MAX_DROPPED]
    ]
    return sorted(rows, key=lambda row: -row["calls"])


def by_depth(trials: Counts, cells: Cells) -> list[PositionPoint]:
    points = []
    for depth, part in trials.split("depth"):
        calls, failed = (count_grid((part["bucket"],), part.weight * kept, (BUCKETS,)) for kept in (1, part["failed"]))
        rate = cells.rate(calls, failed)
        points.append(
            PositionPoint(
                low=depth / DEPTHS,
                high=(depth + 1) / DEPTHS,
                calls=part.total,
                pass_rate=rounded(1 - rate.value),
                ci=[rounded(1 - rate.high), rounded(1 - rate.low)],
            )
        )
    return points


def weakest_zone(trials: Counts) -> Zone | None:
    """Only if calls there clearly fail more than others of the same length."""
    if not trials.total:
        return None
    depth = trials["depth"]
    in_zones = ((depth >= first) & (depth <= last) for _, first, last in _ZONES)
    zs = [
        excess_z(ContingencyTable.tally(trials["bucket"], trials["bin"], m, trials["failed"], trials.weight))
        for m in in_zones
    ]
    worst = zs.index(max(zs))
    return _ZONES[worst][0] if holm_rejections(zs)[worst] else None


def heatmap(trials: Counts) -> list[HeatmapCell]:
    index, shape = (trials["bin"] // BINS_PER_DOUBLING, trials["depth"]), (64, DEPTHS)
    calls, failed = (count_grid(index, trials.weight * kept, shape) for kept in (1, trials["failed"]))
    return [
        HeatmapCell(
            low=2**doubling,
            high=2 ** (doubling + 1),
            depth_low=depth / DEPTHS,
            depth_high=(depth + 1) / DEPTHS,
            calls=int(calls[doubling, depth]),
            pass_rate=rounded(1 - failed[doubling, depth] / calls[doubling, depth]),
        )
        for doubling, depth in zip(*(axis.tolist() for axis in calls.nonzero()), strict=True)
    ]


def flag_rows(data: SeriesData, counted: Sequence[str]) -> list[FlagRow]:
    """`counted` are the flags that have a bit, in its order."""
    bits = {name: FIRST_FLAG + index for index, name in enumerate(counted) if name in data.failure_counts.flags}
    bits |= {"context_rot_risk": RISK, "low_attention_proxy": LOW_ATTENTION}
    rows, tested = [], []
    for _, judgement in data.judged:
        if (outcome := judgement.criterion.outcome) is None:
            continue
        trials = _scored_trials(judgement)
        for flag, bit in bits.items():
            known = trials.where(_has(trials, HAS_ATTENTION)) if bit == LOW_ATTENTION else trials
            sized = _table(known.where(known["bin"] != UNSIZED), bit)
            rows.append(row := _row(data.name, flag, outcome, _table(known, bit).pooled(), sized))
            if row["adjusted_ci"]:
                tested.append((row, excess_z(sized)))
    for (row, _), rejected in zip(tested, holm_rejections([z for _, z in tested]), strict=True):
        row["predictive"] &= rejected
    return sorted(rows, key=lambda row: (not row["predictive"], -(row["adjusted_risk_ratio"] or 0), row["flag"]))


def _scored_trials(judgement: Judgement) -> Counts:
    trials = judgement.views["flag_bits"]
    trials = trials.where((trials["failed"] != WAITING) & _has(trials, SCORED))
    # A run of more calls has more chances of a flag, so runs are also compared at an equal number of calls.
    stratum = trials["step_class"] * BINS + trials["bin"] if judgement.criterion.run else trials["bin"]
    return trials.with_columns({"stratum": stratum})


def _row(name: SeriesName, flag: str, outcome: str, whole: ContingencyTable, by_length: ContingencyTable) -> FlagRow:
    flagged, flagged_failed, _, others_failed = (int(counts.sum()) for counts in whole)
    raw, adjusted = risk_ratio(whole), risk_ratio(by_length)
    return FlagRow(
        site=name.site,
        model=name.model,
        source=name.source,
        flag=flag,
        outcome=outcome,
        flagged=flagged,
        precision=ratio(flagged_failed, flagged),
        recall=ratio(flagged_failed, flagged_failed + others_failed),
        risk_ratio=rounded(raw.value) if raw else None,
        ci=_bounds(raw),
        adjusted_risk_ratio=rounded(adjusted.value) if adjusted else None,
        adjusted_ci=_bounds(adjusted),
        predictive=adjusted is not None and adjusted.low > 1 and adjusted.value >= _MIN_USEFUL_RATIO,
    )


def _has(trials: Counts, bit: int) -> Array:
    return (trials["flag_bits"] >> bit & 1).astype(bool)


def _table(trials: Counts, bit: int) -> ContingencyTable:
    return ContingencyTable.tally(
        trials["bucket"], trials["stratum"], _has(trials, bit), trials["failed"], trials.weight
    )


def _bounds(rate: Estimate | None) -> list[float] | None:
    return [rounded(rate.low), rounded(rate.high)] if rate else None
