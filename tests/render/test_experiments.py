import pytest

import rotwatch
from rotwatch import settings
from rotwatch.core.clock import DAY
from rotwatch.render.blocks import RenderContext
from rotwatch.render.experiments import facts, saving
from rotwatch.render.formats import render, summary_text
from rotwatch.render.terminal import Screen
from rotwatch.report.build import build_report
from rotwatch.report.experiment_reasons import points
from rotwatch.report.options import ReportOptions
from rotwatch.store.records import write_records
from tests.support.experiments import sessions
from tests.support.records import START

NAME = "<b>*x*\x1b[31m"


@pytest.fixture
def report(store):
    rotwatch.configure(experiments={"lossy": {"shares": {"control": 0.5, "trimmed": 0.5}}})
    calls = sessions("control", 100, 0.5, name=NAME, cost=0.04) + sessions("trimmed", 100, 0.9, name=NAME, cost=0.03)
    calls += sessions("control", 60, 0.5, name="lossy") + sessions("control", 5, 1, name="young")
    write_records(store, calls)
    return build_report(store, settings.current(), ReportOptions.default(START + 12 * DAY))


@pytest.mark.parametrize("style", ["text", "markdown", pytest.param("html", marks=pytest.mark.slow), "summary"])
def test_every_format_gives_the_verdicts_and_the_saving_and_keeps_names_as_text(report, style):
    context = RenderContext()
    shown = summary_text(report, context) if style == "summary" else render(report, context, style, Screen())
    words = " ".join(shown.replace("\\$", "$").split())
    for sentence in ("+40.0 points of pass rate", "25% less cost", "about $1.00 saved", "contradict their shares"):
        assert sentence in words
    assert "\x1b" not in shown
    if style in ("markdown", "html"):
        assert "<b>*x*" not in shown
    if style != "summary":
        assert ("The effect over time for" if style == "html" else "By (UTC)") in shown
    if style == "text":
        assert max(map(len, shown.splitlines())) <= 80


def test_a_sentence_and_a_table_round_an_interval_alike():
    assert points(0.344504) == points(0.3445)


def test_neither_symptoms_nor_a_few_sessions_are_taken_for_proof(report):
    [result] = [row for row in report["experiments"] if row["verdict"] == "better"]
    holdout = result | {"name": "fit:agent"}
    assert facts(holdout)[-1].text.startswith("Keep the budget")
    assert facts(holdout | {"basis": "symptoms"})[-1].text.startswith("Confirm it")
    unpriced = result | {"cost_ratio": None}
    assert ["chance" in saving(unpriced | {"units": units}) for units in (3, 100)] == [True, False]
