"""Brings a conversation under a budget."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rotwatch.core.errors import InputError
from rotwatch.core.safety import warn_once
from rotwatch.guard.budgets import Budget, resolve_budget
from rotwatch.guard.conversation import Conversation
from rotwatch.guard.entries import SUMMARY_HEADING, Entry
from rotwatch.guard.holdouts import Holdout, HoldoutArm, context_window
from rotwatch.guard.planning import Trimmer, TrimPlan
from rotwatch.guard.sizes import IMAGE_TOKENS, Preamble, SkippedSize, TokenCounter
from rotwatch.signals.cache import ByteCache

Summarizer = Callable[[list[Any]], str]
Pins = Iterable[int] | Callable[[Any], object]

_STEP_SHARE = 0.35
_SUMMARY_SHARE = 0.1
_MIN_SUMMARY_TOKENS = 30
_FUNCTION_BYTES = 4000  # a summary keeps its function alive, and whatever that refers to

_summaries: ByteCache[tuple[Summarizer, str]] = ByteCache(4_000_000)


@dataclass(frozen=True, slots=True, kw_only=True)
class Fit:
    """A conversation as `fit` returns it.

    Attributes:
        messages: The messages to send, in the form that they came in.
        tokens: The size of the request with these messages, with the budget's `token_ratio` applied.
        budget: The budget that was applied.
        fits: False if what must be kept is itself over the budget, or for a control, the model's `context_window`.
            Also False if the size of something in the messages cannot be read, such as a PDF's.
        cleared: How many messages had their tool results cleared.
        removed: How many messages were removed.
        reason: What was done, in words.
        arm: Under a holdout, `control` or `trimmed`. None while the conversation is within the budget.
    """

    messages: list[Any]
    tokens: int
    budget: Budget
    fits: bool
    cleared: int
    removed: int
    reason: str
    arm: HoldoutArm | None = None


def fit(
    messages: Sequence[Any],
    *,
    budget: int | Budget | None = None,
    model: str | None = None,
    site: str | None = None,
    system: object = None,
    tools: object = None,
    keep_last: int = 2,
    pinned: Pins = (),
    summarize: Summarizer | None = None,
    remind: bool | str = False,
    holdout: float | None = None,
) -> Fit:
    """Clears old tool results, then removes old turns, until the request is within a budget.

    System messages, compactions and the latest question always stay, and a tool call stays or goes with its results.
    Thinking that Claude would refuse after the change is left out.

    Args:
        messages: The conversation, in the form of OpenAI, Anthropic, Gemini, Bedrock, LangChain or pydantic-ai. The
            list and its messages are left unchanged.
        budget: The most tokens to send. By default, the budget of `model` at `site`.
        model: The model whose budget and token ratio to look up. Its name also tells whether thinking may stay.
        site: The call site whose budget to look up.
        system: A system prompt that is sent beside the messages, so that it is counted.
        tools: The tool definitions, so that they are counted.
        keep_last: How many of the latest turns stay as they are.
        pinned: More messages that must stay: their indexes, or a function that tests a message.
        summarize: A function that gets the removed messages and returns text to put in their place.
        remind: True repeats the system prompt at the end. A string is put there instead.
        holdout: The share of sessions that stay untrimmed, so that the report can compare them with the rest.

    Returns:
        The messages to send, and what was done. Check its `fits`.

    Example:
        >>> history = [
        ...     {"role": "user", "content": "Here is the timetable. " * 500},
        ...     {"role": "assistant", "content": "Thank you."},
        ...     {"role": "user", "content": "Which cabin is mine?"},
        ... ]
        >>> fitted = rotwatch.fit(history, budget=200, keep_last=1)
        >>> fitted.fits, fitted.messages
        (True, [{'role': 'user', 'content': 'Which cabin is mine?'}])
    """
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        raise InputError(f"fit takes a list of messages, not {type(messages).__name__}")
    if not isinstance(keep_last, int) or keep_last < 1:
        raise InputError(f"keep_last must be 1 or more, not {keep_last!r}")
    allowed = resolve_budget(budget, model, site)
    held_out = Holdout("fit", site, holdout)
    counter, pins = TokenCounter(allowed.token_ratio), _pinned_indexes(messages, pinned)
    request = Conversation(messages, Preamble(system, tools, messages), counter, model=model, pins=pins, remind=remind)
    plan = TrimPlan(set(), {})
    kept = request.assemble(plan)
    before = tokens = request.tokens(kept)
    can_trim = not any(entry.is_foreign for entry in kept)
    arm = held_out.enter() if can_trim and before > allowed.tokens else None
    limit = (context_window(model) or before) if arm == "control" else allowed.tokens
    if can_trim and tokens > limit:
        plan, kept, tokens = _trim(request, limit, keep_last, summarize)
    if arm:
        held_out.note_sizes(before, allowed.tokens)
    skipped = request.skipped_size(kept)
    is_readable = can_trim and not skipped.unreadable
    if not is_readable:
        warn_once("fit unreadable", "fit cannot tell the size of part of a history. Check the result's `reason`.")
    elif tokens > limit:
        warn_once("fit", "fit could not meet a budget: the messages that it must keep are too long.")
    if not can_trim:
        reason = _explain_foreign(kept)
    else:
        reason = _explain_control(before, tokens) if arm == "control" else _explain(plan, before, tokens, allowed)
    return Fit(
        messages=request.messages(kept),
        tokens=tokens,
        budget=allowed,
        fits=is_readable and tokens <= limit,
        cleared=len(plan.cleared),
        removed=len(plan.removed),
        reason="; ".join([reason, *_remarks(skipped, request.thinking_removed)]) if can_trim else reason,
        arm=arm,
    )


def _trim(
    request: Conversation, limit: int, keep_last: int, summarize: Summarizer | None
) -> tuple[TrimPlan, list[Entry], int]:
    trimmer = Trimmer(request.entries, request.editor, request.pinned, keep_last, keeps_answers=request.keeps_answers)
    # Not only from this plan's first edit: a block may have been written after another plan's.
    request.remove_bound_thinking(trimmer.first_editable)
    if request.thinking_removed:
        trimmer = Trimmer(
            request.entries, request.editor, request.pinned, keep_last, keeps_answers=request.keeps_answers
        )
    step = max(round(limit * _STEP_SHARE), 1)
    reserved = max(round(limit * _SUMMARY_SHARE), _MIN_SUMMARY_TOKENS) if summarize else 0
    room, margin = limit - request.overhead(), max(limit // 50, 1)
    # The plan adds up single messages, which an estimate of the whole can exceed a little.
    while True:
        plan = trimmer.plan(room, step, reserved)
        kept = request.assemble(plan)
        tokens = request.tokens(kept)
        if tokens <= limit or room <= 0:
            break
        room -= max(tokens - limit, margin)
        margin *= 2
    if summarize and plan.removed and limit - tokens >= _MIN_SUMMARY_TOKENS:
        text = _summary(summarize, [request.entries[index] for index in sorted(plan.removed)])
        while text:
            summary = request.editor.note(SUMMARY_HEADING, text)
            longer = request.assemble(plan, summary)
            if summary.tokens <= reserved and (total := request.tokens(longer)) <= limit:
                return plan, longer, total
            text = text[: int(len(text) * min(0.9, reserved / summary.tokens))]
    return plan, kept, tokens


def _summary(summarize: Summarizer, removed: list[Entry]) -> str:
    """Asked for once per cut: a new wording on every turn would cost a model call and the prompt cache."""
    owner = getattr(summarize, "__self__", summarize)
    key = id(owner), hash(tuple((entry.read, entry.tokens) for entry in removed))
    if (known := _summaries.get(key)) and known[0] == summarize:
        return known[1]
    text = summarize([entry.raw for entry in removed])
    if not isinstance(text, str):
        raise InputError(f"summarize must return text, not {type(text).__name__}")
    _summaries.put(key, (summarize, text), 4 * len(text) + _FUNCTION_BYTES)
    return text


def _pinned_indexes(messages: Sequence[Any], pinned: Pins) -> set[int]:
    if callable(pinned):
        return {index for index, message in enumerate(messages) if pinned(message)}
    indexes = list(pinned) if isinstance(pinned, Iterable) else [None]
    if not all(isinstance(index, int) for index in indexes):
        raise InputError("pinned takes a list of message indexes, or a function that tests a message")
    return {index if index >= 0 else len(messages) + index for index in indexes if index is not None}


def _explain(plan: TrimPlan, before: int, after: int, allowed: Budget) -> str:
    limit = f"the budget of {allowed.tokens:,} ({allowed.reason})"
    if after > allowed.tokens:
        return f"what must be kept takes {after:,} tokens, over {limit}"
    if not plan.removed and not plan.cleared:
        return f"{after:,} tokens are within {limit}"
    done = f"cleared tool results in {len(plan.cleared)} and removed {len(plan.removed)} of the messages"
    return f"{done}, from {before:,} tokens to {after:,}, within {limit}"


def _explain_control(before: int, after: int) -> str:
    if after == before:
        return f"held out as a control: all {after:,} tokens are kept"
    return f"held out as a control, but cut from {before:,} tokens to {after:,} for the model's context_window"


def _explain_foreign(entries: Sequence[Entry]) -> str:
    entry = next(entry for entry in entries if entry.is_foreign)
    return f"nothing was trimmed: message {entry.origin}, a {type(entry.raw).__name__}, is in no form that fit can read"


def _remarks(skipped: SkippedSize, thinking_removed: int) -> Iterable[str]:
    if thinking_removed:
        yield f"left out the thinking of {thinking_removed} of the messages, since what it followed has changed"
    if skipped.images:
        yield f"each image is counted as {IMAGE_TOKENS:,} tokens"
    if skipped.unreadable:
        yield f"the whole may not fit: files and other parts of unknown size ({skipped.unreadable}) are not counted"
