"""What stands behind a verdict: its evidence, the week's change, and what is missing from the data."""

from collections.abc import Iterator

from rotwatch.core.text import short_tokens
from rotwatch.render.blocks import Fact
from rotwatch.render.numbers import count, day, listed, percent
from rotwatch.render.spending import describe_cost
from rotwatch.render.verdicts import PART_NAMES, rate_name
from rotwatch.report.findings import name_explanations
from rotwatch.report.model import Group, OutcomeSummary, PeriodFigures, Report, is_vague

_NOTABLE_LANGUAGE_SHARE = 0.05
_MAX_LISTED = 3
_MIN_PART = 0.05
_OF_TRAFFIC = ("Traffic", "Prompts")
_CAUSES = {
    "longer_prompts": "more prompts are long",
    "shorter_prompts": "fewer prompts are long",
    "worse_at_same_length": "calls of the same length do worse",
    "better_at_same_length": "calls of the same length do better",
}
_STATUSES = {
    "error": "ended in an error",
    "truncated": "hit the output limit",
    "incomplete": "were paused or not read to the end",
}


def facts(group: Group, report: Report) -> list[Fact]:
    found = (
        ("Evidence", _evidence(group)),
        ("Causes", _causes(group)),
        ("Outcomes", (_outcome(outcome, group) for outcome in group["outcomes"])),
        ("Period" if report["previous_period"] else "Traffic", _period(group, report)),
        ("Prompts", _prompts(group)),
        ("Cost", describe_cost(group)),
        ("Depth", _depth(group)),
        ("Dropped", _dropped(group)),
        ("Symptoms", _symptoms(group)),
        ("Gaps", _gaps(group)),
    )
    idle = _OF_TRAFFIC if group["source"] == "probe" else ()
    return [Fact(label, text) for label, sentences in found if label not in idle and (text := " ".join(sentences))]


def _evidence(group: Group) -> Iterator[str]:
    if not group["basis"] or not group["judged"]:
        return
    judge = {"checks": "your checks", "symptoms": "symptoms"}.get(group["basis"], f'"{group["outcome"]}"')
    judged = count(group["judged"], "run" if group["whole_run"] else "call")
    unit = "case" if group["source"] == "probe" else "independent group" if group["unit"] == "call" else group["unit"]
    units = f" in {count(group['units'], unit)}" if group["units"] < group["judged"] else ""
    yield f"{judged}{units}, judged by {judge}."
    if group["reason"]["code"] == "few_audits":
        yield "The rates are the judge's own, not corrected."
    elif group["audits"]:
        yield f'The rates are corrected by {count(group["audits"], "audit")}, from "{group["audited_by"]}".'
    if group["baseline"] is not None and group["line"] is not None and group["verdict"] != "unknown":
        verb = "pass" if group["basis"] in ("ratings", "checks") else "have none"
        yield f"Of the shortest, {percent(group['baseline'])} {verb}; the line is at {percent(group['line'])}."
    if group["evidence"] == "experiment":
        yield "An experiment set the lengths."
    elif group["verdict"] in ("rot", "declining") or group["cause_open"]:
        yield "An association, not an experiment: long prompts may also be harder tasks."


def _causes(group: Group) -> Iterator[str]:
    """Explanations other than length."""
    if group["ruled_out"]:
        opening = "No fall is hidden by" if group["verdict"] == "steady" else "Ruled out:"
        joined_by = "or" if group["verdict"] == "steady" else "and"
        yield f"{opening} {name_explanations(group['ruled_out'], group['unit'], joined_by)}."
    if group["open"]:
        yield f"Still open: {name_explanations(group['open'], group['unit'], 'and')}."


def _outcome(outcome: OutcomeSummary, group: Group) -> str:
    judged = count(outcome["judged"], "run" if outcome["whole_run"] else "call")
    kind = "an event" if outcome["kind"] == "event" else "a rating"
    notes = [f"{'assumed to be ' * outcome['assumed']}{kind}"]
    if outcome["whole_run"]:
        notes.append("counted once a run")
    if outcome["waiting"] and not outcome["judged"]:
        waiting = count(outcome["waiting"], "run" if outcome["whole_run"] else "call")
        return f'"{outcome["name"]}" ({", ".join(notes)}): none yet, with {waiting} too recent to count.'
    result = f"on {outcome['failed']:,} of" if outcome["kind"] == "event" else f"failed by {outcome['failed']:,} of"
    if group["audits"] and outcome["name"] == group["outcome"] and group["reason"]["code"] != "few_audits":
        result = f"once corrected, failed by about {outcome['failed']:,} of"
    rest = [f"{outcome['waiting']:,} too recent to count"] if outcome["waiting"] else []
    if outcome["unmarked"]:
        rest.append(f"{outcome['unmarked']:,} with a value but no pass mark")
    alone = f"; its own verdict is {outcome['verdict']}" if outcome["verdict"] not in (None, group["verdict"]) else ""
    return f'"{outcome["name"]}" ({", ".join(notes)}): {result} {", ".join([judged, *rest])}{alone}.'


def _period(group: Group, report: Report) -> Iterator[str]:
    now, before, change = group["period"], group["previous"], group["change"]
    if not now["calls"]:
        yield "No calls in this period" + (
            f"; the last was on {day(group['trend'][-1]['day'])}." if group["trend"] else "."
        )
        return
    before = before if before and before["calls"] else None
    rate = rate_name(group)[0].lower() + rate_name(group)[1:]
    around = {
        "calls": ("", " call" + "s" * (now["calls"] != 1)),
        "median": ("median ", " tokens"),
        "past": ("", " past the window"),
        "rate": (f"{rate} ", ""),
    }
    earlier = _figures(before) if before else {}
    vague = group["window"] and is_vague(group["window"])
    figures = [
        value.join(around[name]) + (f" (was {earlier[name]})" if name in earlier else "")
        for name, value in _figures(now).items()
        if not (vague and name == "past")
    ]
    yield ", ".join(figures) + "."
    if change and change["direction"]:
        cause = f": {_CAUSES[change['cause']]}" if change["cause"] else ""
        yield f"The rate is clearly {change['direction']}{cause}."
    elif change and change["pass_rate"] is not None:
        yield "The rate shows no clear change."
    elif report["previous_period"] and not before:
        yield "None in the period before."


def _figures(period: PeriodFigures) -> dict[str, str]:
    figures = {"calls": f"{period['calls']:,}"}
    if period["median_tokens"] is not None:
        figures["median"] = short_tokens(period["median_tokens"])
    if period["past_window_share"] is not None:
        figures["past"] = percent(period["past_window_share"])
    if period["pass_rate"] is not None:
        figures["rate"] = percent(period["pass_rate"])
    return figures


def _prompts(group: Group) -> Iterator[str]:
    shares = sorted((group["composition"]["overall"] or {}).items(), key=lambda item: -item[1])
    if parts := [f"{percent(share)} {PART_NAMES[part].lower()}" for part, share in shares if share >= _MIN_PART]:
        yield f"They are {listed(parts)}."


def _depth(group: Group) -> Iterator[str]:
    if len({point["pass_rate"] for point in group["position"]}) < 2:
        return
    if place := group["weakest_position"]:
        yield f"Weakest when the evidence is {'in' if place == 'middle' else 'near'} the {place} of the prompt."
    else:
        yield "No place in the prompt is clearly weakest."
    points = group["position"]
    span = f"{percent(points[0]['low'])} to {percent(points[-1]['high'])} deep"
    span = "start to end" if (points[0]["low"], points[-1]["high"]) == (0, 1) else span
    yield f"From {span}: {', '.join(percent(point['pass_rate']) for point in points)}."


def _dropped(group: Group) -> Iterator[str]:
    names = [
        f'{"the rule " * (item["kind"] == "rule")}"{item["name"]}" ({percent(item["share"])})'
        for item in group["dropped"][:_MAX_LISTED]
    ]
    if names:
        yield f"Most often, of those written on the decorator: {listed(names)}."


def _symptoms(group: Group) -> Iterator[str]:
    names = [f"{item['flag']} ({percent(item['share'])})" for item in group["flag_counts"][:_MAX_LISTED]]
    if names:
        yield f"Scored calls most often show {listed(names)}."
    if not (symptoms := group["symptoms"]):
        return
    if older := symptoms["older_calls"]:
        yield (
            f"The figures on symptoms leave out {count(older, 'call')} that an older version of rotwatch scored, "
            "since its flags measure something else."
        )
    languages = symptoms["unmeasured_languages"]
    if (share := sum(languages.values())) >= _NOTABLE_LANGUAGE_SHARE:
        yield (
            f"{percent(min(share, 1))} of replies are in {listed(list(languages)[:_MAX_LISTED])}, on which the "
            "symptoms were not measured. They may miss more there, or raise more false alarms."
        )


def _gaps(group: Group) -> Iterator[str]:
    cut = group["cut_prompt_calls"]
    gaps = [(cut, "had the prompt cut by the server"), (group["unsized_calls"] - cut, "had no size")]
    if group["unscored_calls"] < group["calls"]:
        gaps.append((group["unscored_calls"], "had no text to score"))
    gaps += [(group["statuses"].get(status, 0), phrase) for status, phrase in _STATUSES.items()]
    if found := [f"{number:,} {phrase}" for number, phrase in gaps if number]:
        yield f"Of {count(group['calls'], 'call')}, {listed(found)}."
