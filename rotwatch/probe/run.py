"""What every run shares: its cap, its stored calls, and sending its trials stage by stage."""

import os
import signal
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rotwatch.core.errors import PeerError
from rotwatch.core.server_limits import CUT_BELOW
from rotwatch.probe.failures import SIZE_REFUSALS, ErrorKind
from rotwatch.probe.result_store import ProbeResultStore, cost, is_answer, prompt_tokens
from rotwatch.probe.results import HardLimit, RunResults, RunSummary, Unjudged
from rotwatch.probe.sender import Sender, SendListener
from rotwatch.probe.spending import TokenCeiling, default_limit
from rotwatch.probe.trials import Target, Trial
from rotwatch.render.numbers import count
from rotwatch.settings import Settings
from rotwatch.store.database import Store


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSetup:
    """What the options that `probe`, `replay` and `judge` share come to."""

    target: Target
    model: str
    name: str  # answers are reused only within one name
    max_tokens: int | None
    reply_tokens: int
    concurrency: int
    store: Store
    settings: Settings
    listener: SendListener


class Run(ABC):
    """It keeps no state: the next stage follows from the stored calls, so a resumed run takes the same path."""

    tight_cap = "That may not reach the longest prompts: the shortest go first."
    repeats = False  # whether the same command is expected to do new work each time

    def __init__(self, setup: RunSetup, key: str, trials: Sequence[Trial]) -> None:
        """`trials` are all that the run may send."""
        self.setup, self.trials = setup, trials
        self.max_tokens = setup.max_tokens or default_limit(trials, setup.reply_tokens)
        self.result_store = ProbeResultStore(setup.store, setup.settings, trials, run_key=key, model=setup.model)
        ceiling = TokenCeiling(setup.reply_tokens)
        for trial in trials:
            if call := self.result_store.latest(trial):
                ceiling.learn(trial.size, call)
        self.sender = Sender(
            setup.target,
            self.result_store,
            ceiling,
            setup.listener,
            max_tokens=self.max_tokens,
            concurrency=setup.concurrency,
        )

    @abstractmethod
    def plan_lines(self) -> Iterator[str]:
        """What the user is asked to agree to."""

    @abstractmethod
    def stages(self) -> Iterator[Sequence[Trial]]:
        """The trials still to send. A stage is worked out once the one before it has been sent."""

    @abstractmethod
    def score(self, last: Trial) -> str:
        """How the stage that ends with this trial went, in a few words."""

    @abstractmethod
    def results(self) -> RunResults: ...

    def has_work(self) -> bool:
        return any(self.stages())

    def send(self) -> Iterator[str]:
        """Sends every stage, and gives a line for each."""
        for trials in filter(None, self.stages()):
            self.sender.send(trials)
            yield f"{trials[-1].place}: {self.score(trials[-1])}, {self.result_store.spent:,} tokens used"
            if self.sender.stopped:
                return

    def failure(self) -> PeerError | None:
        """The sender gives a target several chances, and the trials or the cap may run out before those do."""
        for target in dict.fromkeys(trial.target for trial in self.trials):
            own = (trial for trial in self.trials if trial.target is target)
            calls = [call for trial in own for call in self.result_store.attempts(trial)]
            last_answer = max((call.time_us for call in calls if is_answer(call)), default=0)
            failed = [call for call in calls if call.status == "error" and call.time_us > last_answer]
            charged = [tokens for call in failed if (tokens := cost(call))]
            # A cap of the user's own may well be reached just after one mishap. The default has room for every trial.
            excused = 1 if last_answer and self.setup.max_tokens else 0
            ate_the_cap = self.sender.out_of_budget and len(charged) > excused
            if ate_the_cap or (failed and not last_answer and not self.sender.out_of_budget):
                return self._failure_of(target or self.setup.target, charged if ate_the_cap else ())
        return None

    def _failure_of(self, target: Target, charged: Sequence[int]) -> PeerError:
        error = self.sender.last_errors.get(target)
        why = f": {error}" if error else " when this command last ran. To try it afresh, name another run: --run NAME."
        if not charged:
            return PeerError(f"no call was answered by {target.name}{why}")
        return PeerError(
            f"{target.name} failed{why}\nThat leaves no room under --max-tokens {self.max_tokens:,}, with "
            f"{sum(charged):,} tokens charged for {count(len(charged), 'failed call')}. The same command with more "
            "goes on."
        )

    def unsent(self, trials: Iterable[Trial]) -> list[Trial]:
        return [trial for trial in trials if self.result_store.is_open(trial) and not self.sender.is_too_long(trial)]

    def summary(self, steady_sizes: Iterable[Trial]) -> RunSummary:
        """`steady_sizes` are the trials whose size every tokenizer should roughly agree on."""
        latest = map(self.result_store.latest, self.trials)
        # A reply that was paused, or ended for an unknown reason, did arrive, so it is not among the lost.
        statuses = Counter(
            "error" if call.status == "incomplete" and is_answer(call) else call.status
            for call in latest
            if call and call.error_type not in SIZE_REFUSALS
        )
        return RunSummary(
            finished=not self.sender.stopped,
            tokens=self.result_store.spent,
            max_tokens=self.max_tokens,
            unjudged=Unjudged(truncated=statuses["truncated"], failed=statuses["error"], lost=statuses["incomplete"]),
            hard_limits=list(self._hard_limits()),
            cut_sites=list(dict.fromkeys(trial.site for trial in steady_sizes if self._seems_cut(trial))),
        )

    def _hard_limits(self) -> Iterator[HardLimit]:
        answers = list(filter(is_answer, self.result_store.calls()))
        for site, limit in self.sender.limits.items():
            yield HardLimit(
                site=site,
                kind="context" if limit.kind is ErrorKind.TOO_LONG else "rate",
                refused=limit.length,
                accepted=max((prompt_tokens(call) for call in answers if call.site == site), default=None),
                message=limit.message,
            )

    def _seems_cut(self, trial: Trial) -> bool:
        """Some servers drop what passes their context size without a word."""
        call = self.result_store.latest(trial)
        return bool(call and is_answer(call) and prompt_tokens(call) < CUT_BELOW * trial.length)


def passed_of(grades: Iterable[bool | None], verb: str = "passed") -> str:
    known = [grade for grade in grades if grade is not None]
    return f"{sum(known)} of {len(known)} {verb}" if known else "none judged"


@contextmanager
def graceful_stop(sender: Sender) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets the calls in flight finish; the second does not."""

    def stop(*_: object) -> None:
        if sender.interrupted:
            raise KeyboardInterrupt
        sender.interrupted = True
        # Not through sys.stderr, which the interrupted code may be inside.
        os.write(2, b"\nStopping after the calls in flight. Press Ctrl-C again to abandon them.\n")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
