"""A simulated server that cuts prompts to its context size, in front of a model that does not rot."""

import json
import random

import pytest

import rotwatch
from rotwatch.signals import cut_prompts
from tests.support.commands import cli_lines, run_cli
from tests.support.replies import completion

LIMIT = 4096


@pytest.fixture(autouse=True)
def no_limit_known():
    cut_prompts._largest.clear()


def prose(tokens):
    return "the ferry is late " * (tokens // 4)


def cut_to(sent, counted, **request):
    return rotwatch.analyze(prose(sent), completion(tokens=counted), **request).prompt_cut_to


@pytest.mark.slow
def test_cut_calls_make_a_warning_and_no_rot():
    @rotwatch.track(site="local", expected=["12B"])
    def ask(prompt, tokens, model="m"):
        return completion("Cabin 12B." if tokens <= LIMIT else "No idea.", min(tokens, LIMIT))

    draw = random.Random(1)
    sizes = [int(2 ** draw.uniform(8, 13.5)) for _ in range(400)]
    for number, tokens in enumerate(sizes):
        with rotwatch.context(session=number):
            ask(prose(tokens), tokens)
    assert rotwatch.flush(60)
    (group,) = json.loads(run_cli("report", "--format", "json").stdout)["groups"]
    cut = sum(tokens > LIMIT for tokens in sizes)
    assert group["verdict"] in ("steady", "unknown") and group["prompts_cut_to"] == LIMIT
    assert {point["pass_rate"] for point in group["curve"]} == {1}
    assert cut - 3 <= group["cut_prompt_calls"] <= cut + 10
    assert "record_sizes" not in [advice["code"] for advice in group["advice"]]
    for command in ("report", "doctor"):
        assert "cut prompts short" in " ".join(run_cli(command).stdout.split())
    assert {call["input_tokens"] for call in cli_lines("calls", "--format", "json") if call["prompt_cut_to"]} == {None}


def test_a_growing_conversation_shows_the_limit_by_its_count_standing_still():
    found = [cut_to(sent, min(sent, LIMIT)) for sent in (2000, 4000, 4400, 5600, 5800, 6000, 4400, 3000)]
    assert found == [None, None, None, None, None, LIMIT, LIMIT, None]


def test_a_raised_limit_is_forgotten():
    sizes = [(9000, LIMIT)] * 3 + [(4100, LIMIT), (9000, 9000), (4100, 4100)]
    assert [cut_to(*pair) for pair in sizes] == [LIMIT] * 4 + [None] * 2


@pytest.mark.parametrize("odd_size, marked", [(5600, 0), (9000, 5)])
def test_a_few_odd_prompts_among_many_of_one_size_show_no_limit(odd_size, marked):
    """As when an application fills every prompt to its budget."""
    found = [cut_to(odd_size if number % 30 == 1 else 4200, LIMIT) for number in range(150)]
    assert found.count(LIMIT) == marked


def test_the_report_keeps_the_calls_that_share_their_size_with_a_few_odd_ones():
    @rotwatch.track(site="local", expected=["12B"])
    def ask(prompt, model="m"):
        return completion("Cabin 12B.", LIMIT)

    for tokens in [4000] * 60 + [9000] * 3:
        ask(prose(tokens))
    assert rotwatch.flush(60)
    (group,) = rotwatch.read.report()["groups"]
    assert group["cut_prompt_calls"] == 3 and sum(point["calls"] for point in group["curve"]) == 60


def test_honest_counts_are_left_alone():
    draw = random.Random(2)
    assert not any(cut_to(sent := draw.randrange(1500, 9000), int(sent * draw.uniform(0.7, 1.5))) for _ in range(200))
    assert cut_to(1000, 100) is None
    assert cut_to(400, 400, tools=[{"name": "find", "description": prose(9000)}]) is None
    assert rotwatch.analyze("a" + "\n" * 90_000, completion(tokens=3000)).prompt_cut_to is None
    thought = [("user", "Which?"), ("assistant", f"<think>{prose(9000)}</think>12B"), ("user", "Sure?")]
    assert rotwatch.analyze(thought, completion(tokens=20)).prompt_cut_to is None


def test_what_the_provider_says_that_it_cleared_is_no_silent_cut():
    edits = {"applied_edits": [{"type": "clear_tool_uses_20250919"}]}
    reply = {"type": "message", "content": [], "usage": {"input_tokens": 2000}, "context_management": edits}
    call = rotwatch.analyze(prose(9000), reply)
    assert (call.input_tokens, call.compacted) == (2000, True)
