"""What every format says of an experiment, and its effect over time in characters."""

from collections.abc import Sequence
from datetime import datetime

from rotwatch.analysis.experiments import MIN_UNITS
from rotwatch.core.text import short_limit
from rotwatch.render.blocks import Fact, Table
from rotwatch.render.numbers import count, minute, percent
from rotwatch.render.spending import dollars
from rotwatch.render.terminal import Glyphs, Page, Tone
from rotwatch.report.experiment_model import EffectPoint, Experiment, is_holdout
from rotwatch.report.experiment_reasons import points
from rotwatch.report.trimming import is_unconfirmed

MEANINGS = {
    "better": "The arm passes more often than the control.",
    "no_worse": "Any loss is smaller than the margin.",
    "worse": "The arm passes less often than the control.",
    "running": "There is too little evidence so far.",
    "broken": "The arms cannot be compared, so there is no verdict.",
}
METHOD = "An experiment's interval is 95% over all looks together, so you can read it every day and stop at any time."

_TONES: dict[str, Tone] = {"worse": "bad", "broken": "warn", "better": "good", "no_worse": "good"}
_IN_FULL = 6
_CHART_ROWS = 5
_PLOT = 31
_ROW = "{:>12} {:>9} {:>7}  {}"
_INDENT = 2
_LABEL = 10


def verdict_name(result: Experiment) -> str:
    return result["verdict"].replace("_", " ")


def title(result: Experiment) -> str:
    return f"{result['name']}: {result['arm']} against {result['control']}"


def headline(result: Experiment) -> str:
    """The reason without its caveats, which `facts` gives."""
    text = result["reason"]["text"]
    for caveat in reversed(result["caveats"]):
        text = text.removesuffix(f" {caveat['text']}")
    return text


def conclusion(results: Sequence[Experiment]) -> str:
    """A few words on the gravest verdict, for a title. Nothing while all are running."""
    phrases = {
        "worse": "does worse than its control",
        "broken": "cannot be compared with its control",
        "better": "does better than its control",
        "no_worse": "does no worse than its control",
    }
    for verdict, phrase in phrases.items():
        if found := sum(result["verdict"] == verdict for result in results):
            arms = "an experiment's arm" if len(results) == 1 else f"{found:,} of {len(results):,} experiment arms"
            return f"{arms} {phrase if found == 1 else phrase.replace('does', 'do').replace('its', 'their')}"
    return ""


def facts(result: Experiment) -> list[Fact]:
    found = [Fact("Caution", caveat["text"]) for caveat in result["caveats"]]
    if result["pass_rate"] is not None and result["control_pass_rate"] is not None:
        noun = "prompt" if result["paired"] else "session"
        basis = f'"{result["outcome"]}"' if result["outcome"] else result["basis"]
        own = f"{percent(result['pass_rate'])} in {count(result['units'], noun)}"
        control = f"{percent(result['control_pass_rate'])} in the control's {result['control_units']:,}"
        waiting = f" Not yet ended: {result['open_units']:,}." if result["open_units"] else ""
        found.append(Fact("Pass rate", f"{own}, against {control}{f', by {basis}' if basis else ''}.{waiting}"))
    if result["verdict"] != "broken" and (saved := saving(result)):
        found.append(Fact("Saving", saved))
    if (step := _next_step(result)) is not None:
        found.append(Fact("Next", step))
    return found


def saving(result: Experiment) -> str:
    tokens, cost, interval = result["tokens_ratio"], result["cost_ratio"], result["cost_ratio_ci"]
    if tokens is None and cost is None:
        return ""
    changes = [f"{_change(tokens, 'fewer')} prompt tokens"] if tokens is not None else []
    if cost is not None:
        changes.append(f"{_change(cost, 'less')} cost")
        changes[-1] += f" ({' to '.join(_change(end, 'less') for end in interval)})" if interval else ""
    text = f"{' and '.join(changes)} for each {'prompt' if result['paired'] else 'session'}."
    if cost is None:
        if min(result["units"], result["control_units"]) < MIN_UNITS and not result["paired"]:
            text += " That may be chance."
        # A replay does not meet the cache as traffic does, so it states no cost.
        return text if result["paired"] else f"{text} The cost is unknown; give the model a `price` in the settings."
    if not interval or interval[0] <= 1 <= interval[1]:
        text += " That difference in cost may be chance."
    elif (saved := result["saved_cost"]) is not None:
        text += f" So far: about {dollars(abs(saved))} {'saved' if saved >= 0 else 'extra'}."
    return text + " Changing a prompt's start can break the provider's cache." * (
        tokens is not None and tokens < 1 < cost
    )


def overview_table(results: Sequence[Experiment]) -> Table:
    rows = [
        (
            verdict_name(result),
            f"{result['name']}: {result['arm']}",
            "-" if result["effect"] is None or result["verdict"] == "broken" else points(result["effect"]),
            "-" if result["ci"] == [-1, 1] or result["verdict"] == "broken" else _interval(result["ci"]),
            "unknown" if result["cost_ratio"] is None else f"{result['cost_ratio'] - 1:+.0%}",
        )
        for result in results
    ]
    return Table(("Verdict", "Experiment and arm", "Points", "Interval", "Cost"), rows, (2, 3, 4))


def history_table(result: Experiment) -> Table:
    rows = [
        (minute(point["time"]), f"{_units(point):,}", points(point["effect"]), _interval(point["ci"]))
        for point in result["history"]
    ]
    return Table(("By (UTC)", "Sessions", "Points", "Interval"), rows, (1, 2, 3))


def has_chart(result: Experiment) -> bool:
    return len(result["history"]) > 1 and result["verdict"] != "broken"


def axis_range(result: Experiment) -> tuple[float, float]:
    """Holds zero, the margin and the last interval with room to spare. Early intervals may run off it."""
    low, high = min(result["ci"][0], -result["margin"]), max(result["ci"][1], 0)
    room = max((result["ci"][1] - result["ci"][0]) / 2, 0.02)
    return max(round(low - room, 2), -1), min(round(high + room, 2), 1)


def chart(result: Experiment, glyphs: Glyphs) -> list[str]:
    """A heading, and a row for each of a few looks: the effect on its interval, against zero."""
    if not has_chart(result):
        return []
    history, (start, end) = result["history"], axis_range(result)
    shown = sorted({round((len(history) - 1) * row / (_CHART_ROWS - 1)) for row in range(_CHART_ROWS)})

    def column(effect: float) -> int:
        return round((min(max(effect, start), end) - start) / (end - start) * (_PLOT - 1))

    ends = f"{start * 100:+.0f}", f"{end * 100:+.0f}"
    rows = [_ROW.format("By (UTC)", "Sessions", "Points", ends[0].ljust(_PLOT - len(ends[1])) + ends[1])]
    for point in map(history.__getitem__, shown):
        cells = [" "] * _PLOT
        low, high = map(column, point["ci"])
        cells[low : high + 1] = glyphs.line * (high + 1 - low)
        cells[column(0)], cells[column(point["effect"])] = glyphs.mark, glyphs.point
        when = look_label(result, point)
        rows.append(_ROW.format(when, f"{_units(point):,}", points(point["effect"]), "".join(cells)))
    return rows


def write_section(page: Page, results: Sequence[Experiment]) -> None:
    """For a terminal."""
    if not results:
        return
    page.heading("Experiments")
    if len(results) > 2:
        page.table(overview_table(results))
    for result in results[:_IN_FULL]:
        page.gap()
        write_result(page, result)
    page.gap()
    if rest := len(results[_IN_FULL:]):
        page.say(f"The other {rest:,} are in full in the Markdown, HTML and JSON formats.")
    page.say(method(results, page.screen.glyphs), tone="faint")


def method(results: Sequence[Experiment], glyphs: Glyphs) -> str:
    """Nothing for replays alone, which are looked at once."""
    if all(result["paired"] for result in results):
        return ""
    return METHOD + f" In the charts, {glyphs.mark} is no effect." * any(map(has_chart, results))


def write_result(page: Page, result: Experiment) -> None:
    tone = _TONES.get(result["verdict"], "strong")
    page.say(title(result), label=f"{verdict_name(result).upper()}  ", tone="strong", tag=tone)
    page.say(headline(result), indent=_INDENT)
    page.gap()
    for number, row in enumerate(chart(result, page.screen.glyphs)):
        page.line((" " * _INDENT + row, "plain" if number else "faint"))
    page.gap()
    for fact in facts(result):
        page.say(fact.text, indent=_INDENT, label=fact.label.ljust(_LABEL), tag="faint")


def summary_lines(result: Experiment) -> list[str]:
    """For a message."""
    saved = [] if result["verdict"] == "broken" else [saving(result)]
    return [f"{verdict_name(result).upper()}: {title(result)}", result["reason"]["text"], *filter(None, saved)]


def look_label(result: Experiment, point: EffectPoint) -> str:
    """As exact as the experiment's length calls for."""
    first, last = (datetime.fromisoformat(result["history"][end]["time"]) for end in (0, -1))
    moment, length = datetime.fromisoformat(point["time"]), last - first
    if length.days >= _CHART_ROWS:
        return f"{moment.day} {moment:%b}"
    return f"{moment:%H:%M:%S}" if length.total_seconds() < 600 else f"{moment.day} {moment:%b %H:%M}"


def _next_step(result: Experiment) -> str | None:
    costs_more = (result["cost_ratio_ci"] or [0])[0] > 1
    if result["verdict"] == "worse":
        limit = f" of {short_limit(result['budget'])}" if result["budget"] else ""
        if is_holdout(result["name"]):
            return f"Stop applying the budget{limit} here, or try a larger one."
        return f"Do not apply the budget{limit} here." if result["paired"] else "Go back to the control."
    if is_unconfirmed(result):
        return "Confirm it with an outcome or checks before you rely on it."
    if result["verdict"] == "no_worse" and costs_more:
        return "It costs more and shows no gain, so keep it only if you have another reason to."
    if result["verdict"] in ("better", "no_worse") and is_holdout(result["name"]):
        return "Keep the budget. A small holdout keeps the window measured."
    return None


def _change(ratio: float, less: str) -> str:
    return f"{abs(1 - ratio):.0%} {less if ratio <= 1 else 'more'}"


def _interval(ends: Sequence[float]) -> str:
    return f"{points(ends[0])} to {points(ends[1])}"


def _units(point: EffectPoint) -> int:
    return point["units"] + point["control_units"]
