"""Reads and judges one batch of series."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import NamedTuple, get_args

from rotwatch.analysis.findings import Basis
from rotwatch.core.clock import iso
from rotwatch.core.text import storable_name
from rotwatch.report.audits import corrected_counts, corrected_views
from rotwatch.report.batch import SeriesBatch, group_by_criterion
from rotwatch.report.criteria import MUCH_MORE, Candidate, find_candidates
from rotwatch.report.groups import SeriesData, build_group, counts_in_period, flag_rows, most_first
from rotwatch.report.judging import Judgement, judge, split_series
from rotwatch.report.model import FlagRow, Group
from rotwatch.report.options import DEFAULT_PERIOD, ReportOptions
from rotwatch.report.periods import PeriodCounts
from rotwatch.report.spending import read_spending
from rotwatch.report.standing import EarlierEvidence, calls_past
from rotwatch.report.storing import to_stored
from rotwatch.report.tag_values import describe_values
from rotwatch.report.trimming import Result, concerns
from rotwatch.settings.model import Settings
from rotwatch.store.aggregates.gaps import (
    CutPrompts,
    count_held_out,
    count_kept_prompts,
    find_padded_replays,
    read_cut_prompts,
    without_server_limits,
)
from rotwatch.store.aggregates.judged import MAX_FLAGS, FlagQuery, count_trials
from rotwatch.store.aggregates.outcome_results import cache_results
from rotwatch.store.aggregates.scope import QueryScope, SeriesName, list_series
from rotwatch.store.aggregates.tally import Counts
from rotwatch.store.aggregates.traffic import (
    PREVIOUS,
    FailureCounts,
    Periods,
    SeriesSummary,
    read_contents,
    read_failure_counts,
    read_languages,
    read_low_attention,
    read_traffic,
    sample_calls,
)
from rotwatch.store.aggregates.trials import FailureCriterion
from rotwatch.store.aggregates.units import SessionFigures, read_worst_sessions
from rotwatch.store.database import Store
from rotwatch.store.verdicts import StoredVerdict

# Composition, cost and the like are means, which this many calls of a series settle.
_SAMPLE_CALLS = 5000
MAX_UNSAMPLED = 200_000
_MOST_CALLS = 0.9  # of an old verdict's long calls
_BASES: tuple[Basis, ...] = get_args(Basis)

Judged = list[tuple[Candidate, Judgement]]


class ReportRequest(NamedTuple):
    settings: Settings
    options: ReportOptions
    names: Mapping[int, SeriesName]
    periods: Periods
    keep: float
    stored: Mapping[tuple[str, str, str], StoredVerdict] = MappingProxyType({})
    results: Sequence[Result] = ()  # of experiments


def gather(scope: QueryScope, request: ReportRequest) -> tuple[list[Group], list[FlagRow]]:
    settings, options, names, periods, keep, *_ = request
    traffic = read_traffic(scope, periods)
    if not traffic:
        return [], []
    scope = scope.of_sizes({series: seen.calls for series, seen in traffic.items()})
    scope = scope.scored_by({series: seen.symptoms_version for series, seen in traffic.items()})
    unsized = [series for series, seen in traffic.items() if seen.states.count(seen.states["sized"] == 0)]
    cut = read_cut_prompts(scope.only(unsized))
    replays = find_padded_replays(scope.only(series for series in traffic if names[series].source == "probe"))
    is_large = sum(seen.calls for seen in traffic.values()) > MAX_UNSAMPLED
    sample = sample_calls(scope, traffic, _SAMPLE_CALLS) if is_large else scope
    with scope.in_background() as start:
        contents, flags_read = start(lambda: read_contents(sample)), start(lambda: _read_flags(scope, sample, traffic))
        candidates = find_candidates(scope, traffic, names, settings, options.now_us, options.outcome)
    failure_counts, flag_query = flags_read.result()
    languages = read_languages(sample) if any(seen.scored for seen in traffic.values()) else {}
    batch = SeriesBatch(
        scope=without_server_limits(scope, cut), names=names, traffic=traffic, contents=contents.result(), keep=keep
    )
    judged = _judge_all(batch, candidates, periods, flag_query)
    mains = _choose_mains(batch, judged, periods)
    criteria = {series: main.criterion for series, main in mains.items()}
    with scope.in_background() as start:
        worst = start(lambda: _worst_sessions(batch, criteria, periods.current))
        kept = start(lambda: _kept_prompts(scope, traffic, mains, request))
        held_out = count_held_out(scope.from_time(periods.current)) if request.results else {}
        previous = _previous(batch, mains, periods) if options.since is not None else {}
        spent, by = read_spending(sample, traffic, settings), storable_name(options.by or "")
        splits = describe_values(batch, criteria, by, split_series(batch, criteria, by), spent) if by else {}
    data = [
        SeriesData(
            name=names[series],
            traffic=seen,
            contents=batch.contents[series],
            failure_counts=failure_counts[series],
            languages=languages.get(series, Counter()),
            judged=judged[series],
            main=mains.get(series),
            previous=previous.get(series),
            worst_sessions=worst.result().get(series, ()),
            splits=splits.get(series, []),
            earlier=_earlier_evidence(scope, request, series, held_out.get(series, {})),
            kept_prompts=kept.result().get(series, 0),
            spent=spent[series],
            cut=cut.get(series, CutPrompts()),
            is_padded_replay=series in replays,
        )
        for series, seen in traffic.items()
    ]
    return [build_group(series) for series in data], [
        row for series in data for row in flag_rows(series, flag_query.flags)
    ]


def judge_again(store: Store, settings: Settings, old: StoredVerdict) -> StoredVerdict | None:
    """A verdict of version 0.1, from the calls that it was reached on. That version tried few other explanations."""
    options = ReportOptions(now_us=old.time_us, since=None, until=old.time_us + 1, site=old.site, model=old.model)
    names = {key: name for key, name in list_series(store).items() if name == (old.site, old.model, old.source)}
    request = ReportRequest(settings, options, names, Periods(0, 0), old.keep)
    found = None
    # The look-back may have been longer then.
    for since in (old.time_us - settings.lookback, None):
        groups, _ = gather(QueryScope.over(store, since, options.until).only(names), request)
        found = to_stored(groups[0], iso(old.time_us), old.keep) if groups else None
        if found and calls_past(found.curve, old.limit or 0) > _MOST_CALLS * calls_past(old.curve, old.limit or 0):
            break
    return found


def _earlier_evidence(
    scope: QueryScope, request: ReportRequest, series: int, held_out: Mapping[int, int]
) -> EarlierEvidence:
    name, options = request.names[series], request.options
    stored, own = request.stored, name.source == "traffic"
    return EarlierEvidence(
        stored=stored.get(("traffic", name.site, name.model)) if own else None,
        probed=stored.get(("probe", name.site, name.model)) if own else None,
        results=[result for result in request.results if own and concerns(result, name.site, name.model)],
        judge_again=partial(judge_again, scope.store, request.settings),
        keep=request.keep,
        is_traffic=own,
        has_own_period=options.since != options.now_us - DEFAULT_PERIOD,
        held_out=held_out,
    )


def _kept_prompts(
    scope: QueryScope, ids: Iterable[int], mains: Mapping[int, Judgement], request: ReportRequest
) -> dict[int, int]:
    """Only where the advice may be to replay them."""

    def is_settled(series: int) -> bool:
        main, name = mains.get(series), request.names[series]
        if main is None or main.criterion.basis == "symptoms":
            return False
        stored = request.stored.get((name.source, name.site, name.model))
        return main.assessment.verdict == "steady" and not (stored and stored.limit)

    wanted = [series for series in ids if not is_settled(series)]
    return count_kept_prompts(scope.only(wanted)) if wanted else {}


def _read_flags(
    scope: QueryScope, sample: QueryScope, traffic: Mapping[int, SeriesSummary]
) -> tuple[dict[int, FailureCounts], FlagQuery]:
    failure_counts = {series: FailureCounts() for series in traffic}
    if fewest := {
        series: 1 + seen.flagged // _SAMPLE_CALLS for series, seen in traffic.items() if seen.flagged or seen.checked
    }:
        failure_counts |= read_failure_counts(scope.only(fewest), fewest)
    flags = most_first(sum((found.flags for found in failure_counts.values()), Counter[str]()))
    has_text = any(seen.scored for seen in traffic.values())
    cutoffs = read_low_attention(sample) if has_text else dict.fromkeys(traffic, 0.0)
    return failure_counts, FlagQuery([flag for flag, _ in flags[:MAX_FLAGS]], cutoffs)


def _judge_all(
    batch: SeriesBatch, candidates: Mapping[int, list[Candidate]], periods: Periods, flag_query: FlagQuery
) -> dict[int, Judged]:
    """Each series' judgements, with the preferred basis first."""
    ranked = {series: sorted(found, key=_basis_rank) for series, found in candidates.items()}
    grouped = group_by_criterion([(series, c.criterion) for series, found in ranked.items() for c in found])

    def count(criterion: FailureCriterion) -> dict[int, dict[str, Counts]]:
        wanted = None if criterion.outcome is None else flag_query
        if any(ranked[series][0].criterion == criterion for series in grouped[criterion]):
            return _count_in_full(batch, grouped[criterion], criterion, periods, wanted)
        return count_trials(batch.scope.only(grouped[criterion]), criterion, flag_query=wanted)

    counted = dict(zip(grouped, batch.scope.each(count, grouped), strict=True))

    def judge_each(
        pairs: list[tuple[int, FailureCriterion]], settled: Set[int]
    ) -> dict[tuple[int, FailureCriterion], Judgement]:
        views = {
            criterion: {key: counted[criterion][key] for key in ids}
            for criterion, ids in group_by_criterion(pairs).items()
        }
        found = batch.scope.each(lambda criterion: judge(batch, criterion, views[criterion], unchecked=settled), views)
        return {(key, j.criterion): j for by_series in found for key, j in by_series.items()}

    judged = judge_each([(series, found[0].criterion) for series, found in ranked.items() if found], set())
    rotting = {series for (series, _), judgement in judged.items() if judgement.assessment.verdict == "rot"}
    judged |= judge_each([(series, c.criterion) for series, found in ranked.items() for c in found[1:]], rotting)
    return {series: [(c, judged[series, c.criterion]) for c in found] for series, found in ranked.items()}


def _count_in_full(
    batch: SeriesBatch,
    ids: Sequence[int],
    criterion: FailureCriterion,
    periods: Periods,
    flag_query: FlagQuery | None = None,
) -> dict[int, dict[str, Counts]]:
    """With the views that only a group's basis needs."""
    depths = any(batch.traffic[series].has_depths for series in ids)
    return count_trials(batch.scope.only(ids), criterion, periods=periods, depths=depths, flag_query=flag_query)


def _choose_mains(batch: SeriesBatch, judged: Mapping[int, Judged], periods: Periods) -> dict[int, Judgement]:
    mains = {series: main for series, pairs in judged.items() if (main := _choose_main(pairs))}
    brief = [(series, main.criterion) for series, main in mains.items() if "days" not in main.views]
    for criterion, ids in group_by_criterion(brief).items():
        for series, views in _count_in_full(batch, ids, criterion, periods).items():
            mains[series] = mains[series]._replace(views=corrected_views(mains[series].correction, views))
    return mains


def _basis_rank(candidate: Candidate) -> tuple[int, bool, int, str]:
    criterion = candidate.criterion
    return _BASES.index(criterion.basis), criterion.run is not None, -candidate.results, criterion.outcome or ""


def _choose_main(judged: Judged) -> Judgement | None:
    """The first, unless it settles nothing and a later one, with far more data, does."""
    with_results = [judgement for candidate, judgement in judged if candidate.results]
    if not with_results or with_results[0].assessment.verdict != "unknown":
        return with_results[0] if with_results else None
    enough = MUCH_MORE * with_results[0].cells.total
    return next(
        (j for j in with_results if j.assessment.verdict != "unknown" and j.cells.total >= enough), with_results[0]
    )


def _worst_sessions(
    batch: SeriesBatch, criteria: Mapping[int, FailureCriterion], since: int
) -> dict[int, list[SessionFigures]]:
    scope = batch.scope.from_time(since)
    grouped = group_by_criterion([pair for pair in criteria.items() if batch.traffic[pair[0]].has_sessions])
    found = scope.each(lambda criterion: read_worst_sessions(scope.only(grouped[criterion]), criterion), grouped)
    return {series: sessions for by_series in found for series, sessions in by_series.items()}


def _previous(batch: SeriesBatch, mains: Mapping[int, Judgement], periods: Periods) -> dict[int, PeriodCounts]:
    if periods.previous >= batch.scope.since:
        return {series: counts_in_period(seen, mains.get(series), PREVIOUS) for series, seen in batch.traffic.items()}
    scope = QueryScope.over(batch.scope.store, periods.previous, periods.current).only(batch.traffic)
    scope = scope.scored_by(batch.scope.symptoms_versions)
    traffic = read_traffic(scope, periods)
    trials: dict[int, Counts] = {}
    # The period before is corrected as this one is, so its own audits are not read.
    judged = [(series, replace(main.criterion, audit=None)) for series, main in mains.items() if series in traffic]
    for criterion, ids in group_by_criterion(judged).items():
        cache_results(scope, criterion.outcome or "", criterion.joins, criterion.settings)
        for series, views in count_trials(scope.only(ids), criterion).items():
            trials[series] = corrected_counts(mains[series].correction, views["cells"])
    none = {series: PeriodCounts(seen.days.where(slice(0)), None) for series, seen in batch.traffic.items()}
    return none | {series: PeriodCounts(seen.days, trials.get(series)) for series, seen in traffic.items()}
