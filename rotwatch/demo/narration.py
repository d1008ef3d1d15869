"""Tells the demo's story in the report's own words, and sets what was planted beside what was found."""

from rotwatch.core.clock import DAY, HOUR
from rotwatch.core.text import short_tokens
from rotwatch.demo import FALLING_DAYS, FIRST_HOLDOUT, HOLDOUT_DAYS, LASTING_HOLDOUT, QUIET_DAYS, Story
from rotwatch.demo.models import PLANTED_WINDOW, ROTTING, STEADY
from rotwatch.demo.traffic import MORE_FILES_AFTER_CHANGE
from rotwatch.notify.messages import title as alert_title
from rotwatch.render import experiments, verdicts
from rotwatch.render.blocks import Table
from rotwatch.render.terminal import Page
from rotwatch.render.text_charts import chart
from rotwatch.report.experiment_reasons import points
from rotwatch.report.model import Group, Report
from rotwatch.store.alerts.history import AlertEvent

_DAYS = QUIET_DAYS + FALLING_DAYS + HOLDOUT_DAYS
_INDENT = 2

NOTICE = (
    f"This traffic is simulated: {_DAYS} days of a small code-review application, run through the real decorator "
    f"against two made-up models. {ROTTING} was built to rot at {short_tokens(PLANTED_WINDOW)} tokens; {STEADY}, never."
)


def narrate(page: Page, story: Story) -> None:
    page.say(NOTICE, tone="warn")
    _noticed(page, story)
    _tested(page, story)
    if story.tested:
        page.heading(f"3. Fixed, from day {story.tested[0] + 1}")
        page.say("Nine sessions in ten are now trimmed. The rest keep the window measured:")
        _fit_line(page, story, LASTING_HOLDOUT)
    for result in story.confirmed["experiments"]:
        page.heading(f"4. Confirmed, on day {_DAYS}" if result["verdict"] == "better" else f"Still open on day {_DAYS}")
        experiments.write_result(page, result)
    page.heading("The planted truth, beside the finding")
    page.table(_truth_table(story))


def _noticed(page: Page, story: Story) -> None:
    page.heading(f"1. Noticed, by day {QUIET_DAYS + FALLING_DAYS}")
    if alert := _main_alert(story):
        page.say(f"{alert_title(alert)}  [{alert.cause}]", tone="bad")
        page.say(alert.summary, indent=_INDENT)
        page.gap()
    group = _group(story.noticed, ROTTING)
    page.say(verdicts.title(group), label=f"{verdicts.label(group).upper()}  ", tone="strong", tag="bad")
    page.say(verdicts.headline(group), indent=_INDENT)
    page.gap()
    for number, row in enumerate(chart(group, page.screen.glyphs)):
        page.line((" " * _INDENT + row, "plain" if number else "faint"))


def _tested(page: Page, story: Story) -> None:
    page.heading(f"2. Tested, from day {QUIET_DAYS + FALLING_DAYS + 1}")
    page.say(
        "Would shorter prompts help? The application trims to the measured budget, keeps the file under review, "
        "and leaves a random half of the sessions whole:"
    )
    _fit_line(page, story, FIRST_HOLDOUT)
    if story.tested:
        day, result = story.tested
        page.say(f"On day {day}, after {result['units'] + result['control_units']} sessions, there is a verdict.")
        page.say(experiments.headline(result), indent=_INDENT)


def _fit_line(page: Page, story: Story, holdout: float) -> None:
    page.line((f"  rotwatch.fit(history, model=model, budget={story.budget}, holdout={holdout}, ...)", "code"))


def _truth_table(story: Story) -> Table:
    rotting, steady = (_group(story.confirmed, model) for model in (ROTTING, STEADY))
    alert, changed = _main_alert(story), story.start_us + QUIET_DAYS * DAY
    rows = [
        (f"{ROTTING} rots at {short_tokens(PLANTED_WINDOW)} tokens", _finding(rotting)),
        (f"{ROTTING} is worst mid-prompt", f"weakest place: {rotting['weakest_position'] or 'none is clear'}"),
        (f"{STEADY} does not rot", _finding(steady)),
        (
            f"After day {QUIET_DAYS}, reviews read {MORE_FILES_AFTER_CHANGE}x the files",
            f"an alert {(alert.time_us - changed) / HOUR:.0f} hours later" if alert else "no alert",
        ),
    ]
    for result in story.confirmed["experiments"]:
        if story.true_gain is not None and result["effect"] is not None:
            found = f"{points(result['effect'])} ({' to '.join(map(points, result['ci']))})"
            rows.append((f"Trimming gains {story.true_gain * 100:.1f} points", found))
    return Table(("Planted in the simulation", "Found by rotwatch"), rows)


def _main_alert(story: Story) -> AlertEvent | None:
    return min(story.alerts, key=lambda event: event.rule != "risk_spike", default=None)


def _group(report: Report, model: str) -> Group:
    return next(group for group in report["groups"] if group["model"] == model)


def _finding(group: Group) -> str:
    return f"{group['verdict']}; window {verdicts.window_cell(group, group)}"
