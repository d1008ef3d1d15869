"""A simulated judge, corrected by true labels on a random part of its calls."""

import pytest

from rotwatch.core.clock import DAY
from rotwatch.core.errors import InputError
from rotwatch.render.facts import facts
from rotwatch.settings.model import OutcomeSettings, Settings
from tests.report.traffic import CLIFF, NOW, Traffic
from tests.support.records import START

pytestmark = pytest.mark.slow  # each test simulates a run of traffic

AUDITED = Settings(outcomes={"judge": OutcomeSettings(audited_by="review", pass_at_least=0.5)})


def judged(after, flips, audited=lambda number, tokens: number % 5 == 0, calls=1200):
    """The judge gives scores. On long prompts it turns the true result `flips` into its opposite, mostly."""
    traffic = Traffic()
    for number, tokens in enumerate(traffic.lengths(calls)):
        ok = traffic.passes(tokens, 0.9, after)
        call = traffic.call(
            tokens, time_us=START + number % 3 * DAY // 2 + number * 10**6, tags={"tier": "ab"[number % 2]}
        )
        passed = ok != (tokens >= CLIFF and ok == flips and traffic.chance(0.85))
        traffic.outcome(call.id, name="judge", ok=None, value=0.9 if passed else 0.1)
        if audited(number, tokens):
            traffic.outcome(call.id, name="review", ok=ok)
    return traffic


def test_a_judge_that_fails_good_long_answers_makes_no_rot(sqlite_store):
    traffic = judged(after=0.9, flips=True)
    assert (
        traffic.group(sqlite_store, Settings(outcomes={"judge": OutcomeSettings(pass_at_least=0.5)}))["verdict"]
        == "rot"
    )
    group = traffic.group(sqlite_store, AUDITED, by="tier")
    assert (group["verdict"] in ("steady", "unknown"), group["audited_by"], group["audits"]) == (True, "review", 240)
    rates = [group["period"]["pass_rate"], *(part["pass_rate"] for part in (*group["trend"], *group["splits"]))]
    assert rates == pytest.approx([0.9] * len(rates), abs=0.07)
    assert group["period"]["judged"] == group["judged"] == 1200


def test_a_corrected_count_is_not_stated_as_the_judges_own(sqlite_store):
    report = judged(after=0.9, flips=True).report(sqlite_store, AUDITED)
    outcomes = dict(facts(report["groups"][0], report))["Outcomes"]
    assert '"judge" (a rating): once corrected, failed by about' in outcomes


def test_a_lenient_judge_hides_no_rot(any_store):
    group = judged(after=0.45, flips=False).group(any_store, AUDITED, outcome="judge", since=NOW - 2 * DAY - DAY // 2)
    assert group["verdict"] == "rot"
    assert group["window"]["low"] <= CLIFF <= group["window"]["high"]
    assert group["curve"][-1]["ci"][0] < 0.45 < group["curve"][-1]["ci"][1] < 0.7
    assert group["previous"]["pass_rate"] == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize(
    "audited",
    [lambda number, tokens: False, lambda number, tokens: number < 20, lambda number, tokens: tokens < 2000],
    ids=["none", "twenty", "only of short calls"],
)
def test_too_few_audits_give_no_verdict(sqlite_store, audited):
    group = judged(0.9, True, audited, calls=300).group(sqlite_store, AUDITED, outcome="judge")
    assert (group["verdict"], group["reason"]["code"], group["window"]) == ("unknown", "few_audits", None)
    assert f"Only {group['audits']} of these calls were audited" in group["reason"]["text"]


def test_an_event_cannot_be_audited():
    with pytest.raises(InputError, match="corrects a rating"):
        OutcomeSettings(kind="event", audited_by="review")
