from dataclasses import replace

import pytest

from rotwatch import settings
from rotwatch.alerts.causes import CauseAnalysis
from rotwatch.alerts.check import backtest, run_check
from rotwatch.alerts.evaluators import Rise
from rotwatch.core.clock import DAY, HOUR
from rotwatch.core.keys import hash63
from rotwatch.core.types import Call
from rotwatch.store.alerts.counts import Stratum
from rotwatch.store.records import write_records
from tests.support.alert_traffic import World, fill, save_window, simulate
from tests.support.records import START, make_call, make_outcome, stored_calls

USUAL = World()
CHANGE = START + 8 * DAY


def replay(store, rule=None):
    return [event for event in backtest(store, settings.current()) if rule in (None, event.rule)]


def story(store, rule=None):
    return [(event.rule, event.state, event.cause) for event in replay(store, rule)]


@pytest.mark.parametrize(
    ("change", "cause"), [({"length_factor": 5}, "longer_prompts"), ({"odds": 8}, "worse_at_same_length")]
)
def test_one_episode_is_one_alert_with_its_cause_and_one_resolution(store, change, cause):
    fill(store, (USUAL, 0, 8), (World(**change), 8, 10), (USUAL, 10, 13))
    assert story(store) == [("risk_spike", "firing", cause), ("risk_spike", "resolved", "recovered")]
    fired, resolved = replay(store)
    assert CHANGE < fired.time_us < CHANGE + DAY
    assert resolved.time_us > CHANGE + 2 * DAY
    assert fired.value > 2 * fired.baseline
    assert fired.summary.startswith("The share of sessions with")
    assert len(fired.call_ids) == 3
    assert cause == "longer_prompts" or "earlier calls would have given" in fired.explanation
    assert all(stored_calls(store, call_id=call)[0].context_rot_risk for call in fired.call_ids)


@pytest.mark.slow
def test_a_second_episode_is_not_hidden_by_the_first(store):
    worse = World(odds=8)
    fill(store, (USUAL, 0, 8), (worse, 8, 12), (USUAL, 12, 15), (worse, 15, 16))
    assert [event.state for event in replay(store, "risk_spike")] == ["firing", "resolved", "firing"]


@pytest.mark.slow
def test_a_raised_level_does_not_become_the_baseline(store):
    fill(store, (USUAL, 0, 8), (World(odds=8, per_hour=3), 8, 50))
    assert story(store, "risk_spike") == [("risk_spike", "firing", "worse_at_same_length")]


def test_a_retired_model_resolves_without_claiming_a_recovery(store):
    fill(store, (USUAL, 0, 8), (World(odds=8), 8, 9), (World(site="other", per_hour=1), 9, 17))
    assert story(store, "risk_spike")[1] == ("risk_spike", "resolved", "no_traffic")


def test_one_stuck_session_is_one_unit(store):
    fill(store, (USUAL, 0, 9))
    stuck = {"session": "stuck", "context_rot_risk": True, "checks_passed": False, "request_model": "m"}
    write_records(store, [make_call(time_us=CHANGE + turn * HOUR // 20, **stuck) for turn in range(400)])
    assert story(store) == []


@pytest.mark.slow
def test_probes_and_shed_text_do_not_move_the_share(store):
    shed = {"scored": False, "checks_passed": None, "context_rot_risk": False, "flags": ()}
    write_records(store, [replace(call, **shed) for call in simulate(World(per_hour=40), 0, 8, seed=1)])
    write_records(store, [replace(call, source="probe") for call in simulate(World(odds=50), 8, 9, seed=2)])
    fill(store, (USUAL, 0, 9))
    assert story(store) == []


@pytest.mark.slow
def test_a_nightly_batch_is_its_own_baseline(store):
    batch = World(length_factor=8, odds=5, per_hour=60)
    fill(store, (USUAL, 0, 12), *((batch, day + 2 / 24, day + 3 / 24) for day in range(12)))
    assert story(store) == []


@pytest.mark.slow
def test_a_site_can_raise_the_floor_or_switch_a_rule_off(store):
    for site in ("a", "b", "c"):
        fill(store, (World(site=site), 0, 8), (World(site=site, odds=8), 8, 9))
    settings.configure(alerts={"sites": {"a": {"risk_spike": False}, "b": {"risk_spike": {"min_rise": "60%"}}}})
    assert [event.site for event in replay(store, "risk_spike")] == ["c"]


def test_longer_prompts_name_the_part_that_grew(store):
    def with_parts(call):
        parts = dict.fromkeys(("system", "tool_definitions", "history", "last_turn"), 50)
        return replace(call, composition=parts | {"tool_results": call.input_tokens - 200})

    write_records(store, [with_parts(call) for call in simulate(USUAL, 0, 8) + simulate(World(length_factor=5), 8, 9)])
    assert "most in tool results" in replay(store)[0].explanation


@pytest.mark.slow
def test_no_rate_is_quoted_for_lengths_that_earlier_calls_never_had(store):
    fill(store, (USUAL, 0, 8), (World(length_factor=60, odds=4), 8, 9))
    explanation = replay(store)[0].explanation
    assert "Few earlier calls were this long" in explanation
    assert "would have given" not in explanation


def test_a_few_lucky_long_calls_in_the_baseline_do_not_blame_the_model():
    before = [Stratum(12, False, 3000, 300), Stratum(16, True, 4, 0)]
    during = [Stratum(12, False, 100, 10), Stratum(16, True, 100, 40)]
    assert (
        CauseAnalysis(Rise(50, 200, 0.1, (0, 0), (0, 0), []), before, during, None, None, ()).cause == "longer_prompts"
    )


def test_an_event_with_no_past_may_just_be_newly_recorded(store):
    fill(store, (World(per_hour=3), 0, 8), (World(complaint_odds=10), 8, 9))
    (event,) = replay(store, "outcome_spike")
    assert "begun to be recorded" in event.explanation
    assert "alerts accept" in event.advice


def test_a_symptom_is_named_with_the_model_that_brought_it(store):
    fill(store, (World(symptom_odds=1), 0, 8), (World(symptom_odds=8, version="m-2"), 8, 9))
    found = {event.subject: event for event in replay(store, "symptom_spike")}
    assert found["ungrounded_value"].cause == "model_changed"
    assert "from m-1 to m-2" in found["ungrounded_value"].explanation


def test_checks_that_fail_on_short_prompts_are_a_symptom(store):
    fill(store, (World(length_factor=0.05), 0, 8), (World(length_factor=0.05, odds=10), 8, 9))
    assert [(event.rule, event.subject) for event in replay(store)] == [("symptom_spike", "missing_expected")]


@pytest.mark.parametrize(("odds", "name"), [("complaint_odds", "complaint"), ("rating_odds", "thumbs")])
def test_events_and_ratings_spike(store, odds, name):
    fill(store, (World(**{odds: 1}), 0, 8), (World(**{odds: 15}), 8, 9))
    assert [(event.rule, event.subject) for event in replay(store)] == [("outcome_spike", name)]


@pytest.mark.slow
def test_bad_ratings_that_come_in_first_are_no_spike(store):
    fill(store, (World(rating_odds=1, per_hour=30), 0, 8))
    recent = simulate(World(rating_odds=1, per_hour=30), 8, 9)
    write_records(store, [record for record in recent if isinstance(record, Call) or not record.ok])
    assert story(store) == []


def test_outcomes_are_found_by_every_kind_of_target(any_store):
    kinds = ("call_id", "trace_id", "span_id", "session", "response_id", 'tag:a "b".c')
    records = []
    for index in range(60):
        name = f"x{index}"
        keys = {"call_id": name, "trace_id": name, "span_id": name, "session": name, "response_key": hash63(name)}
        records.append(make_call(tags={'a "b".c': name}, **keys))
        kind = kinds[index % len(kinds)]
        target = str(hash63(name)) if kind == "response_id" else name
        records.append(make_outcome(target, target_kind=kind, name="stars", ok=None, value=1 if index < 18 else 5))
    write_records(any_store, records)
    rule = {"measure": "outcome:stars", "above": 0.1, "min_calls": 60}
    settings.configure(outcomes={"stars": {"pass_at_least": 3}}, alerts={"thresholds": {"low": rule}})
    assert [event.value for event in replay(any_store)] == [0.3]


def test_traffic_that_moves_past_the_window(store):
    fill(store, (USUAL, 0, 8), (World(length_factor=3), 8, 9))
    assert story(store, "past_window") == []
    save_window(store, 20_000)
    (event,) = replay(store, "past_window")
    assert "past the observed window of 20k tokens" in event.summary
    assert event.cause == "longer_prompts"


@pytest.mark.parametrize(
    "basis", ["checks", *(pytest.param(b, marks=pytest.mark.slow) for b in ("ratings", "symptoms"))]
)
def test_a_silent_update_that_shrinks_the_window_is_caught_in_a_day(store, basis):
    calls = simulate(World(per_hour=25), 0, 8) + simulate(World(per_hour=25, window=4000, version="m-2"), 8, 9)
    write_records(store, [replace(call, correct=call.checks_passed) for call in calls])
    save_window(store, basis=basis)
    (event,) = replay(store, "window_shrank")
    assert event.cause == "model_changed"
    assert "from m-1 to m-2" in event.explanation
    assert "Test any trimming with a holdout" in event.advice


@pytest.mark.parametrize("change", [{"odds": 8}, {"length_factor": 4}])
@pytest.mark.slow
def test_a_general_fall_or_longer_prompts_leave_the_window_alone(store, change):
    fill(store, (World(per_hour=25), 0, 8), (World(per_hour=25, **change), 8, 9))
    save_window(store)
    assert story(store, "window_shrank") == []


def test_the_first_burst_of_a_rare_symptom_is_not_a_spike(store):
    fill(store, (USUAL, 0, 9))
    burst = {"request_model": "m", "scored": True, "flags": ("degenerate",)}
    write_records(store, [make_call(time_us=CHANGE + index, **burst) for index in range(8)])
    assert story(store) == []
    write_records(store, [make_call(time_us=CHANGE + hour * HOUR, **burst) for hour in range(1, 6)])
    assert replay(store)[0].subject == "degenerate"


@pytest.mark.slow
def test_trimming_prompts_is_not_a_symptom(store):
    fill(
        store,
        (World(length_factor=10, per_hour=30, window=10**9), 0, 8),
        (World(length_factor=0.1, per_hour=30), 8, 10),
    )
    assert story(store) == []


@pytest.mark.slow
def test_real_verdicts_arm_the_window_rules(store):
    fill(store, (World(per_hour=25), 0, 8), (World(per_hour=25, window=3000, version="m-2"), 8, 9))
    assert run_check(store, settings.current(), CHANGE).events == []
    firing = run_check(store, settings.current(), CHANGE + DAY).firing
    assert ("window_shrank", "model_changed") in [(event.rule, event.cause) for event in firing]


@pytest.mark.slow
def test_a_window_shrinks_even_where_short_calls_are_rare(store):
    fill(store, (World(length_factor=2), 0, 8), (World(length_factor=2, window=3000), 8, 11))
    save_window(store)
    save_window(store, 3000, time_us=CHANGE + 2 * DAY)
    assert story(store, "window_shrank") == [("window_shrank", "firing", "worse_at_same_length")]
