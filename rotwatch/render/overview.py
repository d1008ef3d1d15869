"""The sentences about the report as a whole, which every format shares."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from rotwatch.render import experiments
from rotwatch.render.blocks import Fact, RenderContext, Step
from rotwatch.render.numbers import count, day, listed, minute
from rotwatch.render.verdicts import MEANINGS, is_keeping_limit, label, title
from rotwatch.report.model import Group, Period, Report
from rotwatch.store.alerts.history import AlertEvent

_MAX_NAMED = 3
_EVERYTHING = "rotwatch report --since all"
_SECONDS_A_DAY = 86_400


def _trimming_is(verdict: str, group: Group) -> bool:
    return group["trimming"] is not None and group["trimming"]["verdict"] == verdict


def _rises(group: Group, *, symptoms: bool = False) -> bool:
    return (label(group) == "rot" or group["cause_open"]) and (group["basis"] == "symptoms") == symptoms


# The first that applies to any series is the report's conclusion.
_CONCLUSIONS: tuple[tuple[str, Callable[[Group], bool]], ...] = (
    ("Trimming was shown to hurt", lambda group: _trimming_is("worse", group)),
    ("Context rot found", lambda group: label(group) == "rot" and group["evidence"] == "experiment"),
    ("Longer prompts go with more failures", lambda group: _rises(group) and not _trimming_is("better", group)),
    ("Trimming was shown to help", lambda group: _trimming_is("better", group)),
    ("Longer prompts go with more symptoms", lambda group: _rises(group, symptoms=True)),
    ("Long prompts do somewhat worse", lambda group: label(group) == "declining"),
    ("Keep the limit on prompt length", is_keeping_limit),
)


def conclusion(report: Report) -> str:
    """The whole report in a few words."""
    on_series, on_experiments = _series_conclusion(report["groups"]), experiments.conclusion(report["experiments"])
    if report["experiments"] and not report["groups"]:
        return on_experiments.capitalize() or "Too little evidence for a verdict"
    # One on trimming already speaks of an experiment.
    return f"{on_series}; {on_experiments}" if on_experiments and not on_series.startswith("Trimming") else on_series


def _series_conclusion(groups: Sequence[Group]) -> str:
    if not groups:
        return "No calls to report on"
    for sentence, applies in _CONCLUSIONS:
        if number := sum(map(applies, groups)):
            return sentence + f" in {number:,} of {len(groups):,} series" * (len(groups) > 1)
    if all(group["verdict"] == "steady" for group in groups):
        bases = {group["basis"] == "symptoms" for group in groups}
        what = (
            "context rot"
            if bases == {False}
            else "rise in symptoms"
            if bases == {True}
            else "rise in failures or symptoms"
        )
        return f"No {what} up to the lengths given"
    is_unknown = all(group["verdict"] == "unknown" for group in groups)
    return "Too little evidence for a verdict" if is_unknown else "No context rot shown so far"


def tally(groups: Sequence[Group]) -> str:
    counts = Counter(map(label, groups))
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in MEANINGS if counts[verdict])


def scope(report: Report, context: RenderContext) -> str:
    """Which calls the figures stand on."""
    period, lookback = report["period"], report["lookback"]
    sentences = [f"Only {_filters(context)}."] if _filters(context) else []
    if report["experiments"] and not report["groups"]:
        sentences.append(f"Replayed prompts, as of {day(period['until'])} (UTC).")
    elif period["since"] is None:
        sentences.append(f"All {count(report['calls'], 'call')} up to {day(period['until'])} (UTC).")
    else:
        sentences.append(f"Period: {_dates(period)} (UTC), beside the {_span(period)} before.")
        if report["groups"]:
            span = "this period alone" if lookback == period else f"a look-back of {_span(lookback)}"
            sentences.append(f"Verdicts rest on {span}: {count(report['calls'], 'call')}.")
    return " ".join(sentences)


def method(report: Report) -> str:
    bases = {group["basis"] for group in report["groups"]}
    rules = []
    if bases & {"ratings", "checks"}:
        rules.append(f"where the pass rate falls below {report['keep'] * 100:g}% of that of the shortest calls")
    if bases & {"events", "symptoms"}:
        rules.append("where events or symptoms become twice as frequent as on the shortest calls")
    window = f" Its window ends at the line: {', or '.join(rules)}. Intervals are 95%." if rules else ""
    return f"A series is one model at one call site.{window}"


def first_steps(report: Report, context: RenderContext) -> list[Step]:
    """For a report with no series."""
    if report["experiments"] or context.is_run:
        return []
    if _filters(context):
        return [Step("No call matches in these dates. To see every site and model:", _EVERYTHING)]
    if report["older_calls"]:
        since = day(report["lookback"]["since"] or report["generated"])
        return [Step(f"There are none in these dates, but the store has calls from before {since}:", _EVERYTHING)]
    if report["period"]["until"] < report["generated"]:
        return [Step("No call is that old. To see every call:", _EVERYTHING)]
    return [
        Step("No call is stored yet. Put this above a function that calls a model:", "@rotwatch.track"),
        Step("Or read calls from a file:", "rotwatch import calls.jsonl"),
        Step("If your application already records calls, check that this is its store:", "rotwatch doctor"),
    ]


def missing_data(report: Report) -> list[Step]:
    return [*_lost(report), *_unmatched(report), *_never_recorded(report)]


def _never_recorded(report: Report) -> Iterator[Step]:
    if not (groups := [group for group in report["groups"] if group["source"] == "traffic"]):
        return
    advised = any(advice["code"] == "record_outcomes" for group in groups for advice in group["advice"])
    if not advised and not any(group["outcomes"] for group in groups):
        yield Step(
            "No outcome is recorded, so no warning sign can be tested against real errors. Record one with:",
            'rotwatch.outcome("complaint", ok=False, call_id=rotwatch.last_call_id())',
        )
    if all(figures["risk_share"] is None for group in groups for figures in (group["period"], *group["trend"])):
        yield Step(
            "No reply is checked. Say what a reply must hold, and every call is judged at once:",
            '@rotwatch.track(expected=["total"], rules=[rotwatch.rules.valid_json()])',
        )


def _unmatched(report: Report) -> Iterator[Step]:
    if rows := report["unmatched_outcomes"]:
        total = sum(row["outcomes"] for row in rows)
        names = [f'"{row["name"]}"' for row in rows[:_MAX_NAMED]] + ["others"] * (len(rows) > _MAX_NAMED)
        yield Step(
            f"{count(total, 'outcome')} of {listed(names)} {'matches' if total == 1 else 'match'} no stored call, and "
            "cannot count. Compare the ids that outcomes are given with those of the calls:",
            "rotwatch calls --format json",
        )


def _lost(report: Report) -> Iterator[Step]:
    for loss in report["losses"]:
        yield Step(f"{count(loss['records'], 'record')} {'was' if loss['records'] == 1 else 'were'} {loss['text']}.")
    if cut := [group for group in report["groups"] if group["cut_prompt_calls"]]:
        calls = count(sum(group["cut_prompt_calls"] for group in cut), "call")
        where = listed([title(group) for group in cut]) if len(cut) <= _MAX_NAMED else f"{len(cut):,} series"
        most = max(group["prompts_cut_to"] or 0 for group in cut)
        yield Step(
            f"In {calls} of {where}, the provider counted fewer tokens than were sent, and never over {most:,}. The "
            "server seems to cut prompts short, so these calls are in no curve. Raise its context size, which in "
            "Ollama is num_ctx."
        )
    if cut := [group for group in report["groups"] if group["content_lost_calls"]]:
        calls = count(sum(group["content_lost_calls"] for group in cut), "call")
        where = listed([title(group) for group in cut]) if len(cut) <= _MAX_NAMED else f"{len(cut):,} series"
        yield Step(
            f"{calls} of {where} lost content to OpenTelemetry's limit of 128 attributes a span. It strikes the "
            "longest conversations, which matter most here. Raise it in the application's environment:",
            "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000",
        )


def period_alerts(report: Report, context: RenderContext) -> list[Fact]:
    """Alerts that were firing at any time in the period: unresolved ones first, then the newest."""
    since = report["period"]["since"] or ""
    ends = {(event.key, event.fired_us): event for event in context.alerts if event.state == "resolved"}
    episodes = [(event, ends.get((event.key, event.fired_us))) for event in context.alerts if event.state == "firing"]
    return [
        Fact(_alert_heading(start, end), f"{start.summary} {start.explanation}".strip())
        for start, end in sorted(episodes, key=lambda episode: (episode[1] is not None, -episode[0].time_us))
        if end is None or end.time >= since
    ]


def _alert_heading(start: AlertEvent, end: AlertEvent | None) -> str:
    series = " / ".join(name for name in (start.site, start.model) if name is not None)
    state = f"resolved {minute(end.time)}" if end else "not resolved"
    return f"{start.rule}{f' on {series}' if series else ''}: fired {minute(start.time)}, {state}."


def _filters(context: RenderContext) -> str:
    named = (("site", context.site), ("model", context.model))
    return " and ".join(f'the {kind} "{name}"' for kind, name in named if name is not None)


def _dates(period: Period) -> str:
    since, until = period["since"] or period["until"], period["until"]
    return f"{minute(since)} to {minute(until)}" if _days(period) < 2 else f"{day(since)} to {day(until)}"


def _days(period: Period) -> float:
    since, until = (datetime.fromisoformat(time) for time in (period["since"] or period["until"], period["until"]))
    return (until - since).total_seconds() / _SECONDS_A_DAY


def _span(period: Period) -> str:
    days = _days(period)
    if days >= 2:
        return count(round(days), "day")
    return count(round(days * 24), "hour") if days * 24 >= 2 else count(max(round(days * 1440), 1), "minute")
