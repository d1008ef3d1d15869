"""One run of the probe: takes each series through its lengths, and compares its mitigations."""

from collections.abc import Iterator, Sequence

from rotwatch.core.keys import RUN_PREFIX, stable_id
from rotwatch.core.text import short_tokens
from rotwatch.probe.experiment import ProbeSeries, ProbeTrial
from rotwatch.probe.gains import Gain, Pair, pair_up, paired_gain
from rotwatch.probe.prompts import UNPADDED
from rotwatch.probe.result_store import ProbeResultStore
from rotwatch.probe.results import RunResults, RunSummary, report_of
from rotwatch.probe.run import Run, RunSetup, passed_of
from rotwatch.probe.search import Graded, next_length
from rotwatch.probe.spending import Cost, planned_cost
from rotwatch.probe.trials import MITIGATED, Trial
from rotwatch.render.blocks import Table
from rotwatch.render.numbers import count, percent
from rotwatch.report.storing import store_run

FOCUSED = "focused"


class GainAtLength(Gain):
    length: int  # of the plain prompt


class ArmComparison(Gain):
    site: str
    mitigation: str  # or "focused": a chat's relevant turns alone, against the full chat
    lengths: list[GainAtLength]


class ProbeSummary(RunSummary):
    comparisons: list[ArmComparison]


class ProbeRun(Run):
    def __init__(self, setup: RunSetup, series: Sequence[ProbeSeries], *, adaptive: bool, keep: float) -> None:
        self._series, self._adaptive, self._keep = series, adaptive, keep
        key = RUN_PREFIX + stable_id(setup.target.key, setup.model, setup.name)
        super().__init__(setup, key, [trial for each in series for trial in each.all_trials()])

    def plan_lines(self) -> Iterator[str]:
        for each in self._series:
            lengths = [length for length in each.lengths if length]
            cases = count(len({sample.case.name for sample in each.samples}), "case")
            arms = "".join(f", and with {arm.name}" for arm in each.arms[1:])
            yield (
                f"  {each.site}: {count(len(each.samples), 'prompt')} from {cases} at {'up to ' * self._adaptive}"
                f"{len(lengths)} lengths, {short_tokens(lengths[0])} to {short_tokens(lengths[-1])}{arms}"
            )
        if self._adaptive:
            yield f"Planned: about {self._cost_without_rot()} if there is no rot."
            yield f"Placing a short window takes fewer, and a long one more: at most {planned_cost(self.trials)}."
        else:
            yield f"Planned: about {planned_cost(self.trials)}."

    def stages(self) -> Iterator[Sequence[Trial]]:
        """The shortest pending length goes first, so that a tight budget is shared among the series."""
        pending = {series: trials for series in self._series if (trials := self._next_trials(series))}
        while pending:
            series = min(pending, key=lambda each: pending[each][0].length)
            yield pending[series]
            pending[series] = self._next_trials(series)
            if not pending[series]:
                del pending[series]

    def score(self, last: Trial) -> str:
        assert isinstance(last, ProbeTrial)
        return passed_of(each.passed for each in last.series.grades(self.result_store, last.length).values())

    def results(self) -> RunResults:
        """A finished run's plain verdicts are stored too, for `rotwatch.budget` and the dashboards."""
        report = report_of(self.result_store.calls(), self.setup.settings, self._keep)
        if not self.sender.stopped and self._keep == self.setup.settings.keep:
            plain = report.copy()
            plain["groups"] = [group for group in report["groups"] if MITIGATED not in group["site"]]
            store_run(self.setup.store, plain)
        # Whitespace can shrink for honest reasons.
        worded = (each for each in self._series if each.filler.kind != "whitespace")
        summary = self.summary(trial for each in worded for trial in each.all_trials() if not trial.arm.name)
        comparisons = [found for each in self._series for found in _comparisons(each, self.result_store)]
        tables = [(_conclusion(comparison), _gains_table(comparison)) for comparison in comparisons]
        return RunResults("probe", report, ProbeSummary(**summary, comparisons=comparisons), tables)

    def _next_trials(self, series: ProbeSeries) -> list[Trial]:
        limit = self.sender.limits.get(series.site)
        lengths = [length for length in series.lengths if not limit or length < limit.length]
        # Where every reply was cut off, a longer prompt would only cost more.
        lengths = lengths[: next((n + 1 for n, length in enumerate(lengths) if self._all_cut(series, length)), None)]
        begun = [length for length in lengths if any(map(self.result_store.latest, series.trials(length)))]
        for length in begun if self._adaptive else lengths:
            if trials := self.unsent(series.trials(length)):
                return trials
        results = {length: list(series.grades(self.result_store, length).values()) for length in begun}
        chosen = next_length(lengths, results, self._keep) if self._adaptive else None
        return [] if chosen is None else self.unsent(series.trials(chosen))

    def _all_cut(self, series: ProbeSeries, length: int) -> bool:
        return all(call and call.status == "truncated" for call in map(self.result_store.latest, series.trials(length)))

    def _cost_without_rot(self) -> Cost:
        """What the adaptive search spends on a model that never fails."""
        trials = []
        for each in self._series:
            results: dict[int, list[Graded]] = {}
            while (length := next_length(each.lengths, results, self._keep)) is not None:
                results[length] = [Graded(sample.case.name, True) for sample in each.samples]
                trials += each.trials(length)
        return planned_cost(trials)


def _comparisons(series: ProbeSeries, result_store: ProbeResultStore) -> Iterator[ArmComparison]:
    plain = {length: series.grades(result_store, length) for length in series.lengths}
    focused = plain.pop(UNPADDED, {})
    pairs_by_arm = {FOCUSED: {length: pair_up(full, focused) for length, full in plain.items()}}
    for arm in series.arms[1:]:
        pairs_by_arm[arm.name] = {
            length: pair_up(plain[length], series.grades(result_store, length, arm)) for length in plain
        }
    for name, by_length in pairs_by_arm.items():
        everywhere: list[Pair] = [pair for pairs in by_length.values() for pair in pairs]
        if everywhere:
            lengths = [
                GainAtLength(length=length, **paired_gain(pairs)) for length, pairs in by_length.items() if pairs
            ]
            yield ArmComparison(site=series.site, mitigation=name, **paired_gain(everywhere), lengths=lengths)


def _points(gain: Gain) -> tuple[str, str]:
    low, high = gain["ci"]
    return f"{100 * gain['gain']:+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}"


def _conclusion(comparison: ArmComparison) -> str:
    low, high = comparison["ci"]
    effect = "helps" if low > 0 else "hurts" if high < 0 else "makes no clear difference"
    name = "keeping only the relevant turns" if comparison["mitigation"] == FOCUSED else comparison["mitigation"]
    gain, interval = _points(comparison)
    return f"On {comparison['site']}, {name} {effect}: {gain} points ({interval}) over all lengths that were run."


def _gains_table(comparison: ArmComparison) -> Table:
    arms = ("Full", "Focused") if comparison["mitigation"] == FOCUSED else ("Plain", "Mitigated")
    rows = [
        (
            short_tokens(row["length"]),
            f"{row['pairs']:,}",
            percent(row["plain"]),
            percent(row["mitigated"]),
            *_points(row),
        )
        for row in comparison["lengths"]
    ]
    return Table(("Length", "Pairs", *arms, "Gain", "95% interval"), rows, range(6))
