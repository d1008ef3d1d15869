import json
import re
from collections import Counter

import pytest

import rotwatch
from tests.probe.replay.desk import at, day_of, reader, run_json, short_call, write
from tests.support.commands import cli_lines, run_cli
from tests.support.provider import Answer


def padded(provider):
    return [request.body for request in provider.requests if len(request.body["messages"]) > 2]


@pytest.mark.slow
def test_the_window_reaches_the_budget_and_the_later_report(provider):
    rotwatch.configure(store_text="all")
    run_cli("import", write(short_call(number, ok=False) for number in range(40)))
    provider.default = reader(lost_past=1100)
    found = run_json("replay", *at(provider), "--pad-to", "3200", "--samples", 30)
    (group,) = found["groups"]
    assert (group["site"], group["verdict"], group["evidence"]) == ("desk", "rot", "experiment")
    assert 500 < group["window"]["tokens"] < 1600
    assert [row["agreed"] for row in found["replay"]["lengths"]] == [30, 30, 30, 30, 0, 0]
    assert rotwatch.budget("m", "desk").tokens == group["window"]["low"]
    later = {each["source"]: each for each in run_json("report")["groups"]}
    assert (later["probe"]["window"], later["traffic"]["calls"]) == (group["window"], 40)
    assert "agreement" not in later["traffic"]["reason"]["text"]
    assert "A pass here is agreement" in run_cli("report", "--format", "markdown").stdout
    # Text is kept here, but not text that mixes users, which `forget` could not reach.
    assert {
        (call["prompt"], call["response"]) for call in cli_lines("calls", "--source", "probe", "--format", "json")
    } == {(None, None)}


def test_padding_is_the_sites_other_traffic_without_the_answer(provider):
    calls = [short_call(number) for number in range(4)]
    answers = {str(day_of(100_002 + 5 * number)) for number in range(4)}
    giveaway = [{"role": "user", "content": f"Hello there. I heard of days {', '.join(answers)}. {'So long. ' * 300}"}]
    own_session = [{"role": "user", "content": "Said in the first session. " * 100}]
    others = [short_call(9, messages=giveaway), short_call(0, messages=own_session)]
    provider.default = reader()
    path = write([*calls, *others, short_call(20, site="bank", response="Bank secret.")])
    result = run_cli("replay", path, *at(provider), "--pad-to", "300,600")
    assert result.stderr.splitlines()[1].startswith("Padding mixes your users' text")
    assert "Left out bank: it has no other session" in result.stderr
    assert len(padded(provider)) == 8
    for body in padded(provider):
        system, *padding, question = body["messages"]
        order = int(re.search(r"\d+", question["content"])[0])
        assert [system, question] == calls[(order - 100_002) // 5]["messages"]
        assert [message["role"] for message in padding] == ["user", "assistant"] * (len(padding) // 2)
        assert not re.search(rf"{day_of(order)}|Bank|help desk", str(padding))
        assert order != 100_002 or "first session" not in str(padding)


@pytest.mark.slow
def test_a_label_is_not_padded_with_examples_of_all_the_others(provider):
    def ticket(number):
        messages = [
            {"role": "system", "content": "Say billing or shipping."},
            {"role": "user", "content": f"T{number}"},
        ]
        return short_call(number, messages=messages, response=("billing", "shipping")[number % 2])

    provider.default = lambda body: ("billing", "shipping")[int(body["messages"][-1]["content"][1:]) % 2]
    run_json("replay", write(map(ticket, range(8))), *at(provider), "--pad-to", "60,100", "--samples", 2)
    assert len(padded(provider)) == 4
    assert not re.search("billing|shipping", str([body["messages"][1:] for body in padded(provider)]))


@pytest.mark.slow
def test_it_resumes_without_keeping_text_and_whatever_has_arrived_since(provider, store):
    rotwatch.configure(store_text="all")
    run_cli("import", write(map(short_call, range(6))))
    command = ("replay", *at(provider), "--pad-to", "300,600", "--samples", 4, "--concurrency", 1)
    provider.default = reader()
    provider.script(*[reader()] * 5, Answer("no", status=401))
    run_cli(*command, status=3)
    run_cli("import", write(map(short_call, range(6, 30))))
    found = run_json(*command)
    assert [row["agreed"] for row in found["replay"]["lengths"]] == [4, 4, 4]
    assert len(provider.requests) == 4 * 4 + 1
    assert "nothing is sent" in run_cli(*command).stderr
    stored = json.dumps([call["tags"] for call in cli_lines("calls", "--source", "probe", "--format", "json")])
    assert not any(f'"{day_of(100_002 + 5 * number)}"' in stored for number in range(6))


@pytest.mark.slow
def test_harder_prompts_among_the_bare_ones_do_not_pass_for_rot(provider):
    """The longer bare prompts get a random answer at every length, and the shorter ones never do."""

    def call(number):
        found = short_call(number)
        found["messages"][0]["content"] += " Hard case." * 120 * (number % 2)
        return found

    asked = Counter()

    def answer(body):
        asked[question := body["messages"][-1]["content"]] += 1
        is_hard = "Hard" in body["messages"][0]["content"]
        return Answer(f"Day {asked[question]}." if is_hard else "Day 77.", usage=False)

    provider.default = answer
    (group,) = run_json("replay", write(map(call, range(60))), *at(provider), "--pad-to", "1k,2k")["groups"]
    assert {point["pass_rate"] for point in group["curve"]} == {0.5}
    assert group["verdict"] not in ("rot", "declining")


@pytest.mark.parametrize("command", [("replay", "--pad-to", "8k"), ("replay", "--budgets", "1k"), ("judge",)])
def test_with_no_kept_text_it_says_how_to_keep_some(provider, command):
    run_cli("import", write(map(short_call, range(3))))
    assert 'store_text = "all"' in run_cli(*command, *at(provider), status=2).stderr
    rotwatch.configure(store_text="flagged")
    run_cli("import", write(short_call(number, expected=["never"]) for number in range(3, 6)))
    assert "3 calls kept only for being flagged" in run_cli(*command, *at(provider), status=2).stderr
    assert not provider.requests


def test_nothing_is_sent_without_consent(provider):
    result = run_cli("replay", write(map(short_call, range(3))), *at(provider)[:-1], "--pad-to", "1k", status=2)
    assert "mixes your users' text" in result.stderr
    assert not provider.requests


@pytest.mark.parametrize(("answer", "warned"), [("Sorry, I cannot do that.", True), (reader(), False)])
def test_one_reply_to_every_prompt_is_pointed_out(provider, answer, warned):
    provider.default = answer
    shown = run_cli("replay", write(map(short_call, range(10))), *at(provider), "--pad-to", "200,300").stdout
    assert ("every bare reply said the same" in shown) is warned
