"""Simulated traffic in which something other than length makes a fall, or hides one."""

import pytest

from rotwatch.core.clock import DAY, SECOND
from rotwatch.report import confounders
from rotwatch.settings.model import OutcomeSettings, Settings
from tests.report.traffic import CLIFF, Traffic, finds_cliff
from tests.support.records import START

EVERY_EXPLANATION = {"session", "turn", "earlier_failures", "date"}


def chats(sessions, result, goes_on=lambda ok: 0.88, first=lambda traffic: 2 ** traffic.rng.uniform(10, 13)):
    """`result(traffic, turn, tokens, results so far)` gives each call's `correct`."""
    traffic = Traffic()
    for name in range(sessions):
        tokens, results, start = first(traffic), [], START + traffic.rng.randrange(2 * DAY)
        while len(results) < 30 and (not results or traffic.chance(goes_on(results[-1]))):
            results.append(result(traffic, len(results), tokens, results))
            traffic.call(tokens, session=f"s{name}", time_us=start + len(results) * SECOND, correct=results[-1])
            tokens += 2 ** traffic.rng.uniform(8, 11)
    return traffic


def verdict_of(group):
    return group["verdict"], group["reason"]["code"]


def test_real_rot_lists_what_it_survived(sqlite_store):
    group = chats(150, lambda traffic, turn, tokens, _: traffic.passes(tokens)).group(sqlite_store)
    assert finds_cliff(group)
    assert (set(group["ruled_out"]), group["open"], group["evidence"]) == (EVERY_EXPLANATION, [], "within_session")


def test_later_turns_that_are_harder_are_no_rot(sqlite_store):
    group = chats(200, lambda traffic, turn, *_: traffic.chance(0.95 - 0.04 * min(turn, 15))).group(sqlite_store)
    assert (*verdict_of(group), group["window"]) == ("confounded", "by_turn", None)
    assert "turn" not in group["ruled_out"]


def test_sessions_that_never_recover_are_no_rot(sqlite_store):
    group = chats(200, lambda traffic, turn, tokens, before: traffic.chance(0.92 if all(before) else 0.5)).group(
        sqlite_store
    )
    assert verdict_of(group) == ("confounded", "after_failures")


def test_length_that_follows_from_the_turn_leaves_the_cause_open(sqlite_store):
    traffic = Traffic()
    for name in range(40):
        for turn in range(12):
            traffic.call(1500 * (turn + 1), session=f"s{name}", correct=traffic.passes(1500 * (turn + 1)))
    group = traffic.group(sqlite_store)
    assert (*verdict_of(group), group["open"], group["cause_open"]) == ("unknown", "unconfirmed", ["turn"], True)
    assert (group["reason"]["times_more"] > 3, group["reason"]["needs_units"], group["holds_to"]) == (True, None, None)


def two_days(gap):
    """The second day has the long prompts and the failures."""
    traffic = Traffic()
    for day, rate in enumerate((0.95, 0.6)):
        for number, tokens in enumerate(traffic.lengths(400, 9 + 3 * day, 13 + 3 * day)):
            traffic.call(tokens, time_us=START + day * DAY + number * gap, correct=traffic.chance(rate))
    return traffic


@pytest.mark.parametrize("gap", [SECOND, 0], ids=["times", "dates alone"])
def test_a_bad_release_that_also_lengthened_the_prompts_is_no_rot(sqlite_store, gap):
    assert verdict_of(two_days(gap).group(sqlite_store)) == ("confounded", "by_date")


def test_a_release_and_later_turns_do_not_shield_each_other(sqlite_store):
    traffic = Traffic()
    for name in range(150):
        day, first = name % 2, 2 ** traffic.rng.uniform(10, 11)
        for turn in range(8):
            when, rate = START + day * DAY + (100 * name + turn) * SECOND, 0.98 - 0.25 * day - 0.05 * turn
            traffic.call(
                first * 2 ** (2 * day + 0.4 * turn), session=f"s{name}", time_us=when, correct=traffic.chance(rate)
            )
    group = traffic.group(sqlite_store)
    assert (group["verdict"], {"turn", "date"} & set(group["ruled_out"])) == ("confounded", set())
    assert "together" in group["reason"]["text"]


def test_the_day_of_an_import_explains_nothing(sqlite_store):
    group = two_days(gap=1).group(sqlite_store)
    assert (group["verdict"], group["ruled_out"], group["open"]) == ("rot", [], [])


def rated(good_share, bad_share, name="thumbs", after=0.85):
    """The shares give the chance that a short and a long call are rated."""
    traffic = Traffic()
    for tokens in traffic.lengths(2000):
        ok, call = traffic.passes(tokens, 0.85, after), traffic.call(tokens)
        if traffic.chance((good_share if ok else bad_share)[tokens >= CLIFF]):
            traffic.outcome(call.id, name=name, ok=ok)
    return traffic


def test_happy_users_who_stop_rating_are_no_rot(sqlite_store):
    assert verdict_of(rated((0.6, 0.1), (0.6, 0.6)).group(sqlite_store)) == ("confounded", "who_rates")


def test_unhappy_users_who_rate_more_leave_the_cause_open(sqlite_store):
    group = rated((0.2, 0.2), (0.2, 1)).group(sqlite_store)
    assert (group["verdict"], group["open"]) == ("unknown", ["who_rates"])


def test_rot_survives_ratings_that_are_given_evenly(sqlite_store):
    group = rated((0.4, 0.4), (0.4, 0.4), after=0.5).group(sqlite_store)
    assert (group["verdict"], group["ruled_out"]) == ("rot", ["who_rates"])


def test_the_judge_may_rate_more_of_the_long_calls(sqlite_store):
    group = rated((0.2, 0.9), (0.2, 0.9), name="judge", after=0.5).group(sqlite_store)
    assert (group["verdict"], group["open"]) == ("rot", [])


def test_who_rates_is_no_question_for_events(sqlite_store):
    settings = Settings(outcomes={"thumbs": OutcomeSettings(kind="event")})
    group = rated((0, 0), (0.2, 1)).group(sqlite_store, settings)
    assert (group["verdict"], group["ruled_out"], group["open"]) == ("rot", [], [])


def test_steady_says_when_long_calls_go_unrated(sqlite_store):
    group = rated((0.9, 0.5), (0.9, 0.5)).group(sqlite_store)
    assert (group["verdict"], group["open"]) == ("steady", ["who_rates"])


def test_rot_is_found_but_only_observed_where_users_go_on_until_it_goes_well(sqlite_store):
    traffic = chats(
        300,
        lambda traffic, turn, tokens, _: traffic.passes(tokens),
        goes_on=lambda ok: 0.5 if ok else 0.95,
        first=lambda traffic: 2 ** traffic.rng.uniform(10, 15),
    )
    group = traffic.group(sqlite_store)
    assert (finds_cliff(group), group["evidence"]) == (True, "observed")


def test_rot_is_found_with_the_session_open_where_users_always_stop_at_a_good_answer(sqlite_store):
    traffic = chats(
        700,
        lambda traffic, turn, tokens, _: traffic.passes(tokens) and traffic.chance(0.7),
        goes_on=lambda ok: 0 if ok else 0.9,
        first=lambda traffic: 2 ** traffic.rng.uniform(10, 15),
    )
    group = traffic.group(sqlite_store)
    assert (finds_cliff(group), group["evidence"], group["open"]) == (True, "observed", ["session"])


def test_users_who_give_up_do_not_turn_hard_sessions_into_rot(sqlite_store):
    traffic = Traffic()
    for name in range(400):
        hardness = traffic.rng.random()
        for turn in range(8):
            ok = traffic.chance(0.98 - 0.5 * hardness)
            traffic.call(2 ** (9 + 4 * hardness + turn / 2), session=f"s{name}", correct=ok)
            if not ok and traffic.chance(0.6):
                break
    assert verdict_of(traffic.group(sqlite_store)) == ("confounded", "within_units")


def test_an_easy_task_with_long_prompts_does_not_hide_rot(any_store):
    traffic = Traffic()
    for task, low, rate in (("hard", 10, 0.68), ("easy", 12.3, 0.99)):
        for tokens in traffic.lengths(700, low, low + 2):
            traffic.call(tokens, tags={"task": task}, correct=traffic.passes(tokens, rate, 0.7 * rate))
    group = traffic.group(any_store)
    assert (group["verdict"], group["ruled_out"], group["reason"]["tag"]) == ("rot", ["tag:task"], "task")
    assert group["window"]["low"] <= CLIFF <= group["window"]["high"]
    assert "hidden" in group["reason"]["caveat"]


@pytest.mark.parametrize("sessions", [8, 400])
def test_no_more_rows_are_held_than_the_limit(sqlite_store, monkeypatch, sessions):
    traffic, read, sizes = Traffic(), confounders.read_trials, []
    for tokens in traffic.lengths(1600):
        traffic.call(tokens, session=f"s{traffic.rng.randrange(sessions)}", correct=traffic.passes(tokens))

    def counting(*arguments, **options):
        found = read(*arguments, **options)
        sizes.extend(len(rows.numbers["unit"]) for rows in found.values())
        return found

    monkeypatch.setattr(confounders, "_MAX_ROWS", 400)
    monkeypatch.setattr(confounders, "read_trials", counting)
    traffic.group(sqlite_store)
    assert 100 < max(sizes) < 500


def test_turns_are_numbered_among_all_calls_where_few_are_rated(any_store):
    def result(traffic, turn, tokens, _):
        return traffic.chance(0.95 if turn < 8 else 0.2) if traffic.chance(0.04) else None

    assert verdict_of(chats(700, result).group(any_store)) == ("confounded", "by_turn")


def test_who_rates_is_asked_of_whole_sessions_too(any_store):
    traffic = Traffic()
    for name, tokens in enumerate(traffic.lengths(600)):
        for share in (0.9, 1):
            traffic.call(share * tokens, session=f"s{name}")
        if not (ok := traffic.chance(0.8)) or traffic.chance(0.9 if tokens < CLIFF else 0.1):
            traffic.outcome(f"s{name}", name="solved", ok=ok, target_kind="session")
    group = traffic.group(any_store)
    assert (*verdict_of(group), group["whole_run"]) == ("confounded", "who_rates", True)
