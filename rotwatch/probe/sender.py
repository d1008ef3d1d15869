"""Sends trials: within the budget, at the pace that the provider allows, and recording each before it leaves."""

import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import NamedTuple, Protocol

from rotwatch.core.errors import PeerError, RotwatchError
from rotwatch.core.types import Exchange
from rotwatch.probe.failures import MAX_ATTEMPTS, SIZE_REFUSALS, CallError, ErrorKind
from rotwatch.probe.result_store import ProbeResultStore
from rotwatch.probe.spending import TokenCeiling
from rotwatch.probe.trials import Target, Trial, TrialPrompt
from rotwatch.providers.turn import Reply

_MAX_BUSY_ATTEMPTS = 10
_MAX_GIVEN_UP_IN_A_ROW = 3
_FIRST_PAUSE, _MAX_PAUSE, _MAX_RETRY_AFTER = 0.5, 60, 900  # seconds
_POLL_SECONDS = 0.1


class SendListener(Protocol):
    def note(self, remark: str) -> None: ...

    def advance(self, trial: Trial, left: int, spent: int) -> None:
        """`left` of the trials at this length are still to be settled."""


class Limit(NamedTuple):
    """The shortest prompt that was refused for its size."""

    length: int
    kind: ErrorKind
    message: str


class _Attempt(NamedTuple):
    trial: Trial
    prompt: TrialPrompt
    sent: Exchange


class Sender:
    """Only the calls themselves run on other threads."""

    def __init__(
        self,
        target: Target,
        result_store: ProbeResultStore,
        ceiling: TokenCeiling,
        listener: SendListener,
        *,
        max_tokens: int,
        concurrency: int,
    ) -> None:
        self._target, self._result_store, self._ceiling, self._listener = target, result_store, ceiling, listener
        self._max_tokens, self._concurrency = max_tokens, concurrency
        self.limits: dict[str, Limit] = {}  # by site
        self.interrupted = self.out_of_budget = False
        self.error: RotwatchError | None = None
        self.last_errors: dict[Target, CallError] = {}
        self._waiting: deque[tuple[Trial, TrialPrompt | None]] = deque()
        self._completed: SimpleQueue[tuple[_Attempt, Reply | BaseException]] = SimpleQueue()
        self._failures: Counter[tuple[str, ErrorKind]] = Counter()
        # By target, so that a model's answers do not hide a judge that always fails.
        self._given_up_in_a_row: Counter[Target | None] = Counter()
        self._in_flight = 0
        self._healthy = False  # until then, calls go one at a time
        self._paused_until = 0.0

    @property
    def stopped(self) -> bool:
        return self.interrupted or self.out_of_budget or self.error is not None

    def is_too_long(self, trial: Trial) -> bool:
        limits = (self.limits.get(site) for site in trial.limited_by)
        return any(limit and trial.length >= limit.length for limit in limits)

    def send(self, trials: Sequence[Trial]) -> None:
        """Even when it has to stop, it waits for the calls that are being paid for."""
        self._waiting = deque((trial, None) for trial in trials)
        while self._in_flight or (self._waiting and not self.stopped):
            while self._may_start() and self._start_next():
                pass
            if not (self._in_flight or self._waiting) or (self.stopped and not self._in_flight):
                return
            try:
                attempt, result = self._completed.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            self._in_flight -= 1
            self._on_result(attempt, result)
            self._listener.advance(attempt.trial, len(self._waiting) + self._in_flight, self._result_store.spent)

    def _may_start(self) -> bool:
        room = self._in_flight < (self._concurrency if self._healthy else 1) and self._completed.empty()
        return bool(self._waiting) and room and not self.stopped and time.monotonic() >= self._paused_until

    def _start_next(self) -> bool:
        trial, prompt = self._waiting.popleft()
        if self.is_too_long(trial):
            return True
        try:
            prompt = prompt or trial.prompt()
        except RotwatchError as error:
            self.error = error
            return False
        ceiling = self._ceiling.of(prompt)
        if self._result_store.spent + ceiling > self._max_tokens:
            # Calls in flight are counted at their ceilings, so room may open when they finish.
            self._waiting.appendleft((trial, prompt))
            self.out_of_budget = not self._in_flight
            return False
        attempt = _Attempt(trial, prompt, self._result_store.begin(trial, prompt, ceiling))
        self._in_flight += 1
        if self._concurrency == 1:
            # The user's function may hold things that work only on the main thread.
            self._call_target(attempt)
        else:
            threading.Thread(target=self._call_target, args=(attempt,), daemon=True).start()
        return True

    def _call_target(self, attempt: _Attempt) -> None:
        try:
            self._completed.put((attempt, (attempt.trial.target or self._target).ask(attempt.prompt)))
        except BaseException as error:
            self._completed.put((attempt, error))

    def _on_result(self, attempt: _Attempt, result: Reply | BaseException) -> None:
        if isinstance(result, Reply):
            self._ceiling.learn(attempt.prompt.tokens, self._result_store.answered(*attempt, result))
            self._healthy, self._given_up_in_a_row[attempt.trial.target] = True, 0
            if follow_up := attempt.trial.follow_up(result):
                self._waiting.appendleft(follow_up)
            return
        if not isinstance(result, CallError):
            raise result
        self._result_store.failed(attempt.sent, result.kind)
        self.last_errors[attempt.trial.target or self._target] = result
        if result.kind in SIZE_REFUSALS:
            limit = Limit(attempt.trial.length, result.kind, str(result))
            self.limits[attempt.trial.site] = min(limit, self.limits.get(attempt.trial.site, limit))
            return
        self._healthy = False
        self._failures[attempt.trial.key, result.kind] += 1
        failures = self._failures[attempt.trial.key, result.kind]
        most = {ErrorKind.BUSY: _MAX_BUSY_ATTEMPTS, ErrorKind.DENIED: 1, ErrorKind.REJECTED: 1}.get(
            result.kind, MAX_ATTEMPTS
        )
        if failures < most:
            self._retry(attempt, result, failures)
        else:
            self._give_up(attempt.trial, result)

    def _retry(self, attempt: _Attempt, error: CallError, failures: int) -> None:
        pause = error.retry_after
        if pause is None:
            pause = min(_FIRST_PAUSE * 2 ** (failures - 1), _MAX_PAUSE)
        elif pause > _MAX_RETRY_AFTER:
            self._fail(attempt.trial, f"asks for a wait of {pause / 60:,.0f} minutes ({error})")
            return
        if time.monotonic() >= self._paused_until:
            self._listener.note(f"{error}; trying again in {pause:.1f} s")
        self._paused_until = max(self._paused_until, time.monotonic() + pause)
        self._waiting.appendleft((attempt.trial, attempt.prompt))

    def _give_up(self, trial: Trial, error: CallError) -> None:
        self._given_up_in_a_row[trial.target] += 1
        may_be_this_prompt = error.kind is ErrorKind.REJECTED or (
            error.kind is ErrorKind.BROKEN and self._result_store.last_answer_us
        )
        if may_be_this_prompt and self._given_up_in_a_row[trial.target] < _MAX_GIVEN_UP_IN_A_ROW:
            self._listener.note(f"left out {trial.case} at {trial.length:,} tokens: {error}")
            self._result_store.close(trial)
        else:
            self._fail(trial, f"failed: {error}")

    def _fail(self, trial: Trial, what: str) -> None:
        name = (trial.target or self._target).name
        self.error = self.error or PeerError(f"{name} {what}\nThe same command resumes from here.")
