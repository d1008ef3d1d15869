"""What the report may say on each kind of evidence, and the lines that it gives to paste."""

import json
import re
from pathlib import Path

import pytest

import rotwatch
from rotwatch.core.clock import DAY, now_us
from rotwatch.render.blocks import RenderContext
from rotwatch.render.formats import render, summary_text
from rotwatch.render.terminal import Screen
from rotwatch.report.build import ReportOptions, build_report
from rotwatch.settings.model import Settings
from rotwatch.store.records import write_records
from tests.render.traffic import prose, traffic
from tests.report.traffic import NOW, Traffic, advice_codes
from tests.support.commands import run_cli
from tests.support.records import make_outcome

KEPT = {"prompt": "Which cabin?", "kept_as": "whole"}


def report_of(store, records):
    write_records(store, records)
    return build_report(store, Settings(), ReportOptions.default(now_us()))


def every_format(report):
    texts = [render(report, RenderContext(), style, Screen()) for style in ("text", "markdown", "html", "json")]
    return [" ".join(text.split()) for text in (*texts, summary_text(report, RenderContext()))]


def test_an_observed_fall_is_an_association_in_every_format(store):
    report = report_of(store, traffic())
    assert advice_codes(report["groups"][0])[:2] == ["test_it", "trim"]
    for text in every_format(report):
        assert "holdout=0.1" in text
        assert "Reliable to" not in text
        assert "rot found" not in text


@pytest.mark.parametrize("seed", range(4))
def test_a_limit_is_the_same_in_words_and_code_and_never_rounded_up(store, seed):
    write_records(store, traffic(seed=seed))
    text = prose()
    [stated] = set(re.findall(r"(?:prompts under |tokens \()([\d.]+)k", text))
    [pasted] = re.findall(r"budget=(\d+)", text)
    budget = rotwatch.budget("m", "review", wait=60).tokens
    assert budget - 1000 < round(1000 * float(stated)) == int(pasted) <= budget


def test_a_second_report_on_the_same_calls_says_the_same_of_a_vague_window(store):
    write_records(store, [call for call in traffic(1500, judge="ratings") if not 3000 < call.input_tokens < 40_000])
    first, second = (json.loads(run_cli("report", "--format", "json").stdout)["groups"][0] for _ in range(2))
    assert first["window"]["high"] > 8 * first["window"]["low"]
    assert (second["reason"], second["ruled_out"]) == (first["reason"], first["ruled_out"])


def test_calls_between_the_limit_and_the_window_are_not_said_to_obey_the_limit(store):
    write_records(store, traffic(days=(8, 20)))
    [group] = json.loads(run_cli("report", "--format", "json").stdout)["groups"]
    write_records(store, traffic(200, rots=False, days=(0, 2), seed=1, input_tokens=group["window"]["low"] + 500))
    text = prose()
    assert "CONTAINED" in text
    assert "the latest calls stay inside the window of about" in text


def test_a_few_sessions_among_single_calls_are_not_called_calls(store):
    write_records(store, traffic(session=None) + traffic(12, seed=1))
    text = prose()
    assert "612 calls in 604 independent groups" in text
    assert not any(words in text for words in ("harder calls", "The calls are too brief", "within calls"))


def test_a_series_in_brief_does_not_explain_a_command_that_it_leaves_out(store):
    for seed in range(8):
        write_records(store, traffic(5, judge=None, seed=seed, site=f"site-{seed}"))
    text = prose()
    assert text.count("Set OPENAI_BASE_URL") == text.count("rotwatch probe ") == 7


@pytest.mark.slow
def test_a_fall_in_an_experiment_is_stated_as_one(store):
    report = report_of(store, traffic(source="probe"))
    assert advice_codes(report["groups"][0])[0] == "trim"
    assert "Context rot found" in every_format(report)[0]


@pytest.mark.parametrize("rots", [True, False])
@pytest.mark.slow
def test_symptoms_alone_never_give_an_all_clear(store, rots):
    records = traffic(6000, rots=rots, judge="symptoms", session=None)
    report = report_of(store, records)
    assert report["groups"][0]["verdict"] == ("rot" if rots else "steady")
    for text in every_format(report):
        assert not any(
            words in text.lower() for words in ("reliable to", "reliable tok", "nothing to do", "no context rot")
        )


@pytest.mark.parametrize(
    ("values", "start"),
    [({}, "with rotwatch.context("), ({"session": None}, "rotwatch probe "), (KEPT, "rotwatch replay --site review ")],
)
def test_the_test_fits_what_the_store_holds(store, values, start):
    first = report_of(store, traffic(**values))["groups"][0]["advice"][0]
    assert (first["code"], first["snippet"][: len(start)]) == ("test_it", start)


@pytest.mark.parametrize(
    ("calls", "values", "codes"),
    [
        (300, {}, ["run_probe"]),
        (300, {"scored": True}, ["run_probe", "keep_text"]),
        (10, KEPT, ["run_probe"]),
        (70, KEPT, ["run_replay"]),
        (70, KEPT | {"input_tokens": 40_000}, ["run_probe"]),
        (300, KEPT, ["run_replay", "run_judge"]),
    ],
)
def test_with_no_labels_the_shortest_way_to_a_verdict_comes_first(store, calls, values, codes):
    [group] = report_of(store, traffic(calls, judge=None, **values))["groups"]
    assert advice_codes(group) == [*codes, "record_outcomes"]


def test_fewer_long_prompts_explain_a_rise_even_when_the_median_grew(store):
    made = Traffic()
    for tokens in made.lengths(2000):
        made.call(tokens, time_us=NOW - 10 * DAY, correct=made.passes(tokens))
        made.call(min(1.2 * tokens, 7000), time_us=NOW - DAY, correct=made.chance(0.95))
    change = made.group(store, since=NOW - 7 * DAY)["change"]
    assert (change["direction"], change["cause"], change["median_tokens_ratio"] > 1) == (
        "better",
        "shorter_prompts",
        True,
    )


@pytest.mark.parametrize(
    ("values", "weakest"),
    [
        ({"depth_from_reply": True}, None),
        ({"attention_proxy": 0.1}, None),
        ({"attention_proxy": 0.1, "coverage": 1.0}, "end"),
        ({"attention_proxy": 0.1, "depth_from_reply": False}, "end"),
    ],
)
def test_a_position_comes_only_from_evidence_located_without_the_reply(store, values, weakest):
    made = Traffic()
    for tokens in made.lengths(400):
        depth = made.rng.random()
        made.call(tokens, depth=depth, correct=made.chance(0.4 if depth > 0.8 else 0.95), **values)
    group = made.group(store)
    assert (group["weakest_position"], bool(group["position"]), bool(group["heatmap"])) == (
        weakest,
        *[bool(weakest)] * 2,
    )


@pytest.mark.parametrize(("given", "counts"), [({}, False), ({"depth": 0.9}, True), ({"expected": ["44170"]}, True)])
def test_an_imported_depth_counts_unless_it_was_found_from_the_reply(given, counts):
    row = {"prompt": "The code for plan A is 44170. Which code?", "response": "It is 44170.", "ok": True} | given
    Path("calls.jsonl").write_text(json.dumps(row))
    run_cli("import", "calls.jsonl")
    assert bool(json.loads(run_cli("report", "--format", "json").stdout)["groups"][0]["position"]) == counts


def test_outcomes_that_match_no_call_are_counted(any_store):
    then = now_us() - DAY
    calls = traffic(3, judge=None, call_id="own", tags={"ticket": "7"})
    matching = [("call_id", "0-1"), ("call_id", "own"), ("session", "s-0-0"), ("tag:ticket", "7")]
    targets = [*matching, *((kind, "absent") for kind, _ in matching), ("response_id", "5"), ("trace_id", "t")]
    outcomes = [
        make_outcome(target, id=f"o{at}", target_kind=kind, time_us=then, name="thumbs")
        for at, (kind, target) in enumerate(targets)
    ]
    write_records(any_store, [*calls, *outcomes, make_outcome("on its way", time_us=now_us())])
    report = json.loads(run_cli("report", "--format", "json").stdout)
    assert report["unmatched_outcomes"] == [{"name": "thumbs", "outcomes": 6}]
    assert '6 outcomes of "thumbs" match no stored call' in run_cli("report").stdout


@pytest.mark.slow
def test_the_html_report_draws_the_series_that_matter_and_lists_the_rest(store):
    records = [record for seed in range(14) for record in traffic(4, seed=seed, site=f"site{seed}", days=(0, 0.001))]
    page = render(report_of(store, [*records, *traffic(seed=99)]), RenderContext(), "html", Screen())
    assert page.count('<section class="series"') == 10
    assert "Longer prompts go with" in page.partition('id="others"')[0]
    assert all(f"site{seed}" in page for seed in range(14))
