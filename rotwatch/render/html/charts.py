"""The HTML report's charts: the rate by length, by length and depth, and by day."""

from collections.abc import Sequence
from datetime import date, datetime
from math import ceil, floor, nan
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rotwatch.core.text import short_limit, short_tokens
from rotwatch.render.html.svg import COLOURS, drawing, length_axis, panel, position, rate_axis, to_svg
from rotwatch.render.numbers import percent
from rotwatch.render.text_charts import FEW_CALLS, axis_floor
from rotwatch.render.verdicts import headline, rate_name, title, window_size
from rotwatch.report.model import CurvePoint, Group, HeatmapCell, TrendDay, is_vague
from rotwatch.store.alerts.history import AlertEvent

_TOO_FEW_TO_SHADE = 5
_MAX_LABELLED_COLUMNS = 10
_SHADES = ("#f6f4ef", "#f9dfc4", "#f3b58a", "#e0825a", "#b93316", "#7a1d0c")
_FIRST_DARK_SHADE = 4

_MAX_TICKS = 4
_MAX_DOTS = 45
_DAYS_A_YEAR = 365


class LineStyle(NamedTuple):
    """Tells one model from another by shape and dash, as well as by colour."""

    colour: str
    marker: str
    symbol: str  # the marker, as text
    dashes: tuple[float, ...]


LINE_STYLES = (
    LineStyle("blue", "o", "●", ()),
    LineStyle("amber", "s", "■", (4, 1.6)),
    LineStyle("green", "^", "▲", (1, 1.6)),
    LineStyle("violet", "D", "◆", (6, 1.6, 1, 1.6)),
    LineStyle("ink", "v", "▼", (2.5, 2.5)),
)


def curve_chart(group: Group, name: str) -> Markup:
    """The curve with its band and window, over the traffic."""
    edges = [edge for item in (*group["curve"], *group["traffic"]) for edge in (item["low"], item["high"])]
    with drawing(280 if group["curve"] else 150) as figure:
        traffic = panel(figure, bottom=38, height=44 if group["curve"] else 100)
        _draw_traffic(traffic, group)
        length_axis(traffic, edges)
        if group["curve"]:
            rates = panel(figure, bottom=98, height=160)
            length_axis(rates, edges, labelled=False)
            rate_axis(rates, axis_floor(group["curve"], group["line"]))
            _draw_curve(rates, group)
            _draw_window(rates, traffic, group)
        return to_svg(figure, name, f"{rate_name(group)} against prompt length for {title(group)}. {headline(group)}")


def comparison_chart(groups: Sequence[Group], name: str) -> Markup:
    with drawing(220) as figure:
        axes = panel(figure, bottom=38, height=174)
        length_axis(
            axes,
            [point[edge] for group in groups for point in _well_sampled(group["curve"]) for edge in ("low", "high")],
        )
        rate_axis(axes, min(axis_floor(_well_sampled(group["curve"]), group["line"]) for group in groups))
        for group, style in zip(groups, LINE_STYLES, strict=False):
            points = _well_sampled(group["curve"])
            colour = COLOURS[style.colour]
            _draw_band(axes, points, colour)
            rates = [point["pass_rate"] for point in points]
            axes.plot(
                _positions(points),
                rates,
                color=colour,
                marker=style.marker,
                ms=4.5,
                lw=1.5,
                dashes=style.dashes or (None, None),
                clip_on=False,
            )
        return to_svg(figure, name, f"{rate_name(groups[0])} against prompt length for each model")


def _draw_traffic(axes: Axes, group: Group) -> None:
    bins = group["traffic"]
    most = max((item["calls"] for item in bins), default=0) or 1
    axes.bar(
        [position(item["low"]) + 0.04 for item in bins],
        [item["calls"] for item in bins],
        [position(item["high"]) - position(item["low"]) - 0.08 for item in bins],
        align="edge",
        color=COLOURS["bar"],
    )
    axes.set_ylim(0, most * 1.15)
    axes.set_yticks([most * 0.15, most], ["calls", short_tokens(most)])


def _well_sampled(points: Sequence[CurvePoint]) -> Sequence[CurvePoint]:
    """The points from the first to the last bin with enough calls. A thin end's interval would swamp the chart."""
    enough = [at for at, point in enumerate(points) if point["calls"] >= FEW_CALLS]
    return points[enough[0] : enough[-1] + 1] if len(enough) > 1 else points


def _contiguous_runs(points: Sequence[CurvePoint]) -> list[list[CurvePoint]]:
    """Runs of neighbouring bins. Between two runs nothing was measured, so no band is drawn there."""
    runs: list[list[CurvePoint]] = []
    for point in points:
        if not runs or runs[-1][-1]["high"] < point["low"]:
            runs.append([])
        runs[-1].append(point)
    return runs


def _positions(points: Sequence[CurvePoint]) -> list[float]:
    return [position(point["tokens"]) for point in points]


def _draw_band(axes: Axes, points: Sequence[CurvePoint], colour: str) -> None:
    for run in _contiguous_runs(points):
        at = _positions(run)
        at, run = (at, run) if len(run) > 1 else ([at[0] - 0.07, at[0] + 0.07], run * 2)
        lows, highs = zip(*(point["ci"] for point in run), strict=True)
        axes.fill_between(at, lows, highs, color=colour, alpha=0.17, lw=0)


def _draw_curve(axes: Axes, group: Group) -> None:
    points, blue = group["curve"], COLOURS["blue"]
    sampled = _well_sampled(points)
    _draw_band(axes, sampled, blue)
    axes.plot(_positions(points), [point["fitted"] for point in points], color=blue, lw=1, ls=":")
    for run in _contiguous_runs(sampled):
        axes.plot(_positions(run), [point["fitted"] for point in run], color=blue, lw=1.8)
    for at, point in zip(_positions(points), points, strict=True):
        if point not in sampled:
            _draw_band(axes, [point], blue)
        fill = COLOURS["paper"] if point["calls"] < FEW_CALLS else blue
        axes.plot(at, point["pass_rate"], "o", ms=5, mec=blue, mfc=fill, clip_on=False, zorder=4)
    if (line := group["line"]) is not None:
        axes.axhline(line, color=COLOURS["ink"], lw=0.8, dashes=(4, 3))
        place = (_label_position(axes, group, line), line)
        axes.annotate(f"line {percent(line)}", place, (0, -12), textcoords="offset points", ha="center")


def _label_position(axes: Axes, group: Group, line: float) -> float:
    """Where a label under the line is furthest from the dots and the window's mark."""
    start, end = axes.get_xlim()
    reach = (end - start) * 0.12
    mark = group["window"]["tokens"] if group["window"] else group["holds_to"]
    label_at = line - (1 - axes.get_ylim()[0]) * 0.05

    def clearance(at: float) -> float:
        if mark and abs(position(mark) - at) < reach * 1.3:
            return -1
        near = (point for point in group["curve"] if abs(position(point["tokens"]) - at) < reach * 1.3)
        return min((abs(point["pass_rate"] - label_at) for point in near), default=1)

    return max((start + reach * steps for steps in (1, 2, 3, 4, 5)), key=clearance)


def _draw_window(rates: Axes, traffic: Axes, group: Group) -> None:
    start, end = rates.get_xlim()
    if window := group["window"]:
        low, high = position(window["low"]), end if window["high"] is None else position(window["high"])
        rates.axvspan(low, high, color=COLOURS["rot"], alpha=0.11, lw=0)
        if is_vague(window):
            _label_above(rates, (low + high) / 2, f"window {window_size(window)}", "rot")
            return
        tokens, colour, label = window["tokens"], "rot", "window"
    elif group["holds_to"]:
        tokens, colour, label = group["holds_to"], "soft", "no rise to" if group["basis"] == "symptoms" else "holds to"
    else:
        return
    at = min(max(position(tokens), start), end)
    for axes in (rates, traffic):
        axes.axvline(at, color=COLOURS[colour], lw=1.4 if window else 0.8, clip_on=False)
    _label_above(rates, at, f"{label} {short_tokens(tokens) if window else short_limit(tokens)}", colour)


def _label_above(axes: Axes, at: float, text: str, colour: str) -> None:
    start, end = axes.get_xlim()
    share = (at - start) / (end - start)
    axes.annotate(
        text,
        (share, 1),
        (0, 6),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="left" if share < 0.1 else "right" if share > 0.85 else "center",
        color=COLOURS[colour],
        weight="bold",
    )


def heatmap_chart(group: Group, name: str) -> Markup:
    """Each cell also holds its figure, so that colour is not needed to read it."""
    cells = group["heatmap"]
    edges = [edge for cell in cells for edge in (cell["low"], cell["high"])]
    # The darkest shade never stands for a small fall.
    worst = max([0.5, *(1 - cell["pass_rate"] for cell in cells if cell["calls"] >= _TOO_FEW_TO_SHADE)])
    narrow = position(max(edges)) - position(min(edges)) > _MAX_LABELLED_COLUMNS
    with drawing(260) as figure:
        axes = panel(figure, bottom=38, height=210, left=48)
        length_axis(axes, edges)
        axes.set_ylim(1, 0)
        axes.set_yticks([0.1, 0.5, 0.9], ["start", "middle", "end"])
        for cell in cells:
            _draw_cell(axes, cell, worst, upright=narrow)
        return to_svg(figure, name, f"{rate_name(group)} by prompt length and depth of the evidence for {title(group)}")


def _draw_cell(axes: Axes, cell: HeatmapCell, worst: float, *, upright: bool) -> None:
    left, right, top, bottom = position(cell["low"]), position(cell["high"]), cell["depth_low"], cell["depth_high"]
    shade = min(int((1 - cell["pass_rate"]) / worst * len(_SHADES)), len(_SHADES) - 1)
    fill, ink = _SHADES[shade], "#fff" if shade >= _FIRST_DARK_SHADE else "#111"
    if cell["calls"] < _TOO_FEW_TO_SHADE:
        fill, ink = "none", COLOURS["soft"]
    axes.add_patch(Rectangle((left, top), right - left, bottom - top, fc=fill, ec=COLOURS["paper"], lw=1.5))
    axes.text(
        (left + right) / 2,
        (top + bottom) / 2,
        f"{cell['pass_rate'] * 100:.0f}",
        color=ink,
        style="italic" if cell["calls"] < FEW_CALLS else "normal",
        rotation=90 * upright,
        rotation_mode="anchor",
        ha="center",
        va="center",
    )


def trend_chart(group: Group, alerts: Sequence[AlertEvent], name: str) -> Markup:
    days = {date.fromisoformat(day["day"]).toordinal(): day for day in group["trend"]}
    fired = [_ordinal(alert.time) for alert in alerts]
    span = range(min([*days, *map(round, fired)]), max([*days, *map(round, fired)]) + 1)
    rates = [day["pass_rate"] for day in days.values() if day["pass_rate"] is not None]
    with drawing(280 if rates else 150) as figure:
        panels = [panel(figure, bottom=24, height=96)]
        _draw_sizes(panels[0], group, span, days)
        if rates:
            panels.append(panel(figure, bottom=152, height=106))
            rate_axis(panels[1], min(floor(min(rates) * 10) / 10, 0.9), ticks=3)
            _line(panels[1], span, [days[day]["pass_rate"] if day in days else None for day in span], "blue")
        for axes in panels:
            axes.set_xlim(span[0] - 0.7, span[-1] + 0.7)
            axes.set_xticks([])
            axes.vlines(fired, 0, 1, transform=axes.get_xaxis_transform(), color=COLOURS["rot"], lw=1)
        top = panels[-1]
        top.plot(
            fired, [1.07] * len(fired), "v", color=COLOURS["rot"], transform=top.get_xaxis_transform(), clip_on=False
        )
        _date_ticks(panels[0], span)
        return to_svg(figure, name, f"Daily rate and prompt length for {title(group)}, with {len(fired)} alerts")


def _ordinal(time: str) -> float:
    """A day's figures are drawn at its noon."""
    moment = datetime.fromisoformat(time)
    return moment.toordinal() + (moment.hour + 0.5) / 24 - 0.5


def _line(axes: Axes, span: range, values: Sequence[float | None], colour: str, *, dashed: bool = False) -> None:
    """A day without a figure is a gap. A dot keeps a lone day in sight."""
    padded = [None, *values, None]
    alone = [padded[at] is None and padded[at + 2] is None for at in range(len(values))]
    axes.plot(
        span,
        [nan if value is None else value for value in values],
        color=COLOURS[colour],
        lw=1 if dashed else 1.5,
        ls=":" if dashed else "-",
        marker="o",
        ms=2.5,
        markevery=None if len(span) <= _MAX_DOTS and not dashed else alone,
    )


def _draw_sizes(axes: Axes, group: Group, span: range, days: dict[int, TrendDay]) -> None:
    _line(axes, span, [days[day]["median_tokens"] if day in days else None for day in span], "ink")
    _line(axes, span, [days[day]["p90_tokens"] if day in days else None for day in span], "soft", dashed=True)
    if (window := group["window"]) and not is_vague(window):
        axes.axhline(window["tokens"], color=COLOURS["rot"], lw=0.8, dashes=(4, 3))
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda tokens, _: short_tokens(tokens)))
    axes.grid(axis="y")
    axes.annotate("Prompt length", (0, 1), (2, 5), xycoords="axes fraction", textcoords="offset points")


def _date_ticks(axes: Axes, span: range) -> None:
    step = ceil(len(span) / _MAX_TICKS)
    ticks = [date.fromordinal(day) for day in span[step // 2 :: step]]
    labels = [f"{tick:%b %Y}" if len(span) > _DAYS_A_YEAR else f"{tick.day} {tick:%b}" for tick in ticks]
    axes.set_xticks([tick.toordinal() for tick in ticks], labels)
