"""Tokens and cost in the report, from simulated rows."""

import json
import random
import re
from pathlib import Path

import pytest

from rotwatch import settings
from rotwatch.core.clock import HOUR, iso, now_us
from rotwatch.render.spending import dollars
from rotwatch.report import gathering
from rotwatch.store.records import write_records
from tests.support.commands import cli_lines, run_cli
from tests.support.records import make_call

PRICE = {"m": {"price": {"input": 3.0, "cached": 0.3, "output": 15.0}}}


def group(*options):
    [found] = json.loads(run_cli("report", "--format", "json", *options).stdout)["groups"]
    return found


def said(*options):
    return " ".join(run_cli("report", *options).stdout.split())


def rotting_calls(count, **values):
    draw, now = random.Random(1), now_us()
    sizes = [round(2 ** draw.uniform(9, 16)) for _ in range(count)]
    return [
        make_call(
            id=f"c{number}",
            time_us=now - HOUR - number,
            input_tokens=size,
            cached_tokens=round(size * draw.random()),
            output_tokens=draw.randrange(400),
            correct=draw.random() < (0.95 if size < 8000 else 0.4),
            **values,
        )
        for number, size in enumerate(sizes)
    ]


def cost_of(calls):
    return sum(3.0 * c.input_tokens - 2.7 * c.cached_tokens + 15.0 * c.output_tokens for c in calls) / 1e6


def test_a_price_that_is_set_later_applies_to_stored_calls(any_store):
    write_records(any_store, calls := rotting_calls(1200))
    unknown = group()["spending"]
    assert (unknown["cost"], unknown["unpriced_calls"], unknown["past_window"]["cost"]) == (None, 1200, None)
    assert unknown["input_tokens"] == sum(call.input_tokens for call in calls)
    settings.configure(models=PRICE)
    found = group()
    assert found["spending"]["cost"] == pytest.approx(cost_of(calls))
    past = [call for call in calls if call.input_tokens > found["window"]["tokens"]]
    assert found["spending"]["past_window"]["cost"] == pytest.approx(cost_of(past), rel=0.01)


@pytest.mark.parametrize("style", ["text", "markdown", "html"])
def test_every_format_says_what_is_known_and_what_is_not(store, style):
    write_records(store, calls := rotting_calls(400, tags={"team": "a"}))
    text = said("--format", style, "--by", "team")
    assert "Unknown, for" in text and "No price is known" in text and "Observed, not tested" in text
    assert not re.search(r"\$\d", text)
    settings.configure(models=PRICE)
    write_records(store, [make_call(time_us=now_us()), make_call(time_us=now_us(), status="error")])
    text = said("--format", style)
    assert f"{dollars(cost_of(calls))} at the price in your settings" in text
    assert "leaves out 1 call of unknown cost" in text and "Calls past the window took" in text


def test_calls_that_were_all_refused_do_not_make_a_model_look_free(store):
    write_records(store, [make_call(time_us=now_us(), status="error"), make_call(time_us=now_us(), input_tokens=9)])
    found = group()["spending"]
    assert (found["cost"], found["priced_calls"], found["unpriced_calls"], found["cached_tokens"]) == (None, 0, 1, None)


def test_a_large_report_scales_a_sample_up_and_says_so(store, monkeypatch):
    monkeypatch.setattr(gathering, "MAX_UNSAMPLED", 1000)
    monkeypatch.setattr(gathering, "_SAMPLE_CALLS", 1000)
    settings.configure(models=PRICE)
    write_records(store, calls := rotting_calls(5000))
    found = group()["spending"]
    assert found["sampled"] and found["priced_calls"] == 5000
    assert found["cost"] == pytest.approx(cost_of(calls), rel=0.1)
    assert "About $" in said()


def test_each_value_has_its_rate_and_cost_and_an_interval_by_session(any_store):
    """In `alike` a session's calls all pass or all fail, so it has as much evidence as it has sessions."""
    now, calls = now_us() - HOUR, []
    for number in range(600):
        session, turn = divmod(number, 20)
        facts = {"time_us": now + number, "input_tokens": 1000 if turn else None}
        calls += [
            make_call(**facts, session=f"a{session}", tags={"v": "alike"}, correct=session % 2 == 0, cost=0.02),
            make_call(**facts, session=f"b{number}", tags={"v": "apart"}, correct=turn % 2 == 0, cost=0.01),
        ]
    write_records(any_store, [*calls, make_call(time_us=now, input_tokens=5)])
    alike, apart, rest = group("--by", "v")["splits"]
    assert [(v["value"], v["pass_rate"], v["spending"]["cost"], v["comparison"]) for v in (alike, apart, rest)] == [
        ("alike", 0.5, pytest.approx(12), "observed"),
        ("apart", 0.5, pytest.approx(6), "observed"),
        (None, None, None, "observed"),
    ]
    assert alike["ci"] == pytest.approx([0.33, 0.67], abs=0.03)
    assert apart["ci"][0] > 0.37 and apart["ci"][1] < 0.63


def test_importing_again_fills_the_new_columns_and_adds_no_row():
    rows = [f"{iso(now_us() - HOUR)};m;{size};true" for size in (900, 900, 1000, 1100)]
    Path("old.csv").write_text("\n".join(["time;model;input_tokens;ok", *rows]))
    costs = ["0,012;800", "$0.5;0", "high;", "0;n/a"]
    Path("new.csv").write_text(
        "\n".join(["time;model;input_tokens;ok;Cost;cached_tokens", *map(";".join, zip(rows, costs, strict=True))])
    )
    run_cli("import", "old.csv")
    assert "cost was left unknown" in run_cli("import", "new.csv").stderr
    run_cli("import", "old.csv")
    found = [(call["cost"], call["cached_tokens"]) for call in cli_lines("calls", "--format", "json")]
    assert sorted(found, key=str) == [(0.012, 800), (0.5, 0), (None, None), (None, None)]


@pytest.mark.parametrize("form", ["json", "csv"])
def test_listed_calls_are_priced_and_an_export_does_not_fix_the_price(store, form):
    def listed(*options):
        return [(call["cost"], call["cost_source"]) for call in cli_lines("calls", "--format", "json", *options)]

    settings.configure(models=PRICE)
    write_records(store, [make_call(id="a", input_tokens=1000), make_call(id="b", time_us=now_us(), cost=0.5)])
    assert listed() == [(0.003, "settings"), (0.5, "stated")]
    Path("calls.txt").write_text(run_cli("calls", "--format", form).stdout)
    run_cli("import", "calls.txt", "--db", "copy.db")
    settings.reset()
    assert listed("--db", "copy.db") == [(None, None), (0.5, "stated")]


@pytest.mark.parametrize(
    ("cost", "shown"),
    [
        (None, "unknown"),
        (0, "$0.00"),
        (0.0000123, "$0.000012"),
        (0.042, "$0.042"),
        (3.456, "$3.46"),
        (12345.6, "$12,346"),
    ],
)
def test_a_small_cost_is_not_rounded_to_nothing(cost, shown):
    assert dollars(cost) == shown
