"""`replay --pad-to`: pads short recorded prompts, and holds each reply against the reply to the bare prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import NamedTuple, TypedDict

from rotwatch.core.keys import PADDED_RUN_PREFIX, stable_id
from rotwatch.core.text import short_tokens
from rotwatch.core.types import Call, Exchange
from rotwatch.probe.replay.agreement import Gist, ReplyReader
from rotwatch.probe.replay.padding import Padding
from rotwatch.probe.replay.recorded import CallSource, RecordedCalls, RecordedSummary, RunId, case_name
from rotwatch.probe.replay.replayed import check_reply, note_missing_tools, other_model_remark
from rotwatch.probe.result_store import OWN_TOKENS, grade_of, grade_tags, is_answer, prompt_tokens
from rotwatch.probe.results import RunResults, report_of
from rotwatch.probe.run import Run, RunSetup, passed_of
from rotwatch.probe.spending import planned_cost
from rotwatch.probe.trials import Trial, TrialPrompt, final_answer
from rotwatch.providers.turn import Reply
from rotwatch.render.blocks import Table
from rotwatch.render.numbers import count, listed, percent
from rotwatch.report.storing import store_run
from rotwatch.signals.tokens import count_prompt
from rotwatch.store.kept_calls import KeptRow

REFERENCE, BARE = -1, 0  # in place of a length: the first run of the prompt as it is, and the second

_MIN_GROWTH = 4  # the longest padded prompt over the longest bare one
_MIN_LENGTH = 200
_MAX_LENGTHS = 6
_MIN_ALIKE = 10  # fewer replies could all be the same by chance


class LengthResult(TypedDict):
    site: str
    length: int  # 0 for the second bare run
    tokens: int  # the mean size of its prompts, by the provider's count if it gave one
    compared: int
    agreed: int
    checked: int  # replies that the recorded checks could grade
    passed: int


class PaddedSummary(RecordedSummary):
    lengths: list[LengthResult]
    not_padded: int  # prompts whose bare reply was empty, or whose answer all the other traffic holds


class ShortPrompt(NamedTuple):
    row: KeptRow
    digest: str
    tokens: int


class PaddedSeries(NamedTuple):
    site: str
    prompts: Sequence[ShortPrompt]
    lengths: Sequence[int]
    padding: Padding


@dataclass(frozen=True, kw_only=True, eq=False)
class PaddedTrial(Trial):
    run: "PaddedRun"
    series: PaddedSeries
    short: ShortPrompt
    step: int  # REFERENCE, BARE or a length

    def prompt(self) -> TrialPrompt:
        recorded, bare = self.run.calls.load(self.short.row.id), self.short.tokens
        messages, added = recorded.messages, 0
        if self.step > BARE:
            reference = self.run.reference(self.series, self.short)
            messages, added = self.series.padding.pad(recorded, reference, self.step - bare)
        return TrialPrompt(messages, bare + added, recorded.exchange.tools)

    def graded(self, answered: Exchange, prompt: TrialPrompt, reply: Reply) -> Exchange:
        if not (answer := final_answer(reply)):
            return answered
        recorded = self.run.calls.load(self.short.row.id)
        reader = ReplyReader(recorded.messages)
        if self.step == REFERENCE:
            return replace(answered, tags=reader.gist(answer).to_tags(self.short.digest))
        agrees = reader.agrees(self.run.reference(self.series, self.short), answer)
        tags = grade_tags(check_reply(recorded, answer, self.run.setup.settings))
        if self.step == BARE:
            # Their own lengths were not set by experiment, and the longer ones may be harder. So all are filed as one.
            tags[OWN_TOKENS] = str(answered.input_tokens)
            answered = replace(answered, input_tokens=self.run.mean_tokens(self.series, REFERENCE))
        return replace(answered, correct=agrees, tags=tags)


class PaddedRun(Run):
    def __init__(
        self, setup: RunSetup, source: CallSource, *, pad_to: Sequence[int], samples: int, seed: int, keep: float
    ) -> None:
        """`pad_to` holds the longest length, or else every length."""
        run = RunId.latest(setup, source, prefix=PADDED_RUN_PREFIX)
        self.calls, self._keep, self._samples = RecordedCalls(source, run, seed), keep, samples
        self._left_out: list[str] = []
        sites = self.calls.whole_by_site().items()
        self._series = [series for site, rows in sites if (series := self._plan(setup, site, rows, pad_to))]
        if not self._series:
            raise self.calls.nothing_to("pad", *self._left_out)
        self._trials = {
            (series.site, step): {short.row.id: self._trial(series, short, step) for short in series.prompts}
            for series in self._series
            for step in (REFERENCE, BARE, *series.lengths)
        }
        self._can_pad: dict[str, bool] = {}
        super().__init__(setup, run.key, [trial for trials in self._trials.values() for trial in trials.values()])

    def plan_lines(self) -> Iterator[str]:
        yield "Padding mixes your users' text: each prompt is sent with turns from other sessions of its site."
        for series in self._series:
            sizes = [short.tokens for short in series.prompts]
            yield (
                f"  {series.site}: {count(len(sizes), 'prompt')} of up to {short_tokens(max(sizes))} tokens, twice "
                f"bare and then padded to {listed(list(map(short_tokens, series.lengths)))}"
            )
            if series.padding.tokens < series.lengths[-1]:
                yield f"  Its other sessions hold about {series.padding.tokens:,} tokens, so long prompts repeat them."
        yield from (*self._left_out, *self.calls.skip_lines())
        yield f"Planned: about {planned_cost(self.trials)}."

    def stages(self) -> Iterator[Sequence[Trial]]:
        for site, step in sorted(self._trials, key=lambda stage: stage[1]):
            trials = self._trials[site, step].values()
            yield self.unsent(trial for trial in trials if step == REFERENCE or self._is_comparable(trial))

    def score(self, last: Trial) -> str:
        assert isinstance(last, PaddedTrial)
        answers = self._answers(last.series, last.step)
        if last.step == REFERENCE:
            return f"{len(answers)} answered"
        return passed_of((call.correct for call in answers), "agreed")

    def reference(self, series: PaddedSeries, short: ShortPrompt) -> Gist:
        call = self.result_store.latest(self._trials[series.site, REFERENCE][short.row.id])
        return Gist.from_tags(call.tags if call else {}, short.digest)

    def mean_tokens(self, series: PaddedSeries, step: int) -> int:
        return round(fmean(map(prompt_tokens, self._answers(series, step))))

    def results(self) -> RunResults:
        """A finished run's verdicts are stored too, for `rotwatch.budget` and the dashboards."""
        report = report_of(self.result_store.calls(), self.setup.settings, self._keep)
        if not self.sender.stopped and self._keep == self.setup.settings.keep:
            store_run(self.setup.store, report)
        by_site = {series.site: list(self._length_results(series)) for series in self._series}
        references = [trial for (_, step), at in self._trials.items() if step == REFERENCE for trial in at.values()]
        whole = [trial for trial in references if (call := self.result_store.latest(trial)) and call.status == "ok"]
        summary = PaddedSummary(
            **self.summary(trial for trial in self.trials if trial.size >= _MIN_LENGTH),
            skipped=dict(self.calls.skipped),
            lengths=[row for rows in by_site.values() for row in rows],
            not_padded=sum(not self._is_comparable(trial) for trial in whole),
        )
        remarks = [
            *(
                f"On {series.site}, every bare reply said the same, whatever the prompt. If that is a refusal or an "
                "error, these results say nothing about length."
                for series in self._series
                if self._all_alike(series)
            ),
            *other_model_remark(self.setup, [short.row for series in self._series for short in series.prompts]),
            *self._left_out,
            *self.calls.skip_lines(),
        ]
        if summary["not_padded"]:
            remarks.append(
                f"Not padded: {count(summary['not_padded'], 'prompt')} with an empty bare reply, or one that all the "
                "other traffic holds."
            )
        tables = [
            (f"On {site}, how often a reply said what the first bare reply did:", _lengths_table(rows))
            for site, rows in by_site.items()
            if rows
        ]
        return RunResults("replay", report, summary, tables, remarks)

    def _plan(self, setup: RunSetup, site: str, rows: Sequence[KeptRow], pad_to: Sequence[int]) -> PaddedSeries | None:
        longest_calls = {row.unit: row for row in sorted(rows, key=lambda row: (row.tokens or 0, row.id))}
        if len(longest_calls) < 2:
            self._left_out.append(f"Left out {site}: it has no other session to pad with.")
            return None
        lengths, most = _lengths(pad_to, rows, self._samples)
        fitting = self.calls.sendable(row for row in rows if (row.tokens or 0) <= most)
        counted = (
            ShortPrompt(row, recorded.digest, count_prompt(recorded.messages, recorded.exchange.tools)[0])
            for row, recorded in fitting
        )
        # A stored size may be far from our own count.
        prompts = list(islice((short for short in counted if short.tokens < lengths[0]), self._samples))
        if not prompts:
            self._left_out.append(f"Left out {site}: it has no prompt of {most:,} tokens or fewer. Raise --pad-to.")
            return None
        note_missing_tools(setup, site, self.calls.load(prompts[-1].row.id))
        donors = (self.calls.load(row.id) for row in self.calls.shuffled(longest_calls.values()))
        return PaddedSeries(site, prompts, lengths, Padding(donors, lengths[-1]))

    def _trial(self, series: PaddedSeries, short: ShortPrompt, step: int) -> PaddedTrial:
        places = {REFERENCE: f"{series.site}, bare", BARE: f"{series.site}, bare again"}
        return PaddedTrial(
            key=stable_id(series.site, short.row.id, short.digest, str(step)),
            site=series.site,
            case=case_name(short.row),
            length=max(step, short.tokens),
            size=max(step, short.tokens),
            place=places.get(step) or f"{series.site} at {short_tokens(step)}",
            limited_by=(series.site,),
            run=self,
            series=series,
            short=short,
            step=step,
        )

    def _is_comparable(self, trial: PaddedTrial) -> bool:
        """The same at every length, so that all lengths run the same prompts."""
        reference, call_id = self.reference(trial.series, trial.short), trial.short.row.id
        if any(reference) and call_id not in self._can_pad:
            self._can_pad[call_id] = trial.series.padding.can_pad(self.calls.load(call_id), reference)
        return self._can_pad.get(call_id, False)

    def _all_alike(self, series: PaddedSeries) -> bool:
        references = [gist for short in series.prompts if any(gist := self.reference(series, short))]
        return len(references) >= _MIN_ALIKE and len(set(references)) == 1

    def _answers(self, series: PaddedSeries, step: int) -> list[Call]:
        latest = map(self.result_store.latest, self._trials[series.site, step].values())
        return [call for call in latest if call and is_answer(call)]

    def _length_results(self, series: PaddedSeries) -> Iterator[LengthResult]:
        for step in (BARE, *series.lengths):
            if compared := [call for call in self._answers(series, step) if call.correct is not None]:
                checks = [grade for call in compared if (grade := grade_of(call)) is not None]
                yield LengthResult(
                    site=series.site,
                    length=step,
                    tokens=self.mean_tokens(series, step),
                    compared=len(compared),
                    agreed=sum(bool(call.correct) for call in compared),
                    checked=len(checks),
                    passed=sum(checks),
                )


def _lengths(pad_to: Sequence[int], rows: Sequence[KeptRow], samples: int) -> tuple[list[int], int]:
    """The lengths, and the size of the longest prompt to pad. One length is halved while enough prompts stay short."""
    if len(lengths := sorted(set(pad_to))) > 1:
        return lengths, lengths[0] // 2

    def sessions_within(tokens: int) -> int:
        return len({row.unit for row in rows if (row.tokens or 0) <= tokens})

    enough = min(samples, sessions_within(lengths[0] // _MIN_GROWTH))
    lengths.insert(0, lengths[0] // 2)
    while len(lengths) < _MAX_LENGTHS and lengths[0] // 2 >= _MIN_LENGTH:
        if not enough or sessions_within(lengths[0] // 4) < enough:
            break
        lengths.insert(0, lengths[0] // 2)
    return lengths, lengths[0] // 2


def _lengths_table(rows: Sequence[LengthResult]) -> Table:
    cells = [
        (
            short_tokens(row["length"]) if row["length"] else "bare",
            f"{row['tokens']:,}",
            f"{row['compared']:,}",
            percent(row["agreed"] / row["compared"]),
            percent(row["passed"] / row["checked"] if row["checked"] else None),
        )
        for row in rows
    ]
    width = 5 if any(row["checked"] for row in rows) else 4
    header = ("Padded to", "Tokens", "Prompts", "Agreed", "Passed checks")
    return Table(header[:width], [row[:width] for row in cells], range(width))
