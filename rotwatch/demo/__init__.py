"""A small application on simulated models: a fall is noticed, tested with a holdout, fixed and confirmed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import rotwatch
from rotwatch import settings
from rotwatch.alerts.check import run_check
from rotwatch.core import clock
from rotwatch.core.clock import DAY
from rotwatch.core.text import round_limit
from rotwatch.demo.application import TrimOptions
from rotwatch.demo.models import ROTTING
from rotwatch.demo.traffic import Simulation
from rotwatch.report.build import build_report
from rotwatch.report.experiment_model import Experiment
from rotwatch.report.experiments import build_experiments
from rotwatch.report.model import Report
from rotwatch.report.options import ReportOptions
from rotwatch.settings import Settings
from rotwatch.store.aggregates.scope import QueryScope
from rotwatch.store.alerts.history import AlertEvent, list_firing
from rotwatch.store.database import Store
from rotwatch.store.records import write_records

# The user's files, variables and alert channels have no say in the demo.
DEMO_SETTINGS = Settings(export=False)

# The days before reviews begin to read more files, then until the team acts, then with the holdout.
QUIET_DAYS, FALLING_DAYS, HOLDOUT_DAYS = 15, 3, 8
FIRST_HOLDOUT, LASTING_HOLDOUT = 0.5, 0.1


class Story(NamedTuple):
    start_us: int
    alerts: list[AlertEvent]  # those that were firing when the team acted
    noticed: Report  # of that day
    budget: int
    tested: tuple[int, Experiment] | None  # the day on which the holdout first showed a gain, and its result
    confirmed: Report  # of the last day
    true_gain: float | None


def fill_store(store: Store, now_us: int | None = None) -> None:
    """Stores the story up to the day on which the fall is noticed, with the verdicts and alerts of a daily check."""
    now = clock.now_us() if now_us is None else now_us
    with _isolated(store) as own:
        _until_noticed(store, own, now)


def tell_story(store: Store, now_us: int) -> Story:
    """Stores the whole story, which ends at `now_us`."""
    acted = now_us - HOLDOUT_DAYS * DAY
    with _isolated(store) as own:
        simulation = _until_noticed(store, own, acted)
        alerts, noticed = list_firing(store), build_report(store, own, ReportOptions.default(acted))
        with settings.using(own):
            measured = rotwatch.budget(ROTTING, "review")
        budget = replace(measured, tokens=round_limit(measured.tokens))
        tested = None
        for day in range(1, HOLDOUT_DAYS + 1):
            end, trimming = acted + day * DAY, TrimOptions(budget, LASTING_HOLDOUT if tested else FIRST_HOLDOUT)
            write_records(store, simulation.run(end - DAY, 1, trimming))
            results = build_experiments(QueryScope.over(store, None, end), own, ReportOptions.default(end))
            if not tested and results and results[0]["verdict"] == "better":
                tested = QUIET_DAYS + FALLING_DAYS + day, results[0]
        run_check(store, own, now_us=now_us, notify=False)
        confirmed = build_report(store, own, ReportOptions.default(now_us))
    true_gain = fmean(simulation.true_gains) if simulation.true_gains else None
    return Story(
        acted - (QUIET_DAYS + FALLING_DAYS) * DAY, alerts, noticed, budget.tokens, tested, confirmed, true_gain
    )


@contextmanager
def _isolated(store: Store) -> Iterator[Settings]:
    # A check drains the spool in its settings' home, which by default is the user's own.
    with TemporaryDirectory() as home:
        yield replace(DEMO_SETTINGS, home=Path(home), db=store.given_url)


def _until_noticed(store: Store, own: Settings, now: int) -> Simulation:
    changed = now - FALLING_DAYS * DAY
    simulation = Simulation(own, changed)
    write_records(store, simulation.run(changed - QUIET_DAYS * DAY, QUIET_DAYS + FALLING_DAYS))
    for days_ago in reversed(range(FALLING_DAYS)):
        run_check(store, own, now_us=now - days_ago * DAY, notify=False)
    return simulation
