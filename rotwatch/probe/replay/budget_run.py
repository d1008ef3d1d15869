"""`replay --budgets`: runs long recorded prompts again, whole and through `fit`, and compares the pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rotwatch.analysis.experiments import MIN_UNITS, Effect, ExperimentVerdict, decide
from rotwatch.core.clock import now_us
from rotwatch.core.keys import JUDGE_OUTCOME, JUDGE_SUFFIX, REPLAY_SUFFIX, stable_id
from rotwatch.core.text import short_tokens
from rotwatch.core.types import Call, Exchange, Message
from rotwatch.guard.fitting import fit
from rotwatch.probe.gains import Pair, paired_gain
from rotwatch.probe.replay.judges import Judge
from rotwatch.probe.replay.recorded import CallSource, RecordedCall, RecordedCalls, RecordedSummary, RunId, case_name
from rotwatch.probe.replay.replayed import check_reply, note_missing_tools, other_model_remark
from rotwatch.probe.result_store import grade_of, grade_tags, is_answer, prompt_tokens
from rotwatch.probe.results import RunResults, report_of
from rotwatch.probe.run import Run, RunSetup, passed_of
from rotwatch.probe.spending import planned_cost
from rotwatch.probe.trials import Trial, TrialPrompt, final_answer
from rotwatch.probe.wire import as_dicts, openai_tools
from rotwatch.providers import read_messages
from rotwatch.providers.turn import Reply
from rotwatch.render.numbers import count, listed
from rotwatch.report.experiment_model import Experiment, ExperimentReason
from rotwatch.report.experiment_reasons import explain, with_caveats
from rotwatch.report.storing import store_trimming
from rotwatch.signals.kept_text import written_out
from rotwatch.signals.tokens import count_prompt
from rotwatch.store.experiments import save_experiments
from rotwatch.store.kept_calls import KeptRow

WHOLE = 0  # in place of a budget
DEFAULT_MARGIN = 0.03

_SURE_BEYOND = 2  # standard errors
_MAX_NEEDED = 100_000


class LongPrompt(NamedTuple):
    row: KeptRow
    digest: str
    sizes: dict[int, int]  # by budget
    grading_size: int  # of the judge's prompt, if there is a judge


@dataclass(frozen=True, kw_only=True, eq=False)
class GradingTrial(Trial):
    """Has the judge grade a reply that was just given."""

    judge: Judge

    def prompt(self) -> TrialPrompt:
        raise AssertionError("its prompt comes with the reply that it follows")

    def graded(self, answered: Exchange, prompt: TrialPrompt, reply: Reply) -> Exchange:
        return replace(answered, tags=grade_tags(self.judge.grade(prompt, reply)))


@dataclass(frozen=True, kw_only=True, eq=False)
class BudgetTrial(Trial):
    run: "BudgetRun"
    long: LongPrompt
    budget: int
    grading: GradingTrial | None

    def prompt(self) -> TrialPrompt:
        return self.run.trimmed(self._recorded, self.budget)

    def graded(self, answered: Exchange, prompt: TrialPrompt, reply: Reply) -> Exchange:
        if self.grading or not (answer := final_answer(reply)):
            return answered
        return replace(answered, tags=grade_tags(check_reply(self._recorded, answer, self.run.setup.settings)))

    def follow_up(self, reply: Reply) -> tuple[Trial, TrialPrompt] | None:
        """The judge goes by the whole prompt, and cannot tell which arm a reply is from."""
        if not self.grading or not (answer := final_answer(reply)):
            return None
        call = _with_reply(self._recorded.call, answer)
        return self.grading, self.grading.judge.prompt(self._recorded, call, answer)

    @property
    def _recorded(self) -> RecordedCall:
        return self.run.calls.load(self.long.row.id)


class BudgetRun(Run):
    tight_cap = "That may not run every prompt."

    def __init__(
        self,
        setup: RunSetup,
        source: CallSource,
        *,
        budgets: Sequence[int],
        samples: int,
        seed: int,
        keep_last: int,
        judge: Judge | None,
    ) -> None:
        run = RunId.latest(setup, source, "budgets")
        self.calls, self._budgets = RecordedCalls(source, run, seed), sorted(set(budgets))
        self._keep_last, self._judge = keep_last, judge
        self._left_out: list[str] = []
        self._lost_rules: set[str] = set()
        drawn = {site: self._draw(setup, site, rows, samples) for site, rows in self.calls.whole_by_site().items()}
        # For each prompt, its trials by budget.
        self._by_site = {
            site: [{budget: self._trial(long, budget) for budget in (WHOLE, *self._budgets)} for long in prompts]
            for site, prompts in drawn.items()
            if prompts
        }
        if not self._by_site:
            raise self.calls.nothing_to("trim", *self._left_out)
        trials = [trial for site in self._by_site for trial in self._trials_of(site)]
        super().__init__(setup, run.key, [*trials, *(trial.grading for trial in trials if trial.grading)])

    def plan_lines(self) -> Iterator[str]:
        for site, prompts in self._by_site.items():
            sizes = [arms[WHOLE].size for arms in prompts]
            yield (
                f"  {site}: {count(len(sizes), 'prompt')} of {short_tokens(min(sizes))} to {short_tokens(max(sizes))} "
                f"tokens, whole and trimmed to {listed(list(map(short_tokens, self._budgets)))}"
            )
        yield from self._remarks()
        graded_by = f", with those of the judge, {self._judge.target.name}" if self._judge else ""
        yield f"Planned: about {planned_cost(self.trials)}{graded_by}."

    def stages(self) -> Iterator[Sequence[Trial]]:
        """A prompt's arms follow each other, so that a stop or a change in the model hits all alike."""
        return (self.unsent(self._trials_of(site)) for site in self._by_site)

    def score(self, last: Trial) -> str:
        return passed_of(map(self._grade, self._trials_of(last.place)))

    def trimmed(self, recorded: RecordedCall, budget: int) -> TrialPrompt:
        messages, tools = recorded.messages, recorded.exchange.tools
        if budget != WHOLE:
            fitted = fit(as_dicts(messages), budget=budget, tools=openai_tools(tools), keep_last=self._keep_last)
            # OpenAI's form has no mark for a tool's error.
            failed = {message.tool_call_id for message in messages if message.is_error}
            read = read_messages(fitted.messages)
            messages = tuple(
                each._replace(is_error=each.role == "tool" and each.tool_call_id in failed) for each in read
            )
        return TrialPrompt(messages, count_prompt(messages, tools)[0], tools)

    def results(self) -> RunResults:
        """A finished run's results are stored too, for the report and for `rotwatch.budget`."""
        store, settings = self.setup.store, self.setup.settings
        report = report_of([], settings, None)
        report["experiments"] = [self._experiment(site, budget) for site in self._by_site for budget in self._budgets]
        if not self.sender.stopped:
            save_experiments(store, report["experiments"], now_us())
            store_trimming(store, report["experiments"], now_us(), settings.keep)
        whole = [arms[WHOLE] for prompts in self._by_site.values() for arms in prompts]
        summary = RecordedSummary(**self.summary(whole), skipped=dict(self.calls.skipped))
        remarks = [*other_model_remark(self.setup, [trial.long.row for trial in whole]), *self._remarks()]
        if unseen := sum(self._missed_judge(trial) for site in self._by_site for trial in self._trials_of(site)):
            replies = count(unseen, "reply", "replies")
            remarks.append(f"Not judged: {replies} that the judge had not seen when a run stopped. No reply is kept.")
        gradings = (self.result_store.latest(trial) for trial in self.trials if isinstance(trial, GradingTrial))
        if undecided := sum(call.status == "ok" and grade_of(call) is None for call in gradings if call):
            remarks.append(f"The judge left {count(undecided, 'reply', 'replies')} undecided.")
        return RunResults("replay", report, summary, (), remarks)

    def _draw(self, setup: RunSetup, site: str, rows: Sequence[KeptRow], samples: int) -> list[LongPrompt]:
        """Whatever their outcome: of failures alone, many would pass the second time by chance."""
        largest, prompts = self._budgets[-1], list[LongPrompt]()
        if not (long := [row for row in rows if (row.tokens or 0) > largest]):
            self._left_out.append(f"Left out {site}: it has no prompt over {largest:,} tokens.")
        for row, recorded in self.calls.sendable(long):
            if not (self._judge or recorded.exchange.expected or recorded.exchange.rules):
                self.calls.skip("no_checks")
                continue
            sizes = {budget: self.trimmed(recorded, budget).tokens for budget in (WHOLE, *self._budgets)}
            if sizes[largest] >= sizes[WHOLE]:
                self.calls.skip("untrimmable")
                continue
            if not prompts:
                note_missing_tools(setup, site, recorded)
            self._lost_rules.update(() if self._judge else recorded.lost_rules)
            grading_size = self._judge.size(recorded.call) if self._judge else 0
            prompts.append(LongPrompt(row, recorded.digest, sizes, grading_size))
            if len(prompts) == samples:
                break
        return prompts

    def _trial(self, long: LongPrompt, budget: int) -> BudgetTrial:
        judge, site, case = self._judge, long.row.site + REPLAY_SUFFIX, case_name(long.row)
        arm = f"{budget} {self._keep_last}" if budget else ""
        key, whole = stable_id(long.row.id, long.digest, arm, judge.key if judge else ""), long.sizes[WHOLE]
        # At the length of the whole prompt: if that is refused, its trimmed arms have nothing to be compared with.
        return BudgetTrial(
            key=key,
            site=site,
            case=case,
            length=whole,
            size=long.sizes[budget],
            place=long.row.site,
            limited_by=(site,),
            run=self,
            long=long,
            budget=budget,
            grading=_grading_trial(judge, long, key) if judge else None,
        )

    def _trials_of(self, site: str) -> list[BudgetTrial]:
        return [trial for arms in self._by_site[site] for trial in arms.values()]

    def _grade(self, trial: BudgetTrial) -> bool | None:
        return grade_of(self.result_store.latest(trial.grading or trial))

    def _answer(self, trial: BudgetTrial) -> Call | None:
        call = self.result_store.latest(trial)
        return call if call and is_answer(call) else None

    def _missed_judge(self, trial: BudgetTrial) -> bool:
        answer = self._answer(trial)
        return bool(trial.grading and answer and answer.status == "ok" and not self.result_store.latest(trial.grading))

    def _remarks(self) -> Iterator[str]:
        yield from (*self._left_out, *self.calls.skip_lines())
        if self._lost_rules:
            names = listed(sorted(self._lost_rules))
            yield f"Your own rules cannot be kept, so these are not applied: {names}. A --judge can call them."

    def _experiment(self, site: str, budget: int) -> Experiment:
        name, pairs = f"replay:{site}", list[Pair]()
        whole_tokens = tokens = only_whole = only_trimmed = over_budget = 0
        for arms in self._by_site[site]:
            if not ((control := self._answer(arms[WHOLE])) and (trimmed := self._answer(arms[budget]))):
                continue
            whole_tokens, tokens = whole_tokens + prompt_tokens(control), tokens + prompt_tokens(trimmed)
            over_budget += arms[budget].size > budget
            before, after = self._grade(arms[WHOLE]), self._grade(arms[budget])
            if before is not None and after is not None:
                pairs.append(Pair(arms[WHOLE].case, before, after))
            only_whole += before is not None and after is None
            only_trimmed += before is None and after is not None
        margin = self.setup.settings.experiment(name).margin
        margin = DEFAULT_MARGIN if margin is None else margin
        gain = paired_gain(pairs, len(self._budgets)) if pairs else None
        effect = Effect(gain["gain"], *gain["ci"]) if gain else Effect(0)
        verdict, reason, needs = _conclude(pairs, effect, margin, only_whole, only_trimmed)
        caveats = []
        if over_budget:
            text = f"In {count(over_budget, 'prompt')}, what fit must keep was itself over the budget."
            caveats.append(ExperimentReason(code="over_budget", text=text))
        return Experiment(
            name=name,
            arm=str(budget),
            control="whole",
            site=site,
            models=[self.setup.model],
            budget=budget,
            basis="ratings" if self._judge else "checks",
            outcome=JUDGE_OUTCOME if self._judge else None,
            paired=True,
            units=len(pairs),
            control_units=len(pairs),
            open_units=0,
            mixed_units=0,
            needs_units=needs,
            pass_rate=gain["mitigated"] if gain else None,
            control_pass_rate=gain["plain"] if gain else None,
            effect=gain["gain"] if gain else None,
            ci=[effect.low, effect.high],
            margin=margin,
            verdict=verdict,
            reason=with_caveats(reason, caveats),
            caveats=caveats,
            calls_ratio=None,
            tokens_ratio=tokens / whole_tokens if whole_tokens else None,
            # A replay does not meet the provider's cache as a live conversation does, so its costs would mislead.
            cost_ratio=None,
            cost_ratio_ci=None,
            saved_tokens=None,
            saved_cost=None,
            history=[],
        )


def _grading_trial(judge: Judge, long: LongPrompt, key: str) -> GradingTrial:
    return GradingTrial(
        key=stable_id(key, "grading"),
        site=long.row.site + JUDGE_SUFFIX,
        case=case_name(long.row),
        length=long.grading_size,
        size=long.grading_size,
        place=long.row.site,
        limited_by=(),
        target=judge.target,
        judge=judge,
    )


def _conclude(
    pairs: Sequence[Pair], effect: Effect, margin: float, only_whole: int, only_trimmed: int
) -> tuple[ExperimentVerdict, ExperimentReason, int | None]:
    """The verdict, its reason, and about how many more prompts would settle it."""
    if (only_whole - only_trimmed) ** 2 > _SURE_BEYOND**2 * (only_whole + only_trimmed):
        text = (
            f"Only the whole prompt's reply could be graded {only_whole:,} times, and only the trimmed one's "
            f"{only_trimmed:,} times, so the pairs are no fair sample. A reply that is cut off cannot be graded, nor "
            "can checks grade a tool call: raise --reply-tokens, or name a --judge."
        )
        return "broken", ExperimentReason(code="unequal_judging", text=text), None
    if (sessions := len({pair.case for pair in pairs})) < MIN_UNITS:
        text = f"A verdict needs graded prompts from {MIN_UNITS} sessions, and there are {sessions:,}."
        return "running", ExperimentReason(code="too_few", text=text), MIN_UNITS - sessions
    if not any(pair.before or pair.after for pair in pairs):
        text = "Every reply failed, whole or trimmed. Check the target and how replies are graded."
        return "broken", ExperimentReason(code="no_passes", text=text), None
    verdict, needs = decide(effect.low, effect.high, margin), None
    if verdict == "running" and (distance := max(effect.value + margin, -effect.value)) > 0:
        more = len(pairs) * (((effect.high - effect.low) / 2 / distance) ** 2 - 1)
        needs = max(int(float(f"{more:.2g}")), 10) if more < _MAX_NEEDED else None
    return verdict, explain(verdict, effect, margin, needs, "prompts"), needs


def _with_reply(call: Call, reply: Message) -> Call:
    """Without anything that was measured on the old reply."""
    kept = ("id", "time_us", "site", "call_id", "session", "tags", "model", "request_model", "unit", "unit_kind")
    values = {name: getattr(call, name) for name in (*kept, "input_tokens", "token_source", "prompt")}
    return Call(**values, response=reply.text or written_out(reply))
