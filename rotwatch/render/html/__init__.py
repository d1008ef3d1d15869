"""The report as one HTML file that needs no network."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import log2
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from rotwatch.core.text import printable, short_limit
from rotwatch.core.version import VERSION
from rotwatch.render import experiments, numbers, overview, spending, tables, verdicts
from rotwatch.render.blocks import RenderContext
from rotwatch.render.facts import facts
from rotwatch.render.html.charts import LINE_STYLES, comparison_chart, curve_chart, heatmap_chart, trend_chart
from rotwatch.render.html.effect_chart import effect_chart
from rotwatch.render.text_charts import FEW_CALLS
from rotwatch.report.model import Group, Report
from rotwatch.store.alerts.history import AlertEvent

_MAX_DRAWN = 10  # series with charts, which take some tenths of a second each
_RISK_DOUBLINGS = (-2, 5)  # the scale of the flags' plot: a quarter to 32 times


class SeriesSection(NamedTuple):
    anchor: str
    group: Group
    curve: Markup | None
    heatmap: Markup | None
    trend: Markup | None
    alerts: Sequence[AlertEvent]


class SiteComparison(NamedTuple):
    site: str
    chart: Markup
    members: Sequence[SeriesSection]


def render_html(report: Report, context: RenderContext) -> str:
    groups = report["groups"]
    # The sort is stable, so series that matter alike stay worst first.
    drawn = sorted(sorted(range(len(groups)), key=lambda at: _matters_less(groups[at]))[:_MAX_DRAWN])
    series = [_series(groups[at], f"series-{at + 1}", context) for at in drawn]
    others = [group for at, group in enumerate(groups) if at not in drawn]
    template = _environment().get_template("report.html")
    comparisons = list(_comparisons(series))
    return template.render(report=report, context=context, series=series, others=others, comparisons=comparisons) + "\n"


def _matters_less(group: Group) -> int:
    if group["verdict"] in ("rot", "declining") or group["cause_open"] or group["trimming"]:
        return 0
    return 2 if group["verdict"] == "unknown" else 1


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Markup is escaped already. In other text, control characters could reorder what is around them.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(overview=overview, tables=tables, verdicts=verdicts, facts=facts, spending=spending)
    environment.globals.update(line_styles=LINE_STYLES, few_calls=FEW_CALLS, version=VERSION)
    environment.globals.update(experiments=experiments, effect_chart=effect_chart)
    environment.filters.update(percent=numbers.percent, minute=numbers.minute, limit=short_limit, risk_at=_risk_at)
    return environment


def _series(group: Group, anchor: str, context: RenderContext) -> SeriesSection:
    alerts = [alert for alert in context.alerts if _concerns(alert, group)]
    depths = {cell["depth_low"] for cell in group["heatmap"]}
    return SeriesSection(
        anchor,
        group,
        curve=curve_chart(group, f"{anchor}-curve") if group["curve"] or group["traffic"] else None,
        heatmap=heatmap_chart(group, f"{anchor}-depth") if len(depths) > 1 else None,
        trend=trend_chart(group, alerts, f"{anchor}-trend") if len(group["trend"]) > 1 else None,
        alerts=alerts,
    )


def _concerns(alert: AlertEvent, group: Group) -> bool:
    """Whether it fired on this series, since the first day of its trend."""
    ours = group["source"] == "traffic" and alert.site == group["site"] and alert.model in (None, group["model"])
    return ours and alert.state == "firing" and any(alert.time >= day["day"] for day in group["trend"][:1])


def _comparisons(series: Sequence[SeriesSection]) -> Iterator[SiteComparison]:
    """Only curves that measure the same thing share a chart."""
    alike = defaultdict(list)
    for one in series:
        if (group := one.group)["curve"]:
            alike[group["site"], group["source"], group["basis"], group["outcome"], group["whole_run"]].append(one)
    for (site, *_), members in alike.items():
        charts = -(-len(members) // len(LINE_STYLES)) if len(members) > 1 else 0
        for number in range(charts):
            some = members[number * len(members) // charts : (number + 1) * len(members) // charts]
            yield SiteComparison(site, comparison_chart([one.group for one in some], f"{some[0].anchor}-site"), some)


def _risk_at(ratio: float) -> float:
    """Where a risk ratio sits on the flags' plot, in percent."""
    low, high = _RISK_DOUBLINGS
    return round((min(log2(max(ratio, 2**low)), high) - low) / (high - low) * 100, 1)
