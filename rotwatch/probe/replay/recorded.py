"""The recorded calls that a run draws from, and why some cannot be used."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from rotwatch import rules
from rotwatch.core.clock import iso, now_us
from rotwatch.core.errors import InputError
from rotwatch.core.keys import RUN_PREFIX, hash63, stable_id
from rotwatch.core.types import Call, Exchange, Message
from rotwatch.probe.results import RunSummary
from rotwatch.probe.run import RunSetup
from rotwatch.probe.wire import is_plain_function, with_paired_ids
from rotwatch.render.numbers import count, listed
from rotwatch.signals.kept_text import restore
from rotwatch.store.database import Store
from rotwatch.store.kept_calls import KeptRow, last_probe_trace, list_kept
from rotwatch.store.listing import CallFilter, calls_by_id

HOW_TO_KEEP_TEXT = """To keep the text of one session in twenty, put this in rotwatch.toml:
    store_text = "all"
    text_sample_rate = 0.05
Or name a file of calls with their `messages`."""

# The keys are public. Each text follows "12 calls".
SKIP_REASONS = {
    "flagged": 'kept only for being flagged, which is no fair sample (use store_text = "all")',
    "partial": "whose history the provider held, or whose prompt was not seen whole",
    "media": "with images, files or the results of a provider's own tools, which are not kept",
    "no_structure": "kept as plain text, with no record of the messages",
    "unpaired_tools": "with a tool call that lacks its result, or a result that lacks its call",
    "provider_tool": "offering one of a provider's built-in tools",
    "no_checks": "with no expected elements or built-in rules to grade by (name a judge with --judge)",
    "untrimmable": "that fit cannot shorten, such as a single long message",
    "no_reply": "without a whole reply",
}
_LOADED_AT_ONCE = 8
_MAX_NAMED = 5


class RecordedCall(NamedTuple):
    call: Call
    exchange: Exchange
    lost_rules: tuple[str, ...]

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.exchange.messages or ()

    @property
    def digest(self) -> str:
        """Of its text and checks. It is never stored."""
        return stable_id(self.call.prompt or "", self.call.structure or "")


class RecordedSummary(RunSummary):
    skipped: dict[str, int]  # calls, by SKIP_REASONS


@dataclass(frozen=True, slots=True, kw_only=True)
class CallSource:
    store: Store
    wanted: CallFilter
    key: str  # tells this choice of calls from another
    is_file: bool
    lookback: int  # how far back the store is read, unless `wanted` says
    reused_ids: int = 0  # calls in the files that have the id of another call there


class RunId(NamedTuple):
    """A run draws only calls from before its start, so that new traffic does not change the draw when it resumes."""

    prefix: str
    started_us: int
    is_new: bool = True

    @classmethod
    def latest(cls, setup: RunSetup, source: CallSource, *parts: str, prefix: str = RUN_PREFIX) -> "RunId":
        """The last run of the same command, or else a new one."""
        prefix += f"{stable_id(setup.target.key, setup.model, setup.name, source.key, *parts)}-"
        last = last_probe_trace(setup.store, prefix)
        return cls(prefix, int(last.removeprefix(prefix)), is_new=False) if last else cls(prefix, now_us())

    @property
    def key(self) -> str:
        return f"{self.prefix}{self.started_us}"


class RecordedCalls:
    """Their text is read one call at a time, so a large store takes little memory."""

    def __init__(self, source: CallSource, run: RunId, seed: int) -> None:
        wanted = source.wanted
        if not source.is_file:
            wanted = replace(wanted, since=run.started_us - source.lookback, until=run.started_us)
        self._source, self._wanted, self._run, self._seed = source, wanted, run, str(seed)
        self.rows = list_kept(source.store, wanted)
        self.skipped: Counter[str] = Counter()
        self.load = lru_cache(_LOADED_AT_ONCE)(self._load)

    def whole_by_site(self) -> dict[str, list[KeptRow]]:
        """Those whose whole prompt was kept, whatever became of them. The rest are counted."""
        by_site = defaultdict(list)
        for row in self.rows:
            if row.kept_as != "whole":
                self.skip(row.kept_as)
            elif row.tokens is None:
                self.skip("partial")
            else:
                by_site[row.site].append(row)
        return dict(sorted(by_site.items()))

    def skip(self, reason: str | None) -> None:
        self.skipped[reason if reason and reason in SKIP_REASONS else "no_structure"] += 1

    def shuffled(self, rows: Iterable[KeptRow]) -> list[KeptRow]:
        """In a random order, with one call of every session before a second of any."""
        turns: Counter[int] = Counter()
        ranked = []
        for row in sorted(rows, key=lambda row: hash63(self._seed, row.id)):
            ranked.append((turns[row.unit], hash63(self._seed, str(row.unit)), row))
            turns[row.unit] += 1
        return [row for *_, row in sorted(ranked)]

    def sendable(self, rows: Iterable[KeptRow]) -> Iterator[tuple[KeptRow, RecordedCall]]:
        """Shuffled. Those that no API would take are counted as they are met."""
        for row in self.shuffled(rows):
            recorded = self.load(row.id)
            if with_paired_ids(recorded.messages) is None:
                self.skip("unpaired_tools")
            elif not all(map(is_plain_function, recorded.exchange.tools)):
                self.skip("provider_tool")
            else:
                yield row, recorded

    def skip_lines(self) -> list[str]:
        return [f"Skipped {count(calls, 'call')} {SKIP_REASONS[why]}." for why, calls in self.skipped.most_common()]

    def nothing_to(self, do: str, *reasons: str) -> InputError:
        lines = [f"there is no call to {do}." if self.rows else _nothing_kept(self._source), *reasons]
        lines += self.skip_lines()
        if not self.rows and (others := self._other_series()):
            lines.append(f"There is text for other calls, such as those of {listed(others)}.")
        if self._source.is_file:
            return InputError("\n".join(lines))
        if not self._run.is_new:
            lines.append(
                f"This run began on {iso(self._run.started_us)[:10]}. For newer calls, name another: --run NAME."
            )
        elif not self.rows or self.skipped.keys() & {"flagged", "no_structure"}:
            lines.append(HOW_TO_KEEP_TEXT)
        return InputError("\n".join(lines))

    def _other_series(self) -> list[str]:
        """Those that --site and --recorded-model have left out."""
        rows = list_kept(self._source.store, replace(self._wanted, site=None, model=None))
        return [name for name, _ in Counter(f"{row.site} / {row.model}" for row in rows).most_common(_MAX_NAMED)]

    def _load(self, call_id: str) -> RecordedCall:
        for call in calls_by_id(self._source.store, [call_id]):
            if kept := restore(call, rules.rebuild):
                messages = with_paired_ids(kept.exchange.messages or ()) or kept.exchange.messages
                return RecordedCall(call, replace(kept.exchange, messages=messages), kept.lost_rules)
        raise InputError(f"the call {call_id} was removed from the store during the run; run the command again")


def case_name(row: KeptRow) -> str:
    """Stands for its session. Under the session's own name, a run's calls would share in that session's outcomes."""
    return f"recorded-{stable_id(str(row.unit))[:12]}"


def _nothing_kept(source: CallSource) -> str:
    site, model = source.wanted.site, source.wanted.model
    which = (f" at the site {site}" if site else "") + (f" to the model {model}" if model else "")
    if source.is_file:
        return f"the files hold no call{which} with its `messages` or `prompt`; name other columns with --map"
    return f"the store has no kept text of a recent call{which}."
