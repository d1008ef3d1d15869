"""A run's calls in the store, which are also all that it needs to resume."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rotwatch.core.clock import now_us
from rotwatch.core.errors import StoreError
from rotwatch.core.keys import RUN_PREFIX, stable_id
from rotwatch.core.types import Call, Exchange
from rotwatch.probe.failures import FREE, MAX_ATTEMPTS, ErrorKind
from rotwatch.probe.trials import Trial, TrialPrompt, final_answer
from rotwatch.providers.turn import Reply
from rotwatch.settings import Settings
from rotwatch.signals.measure import measure
from rotwatch.signals.tokens import count_prompt
from rotwatch.store.database import Store
from rotwatch.store.listing import CallFilter, list_calls
from rotwatch.store.records import write_records

# On a call that got no answer: the most that it can have cost.
_BUDGETED = "budgeted_tokens"
# On a call that is filed under another length than its own: its own.
OWN_TOKENS = "prompt_tokens"
_GRADE = "grade"
# What a count of ours is charged at, since the provider's tokenizer may be less frugal.
UNCOUNTED_MARGIN = 1.5


def cost(call: Call) -> int:
    if call.error_type in FREE:
        return 0
    if _BUDGETED in call.tags:
        return int(call.tags[_BUDGETED])
    tokens = prompt_tokens(call) + (call.output_tokens or 0)
    return tokens if call.token_source == "provider" else round(tokens * UNCOUNTED_MARGIN)


def prompt_tokens(call: Call) -> int:
    return int(call.tags.get(OWN_TOKENS, call.input_tokens or 0))


def grade_tags(grade: bool | None) -> dict[str, str]:
    """For a grade that must not make a curve, as the outcome `correct` would."""
    return {} if grade is None else {_GRADE: "pass" if grade else "fail"}


def grade_of(call: Call | None) -> bool | None:
    return call.tags[_GRADE] == "pass" if call and _GRADE in call.tags else None


def is_answer(call: Call) -> bool:
    return _BUDGETED not in call.tags


def latest_run(store: Store, site: str, model: str) -> list[Call]:
    """A series' calls in its newest run. Empty if they were imported rather than made here."""
    series = CallFilter(source="probe", site=site, model=model)
    newest = next(
        (call for call, _ in list_calls(store, series, newest_first=True) if call.series_model == model), None
    )
    if not (newest and (newest.trace_id or "").startswith(RUN_PREFIX)):
        return []
    return [call for call, _ in list_calls(store, replace(series, trace_id=newest.trace_id))]


class ProbeResultStore:
    """A call is written as `incomplete` before it is sent, so a killed run knows what it may have paid for."""

    def __init__(self, store: Store, settings: Settings, trials: Iterable[Trial], *, run_key: str, model: str) -> None:
        self._store, self._settings, self._run_key, self._model = store, settings, run_key, model
        self._attempts: defaultdict[str | None, list[Call]] = defaultdict(list)
        ours = {trial.key for trial in trials}
        for call, _ in list_calls(store, CallFilter(source="probe", trace_id=run_key)):
            if call.call_id in ours:
                self._attempts[call.call_id].append(call)
        self.spent = sum(map(cost, self.calls()))
        self.last_answer_us = max((call.time_us for call in self.calls() if is_answer(call)), default=0)
        self._closed = {key for key, attempts in self._attempts.items() if self._is_final(attempts)}

    def calls(self) -> list[Call]:
        return [call for attempts in self._attempts.values() for call in attempts]

    def attempts(self, trial: Trial) -> Sequence[Call]:
        return self._attempts.get(trial.key, ())

    def latest(self, trial: Trial) -> Call | None:
        attempts = self._attempts.get(trial.key)
        return attempts[-1] if attempts else None

    def is_open(self, trial: Trial) -> bool:
        return trial.key not in self._closed

    def close(self, trial: Trial) -> None:
        self._closed.add(trial.key)

    def begin(self, trial: Trial, prompt: TrialPrompt, ceiling: int) -> Exchange:
        attempts, revision = self._attempts[trial.key], 0
        # A refusal cost nothing, so its row gives way to the next attempt's.
        if attempts and attempts[-1].error_type in FREE:
            revision = attempts.pop().revision + 1
        sent = Exchange(
            id=stable_id(self._run_key, trial.key, str(len(attempts))),
            time_us=max(now_us(), attempts[-1].time_us + 1 if attempts else 0),
            source="probe",
            site=trial.site,
            session=trial.case,
            call_id=trial.key,
            trace_id=self._run_key,
            request_model=self._model,
            status="incomplete",
            input_tokens=prompt.tokens,
            token_source="estimate",
            depth=trial.depth(prompt),
            tags={_BUDGETED: str(ceiling)},
            revision=revision,
        )
        attempts.append(self._write(sent))
        self.spent += ceiling
        return sent

    def answered(self, trial: Trial, prompt: TrialPrompt, sent: Exchange, reply: Reply) -> Call:
        exchange = replace(
            sent,
            status="truncated" if reply.status == "ok" and not final_answer(reply) else reply.status,
            error_type=reply.error_type,
            tags={},
            model=reply.model,
            provider=reply.provider,
            input_tokens=reply.input_tokens or prompt.tokens,
            output_tokens=count_prompt((reply.message,))[0] if reply.output_tokens is None else reply.output_tokens,
            token_source="provider" if reply.input_tokens else "estimate",
            **reply.billing,
        )
        self.close(trial)
        self.last_answer_us = sent.time_us
        return self._settle(trial.graded(exchange, prompt, reply))

    def failed(self, sent: Exchange, kind: ErrorKind) -> None:
        self._settle(replace(sent, status="error", error_type=kind.value))

    def _settle(self, exchange: Exchange) -> Call:
        call = self._write(replace(exchange, duration_us=now_us() - exchange.time_us, revision=exchange.revision + 1))
        attempts = self._attempts[call.call_id]
        self.spent += cost(call) - cost(attempts[-1])
        attempts[-1] = call
        return call

    def _write(self, exchange: Exchange) -> Call:
        call = measure(exchange, self._settings)
        if write_records(self._store, [call]).rejected:
            raise StoreError(f"the store {self._store.name} refused one of the run's calls")
        return call

    def _is_final(self, attempts: list[Call]) -> bool:
        last = attempts[-1]
        if is_answer(last) or last.status == "incomplete":
            return True
        # If others were answered after it, the fault lay with this prompt and not with the endpoint.
        gave_up = last.error_type == ErrorKind.REJECTED or (
            last.error_type == ErrorKind.BROKEN and len(attempts) >= MAX_ATTEMPTS
        )
        return gave_up and last.time_us < self.last_answer_us
