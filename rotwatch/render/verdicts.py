"""The sentences about one series, which every format shares."""

from collections.abc import Iterator

from rotwatch.core.text import short_limit, short_tokens
from rotwatch.render.blocks import Step
from rotwatch.render.numbers import bin_edge, day, percent, times
from rotwatch.report.findings import name_unit
from rotwatch.report.model import (
    CurvePoint,
    Finding,
    Group,
    HeatmapCell,
    PastWindow,
    TrafficBin,
    Window,
    is_vague,
    limit_of,
)

MEANINGS = {
    "rot": "Failures rise with length, past the line. Only an experiment shows that length is the cause.",
    "declining": "Failures rise with length, but are not known to reach the line.",
    "contained": "Failures rose with length, and the latest calls stay inside the window.",
    "confounded": "Long calls do worse, but something other than their length can explain it.",
    "unknown": "The data cannot yet tell: too few calls, too narrow a range, or a fall whose cause is open.",
    "steady": "The data rule out a fall to the line, up to the length given. On symptoms alone, that is no all-clear.",
}
PART_NAMES = {
    "system": "System prompts",
    "tool_definitions": "Tool definitions",
    "tool_results": "Tool results",
    "history": "Earlier turns",
    "last_turn": "Last turns",
}
_LOW_BASELINE = 0.75
_FILLS_A_GAP = ("record_outcomes", "record_sizes", "set_pass_mark", "keep_text")
_COUNTABLE_EVENTS = ("complaint", "error", "escalation", "refund", "ticket")


def title(group: Group) -> str:
    return f"{group['site']} / {group['model']}" + (" (probe)" if group["source"] == "probe" else "")


def label(group: Group) -> str:
    """The verdict, as a reader is shown it."""
    return "contained" if group["contained"] else group["verdict"]


def what_rises(group: Group) -> str:
    if group["basis"] == "events":
        return _plural_event(group["outcome"] or "")
    return "symptoms" if group["basis"] == "symptoms" else "failures"


def lengths(point: CurvePoint | TrafficBin | HeatmapCell) -> str:
    return f"{bin_edge(point['low'])}-{bin_edge(point['high'])}"


def interval(window: Window) -> str:
    low = short_limit(window["low"])
    return f"{low} or more" if window["high"] is None else f"{low}-{short_tokens(window['high'])}"


def window_size(window: Window) -> str:
    return interval(window) if is_vague(window) else short_tokens(window["tokens"])


def window_cell(finding: Finding, group: Group) -> str:
    """The length in a verdict on the group or on a part of it, short enough for a table."""
    if window := finding["window"]:
        return window_size(window) if is_vague(window) else f"{window_size(window)} ({interval(window)})"
    if not finding["holds_to"] or (group["basis"] == "symptoms" and finding["verdict"] == "steady"):
        return "not known"
    return f"at least {short_limit(finding['holds_to'])}"


def rate_name(group: Group) -> str:
    """What the curve measures."""
    if group["basis"] == "events":
        return f"{'Runs' if group['whole_run'] else 'Calls'} with no {group['outcome']}"
    if group["whole_run"]:
        return "Pass rate of runs"
    return "Calls with no symptom" if group["basis"] == "symptoms" else "Pass rate"


def headline(group: Group) -> str:
    return " ".join(_headline(group))


def next_steps(group: Group, most: int | None = None) -> list[Step]:
    """The first `most`, and any that would tell the report more."""
    return [
        Step(advice["text"], advice["snippet"])
        for rank, advice in enumerate(group["advice"])
        if most is None or rank < most or advice["code"] in _FILLS_A_GAP
    ]


def _headline(group: Group) -> Iterator[str]:
    is_partial = group["basis"] == "symptoms"
    if group["contained"] or group["standing"]:
        yield from _on_limit(group)
    elif window := group["window"]:
        yield _on_window(group, window)
        yield from _past_window(group, window)
    elif group["verdict"] == "steady" and is_partial:
        yield f"No rise in symptoms up to {short_limit(group['holds_to'] or 0)} tokens."
    elif group["verdict"] == "steady" and group["holds_to"]:
        yield f"Reliable to at least {short_limit(group['holds_to'])} tokens."
        yield f"Up to there, the data rule out {_ruled_out(group)}."
    else:
        yield group["reason"]["text"]
    if group["verdict"] in ("rot", "steady") and not group["standing"]:
        yield from filter(None, [group["reason"]["caveat"]])
        # "Reliable" only means "about as good as short calls".
        if group["basis"] in ("ratings", "checks") and (group["baseline"] or 0) < _LOW_BASELINE:
            yield f"Even of the shortest, only {percent(group['baseline'])} pass."
    if is_partial and group["verdict"] != "unknown":
        yield "This rests on symptoms alone, which miss most wrong answers."
    yield from _on_cause(group)


def _on_window(group: Group, window: Window) -> str:
    low, high = short_limit(window["low"]), short_tokens(window["high"] or 0)
    open_ended = "; no upper limit is known" if window["high"] is None else ""
    about = f"about {short_tokens(window['tokens'])} tokens ({interval(window)}{open_ended})"
    if group["evidence"] == "experiment" and group["basis"] != "symptoms":
        return (
            f"Reliability ends somewhere between {low} and {high} tokens."
            if is_vague(window)
            else f"Reliable to {about}."
        )
    where = f"somewhere between {low} and {high} tokens" if is_vague(window) else about
    return f"Longer prompts go with more {what_rises(group)}, from {where}."


def _past_window(group: Group, window: Window) -> Iterator[str]:
    if is_vague(window) or not (past := group["past_window"]):
        return
    # A probe chose its own lengths and filler, so their shares say nothing.
    if group["source"] == "probe":
        yield f"Past it, {percent(past['fail_rate'])} fail, against {percent(past['fail_rate_within'])} before."
    elif past["calls"]:
        yield f"{percent(past['share'])} of calls are longer{_cost(group, past)}."
        if shares := group["composition"]["past_window"]:
            part = max(shares, key=shares.__getitem__)
            yield f"{PART_NAMES[part]} fill {percent(shares[part])} of them."


def _on_limit(group: Group) -> Iterator[str]:
    window, standing = group["window"], group["standing"]
    limit = f"limit of {short_limit(limit_of(group) or 0)} tokens"
    # Contained calls may lie between the limit, which is the low end of the interval, and the window.
    if window is None:
        stay = f"stay under {short_limit(limit_of(group) or 0)} tokens"
    elif is_vague(window):
        limit, stay = "limit on length", f"stay under {short_tokens(window['high'] or 0)} tokens"
    else:
        stay = f"stay inside the window of about {window_size(window)} tokens"
    apart = ", apart from the holdout's control" if group["held_out_calls"] else ""
    if not group["contained"]:
        yield (
            f"The window of {interval(window)} tokens stands."
            if window and is_vague(window)
            else f"The {limit} stands."
        )
    elif is_keeping_limit(group):
        yield f"Keep the {limit}: the latest calls {stay if window else 'obey it'}{apart}."
    else:
        yield f"The latest calls {stay}{apart}."
    rising = "symptoms" if (standing or group)["basis"] == "symptoms" else "failures"
    if standing:
        yield f"Longer prompts went with more {rising} as of {day(standing['measured'])}. Nothing since overturns that."
    else:
        yield f"Longer prompts went with more {rising}."


def is_keeping_limit(group: Group) -> bool:
    """False once an experiment has spoken against the limit."""
    return group["contained"] and not any(item["code"] in ("stop_trimming", "no_trim") for item in group["advice"])


def _on_cause(group: Group) -> Iterator[str]:
    trimming, tested = group["trimming"], group["tested"]
    results = {"better": "helps", "no_worse": "does little or no harm", "worse": "hurts"}
    if trimming and trimming["verdict"] in results:
        act = "routing" if trimming["experiment"].startswith("route:") else "trimming"
        to = f" to {short_limit(trimming['budget'])}" if trimming["budget"] and act == "trimming" else ""
        yield f"An experiment showed that {act}{to} {results[trimming['verdict']]}."
    elif tested:
        found = "that length causes failures past" if tested["falls"] else "no fall up to"
        yield f"An experiment here found {found} {short_limit(tested['tokens'])} tokens."
    elif group["verdict"] in ("rot", "declining") and group["evidence"] != "experiment":
        if group["evidence"] == "within_session":
            yield f"It shows within {name_unit(group['unit'])}s too, but that does not prove length to be the cause."
        else:
            yield "Length may not be the cause."


def _ruled_out(group: Group) -> str:
    if group["basis"] == "events":
        return f"twice the {_plural_event(group['outcome'] or '')} of short calls"
    if group["basis"] == "symptoms":
        return "twice the symptoms of short calls"
    return f"a fall in the pass rate from {percent(group['baseline'])} to {percent(group['line'])}"


def _cost(group: Group, past: PastWindow) -> str:
    if past["event"] and past["event_times_more"]:
        return f", and they draw {times(past['event_times_more'])} the {_plural_event(past['event'])}"
    if group["whole_run"] or past["fail_rate"] is None or past["fail_rate_within"] is None:
        return ""
    verb = {"events": f"draw {_plural_event(group['outcome'] or '')}", "symptoms": "show a symptom"}
    rates = f"{percent(past['fail_rate'])} of those {verb.get(group['basis'] or '', 'fail')}"
    return f"; {rates}, against {percent(past['fail_rate_within'])} of the rest"


def _plural_event(name: str) -> str:
    return f"{name}s" if name.endswith(_COUNTABLE_EVENTS) else f'"{name}" events'
