"""A target that keeps failing ends in exit status 3, even if the trials or the cap run out before its retries do."""

import pytest

from tests.probe.replay.desk import at, long_call, reader, short_call, write
from tests.support.commands import run_cli

RAISES = "def f(given):\n    raise ValueError({!r})\n"


@pytest.mark.usefixtures("provider")
@pytest.mark.parametrize("command", [("judge", "calls.jsonl"), ("probe", "--lengths", "300,600", "--samples", 1)])
def test_failures_that_use_up_the_cap_are_named(user_module, command):
    user_module(RAISES.format("oops"))
    write([short_call(0)])
    ended = run_cli(*command, "--function", "mine:f", "--yes", status=3)
    assert "mine:f failed: ValueError: oops" in ended.stderr


@pytest.mark.usefixtures("provider")
def test_an_earlier_answer_does_not_excuse_them(user_module):
    user_module("grades = [True]\ndef f(call):\n    return grades.pop()\n")
    ended = run_cli("judge", write(map(short_call, range(2))), "--function", "mine:f", "--yes", status=3)
    assert "IndexError" in ended.stderr.partition("Error: mine:f")[2]
    assert "Recorded the outcome judge for 1 call" in ended.stdout


@pytest.mark.parametrize(
    ("error", "cap"), [("oops", ()), ("oops", ("--max-tokens", "1M")), ("maximum context length", ())]
)
def test_the_models_answers_do_not_hide_a_judge_that_gives_none(provider, user_module, error, cap):
    user_module(RAISES.format(error))
    provider.default = reader()
    command = ("replay", write([long_call(0)]), *at(provider), "--budgets", "700", "--judge", "mine:f", *cap)
    assert run_cli(*command, status=3).stderr.count(f"ValueError: {error}")
    assert "mine:f" in run_cli(*command, status=3).stderr.partition("Error: ")[2]


def test_replies_that_a_judge_leaves_are_counted(provider, user_module):
    user_module("def f(call):\n    return None\n")
    provider.default = reader()
    ended = run_cli("replay", write([long_call(0)]), *at(provider), "--budgets", "700", "--judge", "mine:f")
    assert "The judge left 2 replies undecided" in ended.stdout
