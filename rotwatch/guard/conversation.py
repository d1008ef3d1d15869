"""Sees a history as a request: what the model is shown of it, and how it is put together again after a trim."""

from collections.abc import Sequence, Set
from itertools import groupby
from typing import Any

from rotwatch.guard.entries import REMINDER_HEADING, Editor, Entry, hidden
from rotwatch.guard.planning import TrimPlan, split_turns
from rotwatch.guard.sizes import Preamble, SkippedSize, TokenCounter
from rotwatch.providers import read_messages, registry


class Conversation:
    def __init__(
        self,
        messages: Sequence[Any],
        preamble: Preamble,
        counter: TokenCounter,
        *,
        model: str | None = None,
        pins: Set[int] = frozenset(),
        remind: bool | str = False,
    ) -> None:
        self._messages, self._counter, self._tools, self._pins = messages, counter, preamble.tools, pins
        self.editor, self._system_skipped = Editor(messages, counter), counter.skipped(preamble.skipped)
        pieces = [self.editor.pieces(raw, index) for index, raw in enumerate(messages)]
        entries = _with_expired_hidden([entry for each in pieces for entry in each])
        self._pieces = {origin: list(group) for origin, group in groupby(entries, lambda entry: entry.origin)}
        # What a compaction replaced is sent as it came, and takes no room.
        start = max((index for index, entry in enumerate(entries) if entry.replaces_earlier), default=0)
        self._replaced, self.entries = entries[:start], entries[start:]
        self._system = preamble.messages + tuple(m for e in self._replaced for m in e.read if m.role == "system")
        self._binds_thinking = not (model and any(test(model) for test in registry.known.moved_thinking_tests))
        self._model_follows_results = bool(model and any(test(model) for test in registry.known.result_order_tests))
        self._placed = _between_user_and_model(self.entries)
        self.thinking_removed = 0
        self._reminder: list[Entry] = []
        if remind:
            self._remind(remind)

    def _remind(self, remind: bool | str) -> None:
        # A caller that keeps the result as its history hands the last reminder back.
        entries = [entry for entry in self.entries if not entry.starts_with(REMINDER_HEADING)]
        read = (*self._system, *(message for entry in entries for message in entry.read))
        instructions = "\n\n".join(m.text for m in read if m.role == "system") if remind is True else remind
        self._reminder = [self.editor.note(REMINDER_HEADING, instructions)] if instructions else []
        changes = self._reminder or len(entries) < len(self.entries)
        self.entries = entries
        if changes:
            # Each earlier reply followed a reminder that is no longer there.
            self.remove_bound_thinking(0)

    def remove_bound_thinking(self, start: int) -> None:
        """From an index on. Claude refuses a thinking block if anything before it has changed."""
        if self._binds_thinking:
            rest = [self.editor.without_bound_thinking(entry) for entry in self.entries[start:]]
            self.thinking_removed += sum(new is not old for new, old in zip(rest, self.entries[start:], strict=True))
            self.entries = [*self.entries[:start], *filter(None, rest)]

    @property
    def pinned(self) -> set[int]:
        return {index for index, entry in enumerate(self.entries) if entry.origin in self._pins and not entry.is_note}

    @property
    def keeps_answers(self) -> bool:
        """Whether an answer must stay while anything else of its exchange does, to keep the roles in order."""
        return self.editor.joins_messages or self._model_follows_results

    def tokens(self, entries: Sequence[Entry]) -> int:
        read = read_messages([entry.raw for entry in entries if entry.tokens])
        return self._counter.messages(self._system + read, self._tools) + self.skipped_size(entries).tokens

    def skipped_size(self, entries: Sequence[Entry]) -> SkippedSize:
        return SkippedSize(*map(sum, zip(self._system_skipped, *(e.skipped_size for e in entries), strict=True)))

    def overhead(self) -> int:
        return self.tokens(()) + sum(entry.tokens for entry in self._reminder)

    def assemble(self, plan: TrimPlan, summary: Entry | None = None) -> list[Entry]:
        first_removed = min(plan.removed, default=None)
        remind_at = self._open_turn() if self._reminder else None
        kept = []
        for index, entry in enumerate(self.entries):
            if summary and index == first_removed:
                kept.append(summary)
            if index == remind_at:
                kept += self._reminder
            if index not in plan.removed:
                kept.append(plan.cleared.get(index, entry))
        if remind_at is None:
            kept += self._reminder
        return self._with_system_placed(_with_notes_before_steps(kept) if self._model_follows_results else kept)

    def _open_turn(self) -> int | None:
        """A prefilled answer or a call that awaits its result must stay last, so the reminder goes before it."""
        if not self.entries or self.entries[-1].role != "assistant":
            return None
        start = split_turns(self.entries)[-1].indexes[0]
        return None if self.entries[start].must_stay and start == 0 else start

    def _with_system_placed(self, entries: Sequence[Entry]) -> list[Entry]:
        """A system message that stood between the user and the model moves on to the next such place.

        Anthropic takes it nowhere else, and its plain messages cannot be told from those of other providers.
        """
        placed: list[Entry] = []
        waiting: list[Entry] = []
        for entry in entries:
            if entry in self._placed:
                waiting.append(entry)
                continue
            if entry.role == "assistant" and placed and placed[-1].role != "assistant":
                placed += waiting
                waiting = []
            placed.append(entry)
            # One that has expired would be shown again in a later place.
            waiting = [each for each in waiting if each.tokens]
        return placed + waiting

    def messages(self, entries: Sequence[Entry]) -> list[Any]:
        """In the caller's form. A message that has not changed is the caller's own object."""
        whole: list[Entry] = []
        for origin, group in groupby([*self._replaced, *entries], lambda entry: entry.origin):
            pieces = list(group)
            if origin is not None and len(pieces) > 1 and pieces == self._pieces[origin]:
                pieces = [self.editor.read(self._messages[origin], origin)]
            whole += pieces
        return self.editor.joined(whole)


def _with_expired_hidden(entries: Sequence[Entry]) -> list[Entry]:
    last = max((index for index, entry in enumerate(entries) if entry.role in ("user", "tool")), default=0)
    return [hidden(entry) if index < last and entry.expires else entry for index, entry in enumerate(entries)]


def _with_notes_before_steps(entries: Sequence[Entry]) -> list[Entry]:
    """A note is a user message. One that would follow a tool's result goes before that run of calls and results."""
    placed: list[Entry] = []
    for entry in entries:
        place = len(placed)
        if entry.origin is None and placed and placed[-1].role == "tool":
            while place and placed[place - 1].role in ("tool", "assistant"):
                place -= 1
        placed.insert(place, entry)
    return placed


def _between_user_and_model(entries: Sequence[Entry]) -> set[Entry]:
    """The system messages that follow the user's turn, and come last or before the model's."""
    runs = [(role, list(run)) for role, run in groupby(entries, lambda entry: entry.role)]
    roles = ["assistant", *(role for role, _ in runs), "assistant"]
    return {
        entry
        for (role, run), before, after in zip(runs, roles, roles[2:], strict=False)
        if role == "system" and before != "assistant" and after == "assistant"
        for entry in run
    }
