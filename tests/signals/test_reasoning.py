import pytest

import rotwatch


def judged_as(answer, reply, prompt="Which cabin?"):
    return rotwatch.analyze(prompt, reply, rules=[lambda text: text == answer]).checks_passed


@pytest.mark.parametrize(
    "reply",
    [
        "<think>\n12B?\n</think>\n\n14A",
        "12B?\n</think>\n\n14A",
        "12B?</think>14A",
        "<think>12B?</think>\n<think>```\n12B</think>14A",
        "14A\n<thinking>12B?</thinking>",
        "[THINK]12B?[/THINK]14A",
        "<THINK>12B?</THINK>14A",
        "<|channel>thought\n12B?<channel|>14A",
        "<reasoning>12B?</reasoning>14A",
        "<|channel|>analysis<|message|>12B?<|end|><|start|>assistant<|channel|>final<|message|>14A",
        ["<th", "ink>12B", "?</thi", "nk>14A"],
    ],
)
def test_reasoning_is_not_the_answer(reply):
    assert judged_as("14A", reply)


@pytest.mark.parametrize(
    "reply",
    [
        "End it with `</think>`.",
        "Put it between <think> and </think>.",
        "Like this:\n```\n<think>\nHm.\n</think>\n```",
        '{"stop": "</think>"}',
        "It ends in </reasoning>.",
    ],
)
def test_a_reply_about_the_tags_is_whole(reply):
    assert judged_as(reply, reply)


def test_a_plain_tag_that_the_prompt_asks_for_is_part_of_the_format():
    reply = "<reasoning>12B?</reasoning><answer>14A</answer>"
    assert judged_as(reply, reply, "Reply with <reasoning> and then <answer>.")


def test_reasoning_that_never_ends_is_a_cut_reply_and_still_counts_as_output():
    call = rotwatch.analyze("Which cabin?", "<think>" + "Is it 12B? " * 50, expected=["12B"])
    assert (call.status, call.coverage, call.flags) == ("truncated", None, ())
    assert call.output_tokens > 100


def test_a_functions_answer_is_judged_without_it_too(seen):
    ask = rotwatch.track(lambda prompt: "Looking.")
    rotwatch.track(lambda: ask("Which cabin?") and "<think>12B?</think>14A", expected=["12B"])()
    assert seen.calls[0].coverage == 0
