"""The report in a terminal or a plain file."""

from rich.cells import cell_len

from rotwatch.render import experiments, overview, spending, tables, verdicts
from rotwatch.render.blocks import RenderContext, Step
from rotwatch.render.facts import facts
from rotwatch.render.terminal import Page, Screen, Tone
from rotwatch.render.text_charts import brief_curve, chart, legend, overview_table
from rotwatch.report.model import Group, Report
from rotwatch.report.snippets import to_fill_in

_TONES: dict[str, Tone] = {"rot": "bad", "declining": "warn", "contained": "good", "steady": "good"}
_OVERVIEW_FROM = 3
_OVERVIEW_ROWS = 12
_IN_FULL = 6
_MAX_STEPS = 2
_MAX_ALERTS = 5
_INDENT = 2
_LABEL = 10


def render_text(report: Report, context: RenderContext, screen: Screen) -> str:
    page, groups = Page(screen), report["groups"]
    if context.notice:
        page.say(context.notice, tone="warn")
        page.gap()
    page.say(overview.conclusion(report), tone="strong")
    page.say(overview.scope(report, context))
    if not groups:
        for step in overview.first_steps(report, context):
            page.gap()
            _step(page, step)
    experiments.write_section(page, report["experiments"])
    if groups and report["experiments"]:
        page.heading("Series")
    if len(groups) >= _OVERVIEW_FROM:
        page.gap()
        page.table(overview_table(groups[:_OVERVIEW_ROWS], screen.glyphs))
    if unlisted := groups[_OVERVIEW_ROWS:]:
        page.say(f"And {len(unlisted):,} more: {overview.tally(unlisted)}.")
    for group in groups[:_IN_FULL]:
        _in_full(page, group, report)
    if rest := groups[_IN_FULL:]:
        page.heading(f"{len(rest):,} more in brief; --site and --model show one in full")
        shown: set[str] = set()
        for group in rest:
            _in_brief(page, group, report, shown)
    _flags(page, report)
    _alerts(page, report, context)
    if warnings := overview.missing_data(report):
        page.heading("Missing data")
        for warning in warnings:
            _step(page, warning, label="- ")
    if groups:
        page.gap()
        page.say(overview.method(report) + legend(groups, screen.glyphs), tone="faint")
    return str(page)


def _opening(page: Page, group: Group) -> None:
    page.gap()
    verdict = verdicts.label(group)
    page.say(verdicts.title(group), label=f"{verdict.upper()}  ", tone="strong", tag=_TONES.get(verdict, "strong"))
    page.say(verdicts.headline(group), indent=_INDENT)


def _in_full(page: Page, group: Group, report: Report) -> None:
    _opening(page, group)
    page.gap()
    for number, row in enumerate(chart(group, page.screen.glyphs)):
        page.line((" " * _INDENT + row, "plain" if number else "faint"))
    if group["source"] == "probe" and (depths := tables.depth_table(group)):
        page.gap()
        page.table(depths, indent=_INDENT)
    if group["splits"]:
        page.gap()
        _splits(page, group, report)
    page.gap()
    for number, step in enumerate(verdicts.next_steps(group, _MAX_STEPS)):
        _step(page, step, indent=_INDENT, label=("Also" if number else "Next").ljust(_LABEL))
    for fact in facts(group, report):
        page.say(fact.text, indent=_INDENT, label=fact.label.ljust(_LABEL), tag="faint")


def _in_brief(page: Page, group: Group, report: Report, shown: set[str]) -> None:
    """`shown` gathers the advice so far, so that each kind comes with its lines of code only once."""
    _opening(page, group)
    if curve := brief_curve(group, page.screen.glyphs):
        page.say(curve, indent=_INDENT)
    if group["splits"]:
        _splits(page, group, report)
    for step in verdicts.next_steps(group)[:1]:
        without_code = Step(step.text.removesuffix(to_fill_in(group)))
        _step(page, without_code if step.text in shown else step, indent=_INDENT, label="Next: ")
        shown.add(step.text)


def _splits(page: Page, group: Group, report: Report) -> None:
    page.table(spending.values_table(group, report), indent=_INDENT)
    page.say(spending.VALUES_NOTE, indent=_INDENT, tone="faint")
    page.gap()
    page.table(tables.splits_table(group, report), indent=_INDENT)


def _step(page: Page, step: Step, *, indent: int = 0, label: str = "") -> None:
    page.say(step.text, indent=indent, label=label, tag="strong")
    lines = step.code.split("\n") if step.code else []
    # Code is never wrapped; a long line gives up its indent instead.
    room = page.screen.width - max(map(cell_len, lines), default=0)
    margin = max(min(indent + len(label) + _INDENT, room), indent)
    for line in lines:
        page.line((" " * margin + line, "code"))


def _flags(page: Page, report: Report) -> None:
    found = [
        (group, rows)
        for rank, group in enumerate(report["groups"])
        if (rows := [row for row in tables.flags_of(group, report) if rank < _IN_FULL or row["predictive"]])
    ]
    if not found:
        return
    page.heading(tables.FLAGS_TITLE)
    for group, rows in found:
        for outcome, table in tables.flag_tables(rows).items():
            page.say(f'{verdicts.title(group)}, against "{outcome}"')
            page.table(table)
            page.gap()
    page.say(tables.FLAGS_NOTE, tone="faint")


def _alerts(page: Page, report: Report, context: RenderContext) -> None:
    if not (alerts := overview.period_alerts(report, context)):
        return
    page.heading("Alerts" if len(alerts) <= _MAX_ALERTS else f"{_MAX_ALERTS} of {len(alerts):,} alerts")
    for alert in alerts[:_MAX_ALERTS]:
        page.say(f"{alert.label} {alert.text}", label="- ")
