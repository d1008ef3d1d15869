"""`rotwatch judge`: grades a sample of recorded replies, spread evenly over lengths, and records the outcome."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import TypedDict, TypeVar

from rotwatch.core.clock import now_us
from rotwatch.core.errors import StoreError
from rotwatch.core.keys import JUDGE_OUTCOME, JUDGE_SUFFIX, stable_id
from rotwatch.core.text import short_tokens
from rotwatch.core.types import Exchange, Message, Outcome
from rotwatch.probe.failures import ErrorKind
from rotwatch.probe.replay.judges import FunctionJudge, Judge
from rotwatch.probe.replay.recorded import CallSource, RecordedCalls, RecordedSummary, RunId, case_name
from rotwatch.probe.result_store import grade_of, grade_tags, is_answer
from rotwatch.probe.results import RunResults, report_of
from rotwatch.probe.run import Run, RunSetup, passed_of
from rotwatch.probe.spending import planned_cost
from rotwatch.probe.trials import Trial, TrialPrompt
from rotwatch.providers.turn import Reply
from rotwatch.render.blocks import Table
from rotwatch.render.numbers import bin_edge, count, percent
from rotwatch.report.build import build_report
from rotwatch.report.options import ReportOptions
from rotwatch.store.kept_calls import KeptRow, outcome_targets
from rotwatch.store.listing import CallFilter, list_calls
from rotwatch.store.records import write_records

# After one of these, it is the call that was at fault and not the target, so it does not hold the run open.
_OWN_FAULTS = (ErrorKind.TOO_LONG, ErrorKind.OVER_RATE, ErrorKind.REJECTED, ErrorKind.BROKEN)
# On each answer: how many calls its run had drawn.
_PLANNED = "planned_calls"

Item = TypeVar("Item")


class GradedLengths(TypedDict):
    """One doubling of length, in one series."""

    site: str
    model: str
    low: int
    high: int
    graded: int
    passed: int


class JudgeSummary(RecordedSummary):
    graded: int
    undecided: int  # the function returned None, or the model was unsure or gave no grade in the form asked for
    lengths: list[GradedLengths]


@dataclass(frozen=True, kw_only=True, eq=False)
class JudgeTrial(Trial):
    run: "JudgeRun"
    row: KeptRow

    def prompt(self) -> TrialPrompt:
        recorded = self.run.calls.load(self.row.id)
        return self.run.judge.prompt(recorded, recorded.call, recorded.exchange.reply or Message("assistant", ""))

    def graded(self, answered: Exchange, prompt: TrialPrompt, reply: Reply) -> Exchange:
        if (grade := self.run.judge.grade(prompt, reply)) is not None:
            target, store = self.row.id, self.run.setup.store
            outcome = Outcome(
                id=stable_id(JUDGE_OUTCOME, target),
                time_us=now_us(),
                name=JUDGE_OUTCOME,
                ok=grade,
                target_kind="call_id",
                target=target,
            )
            if write_records(store, [outcome]).rejected:
                raise StoreError(f"the store {store.name} refused a grade")
        return replace(answered, tags=grade_tags(grade) | {_PLANNED: str(len(self.run.trials))})


class JudgeRun(Run):
    tight_cap = "That may not grade every call, but it spreads what it has over all lengths."
    repeats = True

    @classmethod
    def resume_or_start(cls, setup: RunSetup, source: CallSource, judge: Judge, samples: int) -> "JudgeRun":
        """Once a run has finished, the same command grades other calls."""
        last = RunId.latest(setup, source, judge.key)
        run = None if _sent_its_plan(setup, last) else cls(setup, source, judge, samples, last)
        if run is None or run.is_finished():
            run = cls(setup, source, judge, samples, RunId(last.prefix, max(now_us(), last.started_us + 1)))
        if not run.trials:
            judged = [f"Already judged: {count(run.judged_before, 'call')}."] if run.judged_before else []
            raise run.calls.nothing_to("judge", *judged)
        return run

    def __init__(self, setup: RunSetup, source: CallSource, judge: Judge, samples: int, run: RunId) -> None:
        self.judge, self._source, self._started_us = judge, source, run.started_us
        self.calls, self.judged_before = RecordedCalls(source, run, seed=run.started_us), 0
        by_series: dict[tuple[str, str], dict[int, list[KeptRow]]] = defaultdict(lambda: defaultdict(list))
        judged = outcome_targets(setup.store, JUDGE_OUTCOME, run.started_us)
        if source.is_file:
            judged |= outcome_targets(source.store, JUDGE_OUTCOME, now_us())
        for row in self._unjudged(judged):
            by_series[row.site, row.model][_doubling(row)].append(row)
        # Each series in turn, and each of its lengths in turn, so that a run that stops early is still even.
        drawn = _in_turns(
            _in_turns(self.calls.shuffled(lengths[doubling]) for doubling in sorted(lengths, reverse=True))
            for _, lengths in sorted(by_series.items())
        )
        self._drawn = [self._trial(row) for row in islice(filter(self._has_reply, drawn), samples)]
        super().__init__(setup, run.key, self._drawn)
        # Another judge may have graded some of them while this run was stopped.
        judged = set() if run.is_new else outcome_targets(setup.store, JUDGE_OUTCOME, now_us())
        for trial in self._drawn:
            if _is_among(trial.row, judged):
                self.result_store.close(trial)

    def is_finished(self) -> bool:
        latest = map(self.result_store.latest, self.unsent(self.trials))
        return all(call and call.error_type in _OWN_FAULTS and self.result_store.last_answer_us for call in latest)

    def plan_lines(self) -> Iterator[str]:
        sizes = defaultdict(list)
        for trial in self._drawn:
            sizes[trial.row.site, trial.row.model].append(trial.row.tokens or 0)
        for (site, model), tokens in sorted(sizes.items()):
            span = f"{short_tokens(min(tokens))} to {short_tokens(max(tokens))}"
            yield f"  {site} / {model}: {count(len(tokens), 'call')} of {span} tokens"
        yield from self.calls.skip_lines()
        if self._source.is_file:
            yield f"A grade needs its call, so it first imports the files into {self.setup.store.name}."
        if isinstance(self.judge, FunctionJudge):
            yield f"Planned: {planned_cost(self.trials)}, if your function sends each whole prompt to a model."
        else:
            yield f"Planned: about {planned_cost(self.trials)}. They hold each reply and excerpts of its prompt."

    def stages(self) -> Iterator[Sequence[Trial]]:
        yield self.unsent(self.trials)

    def score(self, last: Trial) -> str:
        return passed_of(grade_of(self.result_store.latest(trial)) for trial in self.trials)

    def results(self) -> RunResults:
        """The report is the store's own on this outcome, so it takes in the grades of earlier runs."""
        graded, passed = Counter[tuple[str, str, int]](), Counter[tuple[str, str, int]]()
        answers = [(trial.row, call) for trial in self._drawn if (call := self.result_store.latest(trial))]
        for row, call in answers:
            if (grade := grade_of(call)) is not None:
                graded[row.site, row.model, _doubling(row)] += 1
                passed[row.site, row.model, _doubling(row)] += grade
        lengths = [
            GradedLengths(
                site=key[0], model=key[1], low=2 ** key[2], high=2 ** (key[2] + 1), graded=calls, passed=passed[key]
            )
            for key, calls in sorted(graded.items())
        ]
        undecided = sum(is_answer(call) and call.status == "ok" and grade_of(call) is None for _, call in answers)
        summary = JudgeSummary(
            **self.summary(()),
            skipped=dict(self.calls.skipped),
            graded=graded.total(),
            undecided=undecided,
            lengths=lengths,
        )
        remarks = self.calls.skip_lines()
        if undecided:
            remarks.append(f"The judge left {count(undecided, 'call')} undecided.")
        if not graded:
            return RunResults("judge", report_of([], self.setup.settings, None), summary, (), remarks)
        if not self.setup.settings.outcome(JUDGE_OUTCOME).audited_by:
            remarks.append(
                "A judge that errs more on long prompts makes rot, and a lenient one hides it. To correct for that, "
                "label a random part of these calls yourself, and name that outcome in `audited_by` under "
                f"[outcomes.{JUDGE_OUTCOME}]."
            )
        source = self._source
        since = None if source.is_file else self._started_us - source.lookback
        options = ReportOptions(
            now_us=now_us(), since=since, outcome=JUDGE_OUTCOME, site=source.wanted.site, model=source.wanted.model
        )
        report = build_report(self.setup.store, self.setup.settings, options)
        report["groups"] = [group for group in report["groups"] if group["outcome"] == JUDGE_OUTCOME]
        report["experiments"] = []
        table = (f"Recorded the outcome {JUDGE_OUTCOME} for {count(graded.total(), 'call')}.", _grades_table(lengths))
        return RunResults("judge", report, summary, [table], remarks)

    def _unjudged(self, judged: set[tuple[str, str]]) -> Iterator[KeptRow]:
        # An older release did not note why it kept a call. If it kept one without flags, it was keeping them all.
        kept_all = {(row.site, row.model) for row in self.calls.rows if row.kept_as is None and not row.flags}
        usable = ("whole",) if self.judge.needs_whole_prompt else ("whole", "partial", "media")
        for row in self.calls.rows:
            if _is_among(row, judged):
                self.judged_before += 1
            elif row.kept_as is None and (row.site, row.model) not in kept_all:
                self.calls.skip("flagged")
            elif row.kept_as and row.kept_as not in usable:
                self.calls.skip(row.kept_as)
            elif row.tokens is None:
                self.calls.skip("partial")
            elif row.status != "ok":
                self.calls.skip("no_reply")
            else:
                yield row

    def _has_reply(self, row: KeptRow) -> bool:
        if self.calls.load(row.id).call.response is None:
            self.calls.skip("no_reply")
            return False
        return True

    def _trial(self, row: KeptRow) -> JudgeTrial:
        size = self.judge.size(self.calls.load(row.id).call)
        return JudgeTrial(
            key=stable_id(row.id),
            site=row.site + JUDGE_SUFFIX,
            case=case_name(row),
            length=size,
            size=size,
            place="judging",
            limited_by=(),
            run=self,
            row=row,
        )


def _sent_its_plan(setup: RunSetup, run: RunId) -> bool:
    """Its draw cannot tell: drawn again after a prune or a late import, a finished run would seem to have gaps."""
    calls = [call for call, _ in list_calls(setup.store, CallFilter(source="probe", trace_id=run.key))]
    planned = [int(call.tags[_PLANNED]) for call in calls if _PLANNED in call.tags]
    settled = {call.call_id for call in calls if call.status != "error" or call.error_type in _OWN_FAULTS}
    return bool(planned) and len(settled) >= planned[-1]


def _is_among(row: KeptRow, targets: set[tuple[str, str]]) -> bool:
    names = (("call_id", row.id), ("call_id", row.call_id), ("trace_id", row.trace_id), ("span_id", row.span_id))
    return not targets.isdisjoint(names)


def _doubling(row: KeptRow) -> int:
    return max(row.tokens or 1, 1).bit_length() - 1


def _in_turns(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)


def _grades_table(lengths: Sequence[GradedLengths]) -> Table:
    rows = [
        (
            f"{row['site']} / {row['model']}",
            f"{bin_edge(row['low'])}-{bin_edge(row['high'])}",
            f"{row['graded']:,}",
            percent(row["passed"] / row["graded"]),
        )
        for row in lengths
    ]
    return Table(("Series", "Length", "Graded", "Passed"), rows, (1, 2, 3))
