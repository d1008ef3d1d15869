import copy
import json
from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessageChunk, ToolMessage

import rotwatch
from rotwatch.guard.entries import CLEARED, REMINDER_HEADING, SUMMARY_HEADING
from rotwatch.providers import read_messages

SYSTEM = {"role": "system", "content": "Answer in French."}
serial = count()


def words(size):
    return f"item {next(serial)} " + "word " * size


def say(role, size):
    return {"role": role, "content": words(size)}


def openai_step(*sizes):
    ids = [f"call_{next(serial)}" for _ in sizes]
    calls = [{"id": id_, "type": "function", "function": {"name": "read", "arguments": "{}"}} for id_ in ids]
    results = [say("tool", size) | {"tool_call_id": id_} for id_, size in zip(ids, sizes, strict=True)]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def anthropic_step(*sizes):
    ids = [f"toolu_{next(serial)}" for _ in sizes]
    calls = [{"type": "tool_use", "id": id_, "name": "read", "input": {}} for id_ in ids]
    results = [{"type": "tool_result", "tool_use_id": i, "content": words(n)} for i, n in zip(ids, sizes, strict=True)]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def responses_step(*sizes):
    ids = [f"call_{next(serial)}" for _ in sizes]
    calls = [{"type": "function_call", "call_id": id_, "name": "read", "arguments": "{}"} for id_ in ids]
    results = [
        {"type": "function_call_output", "call_id": i, "output": words(n)} for i, n in zip(ids, sizes, strict=True)
    ]
    return [{"type": "reasoning", "id": f"rs_{ids[0]}", "summary": []}, *calls, *results]


STEPS = (openai_step, anthropic_step, responses_step)


@st.composite
def conversations(draw):
    step, size = draw(st.sampled_from(STEPS)), st.integers(0, 400)
    messages = [SYSTEM] if draw(st.booleans()) else []
    for is_last in [False] * draw(st.integers(0, 5)) + [True]:
        messages.append(say("user", draw(size)))
        for sizes in draw(st.lists(st.lists(size, min_size=1, max_size=3), max_size=4)):
            messages += step(*sizes)
        if not is_last:
            messages.append(say("assistant", draw(size)))
    return messages


def calls_and_results(messages):
    read = read_messages(messages)
    return [call.id for m in read for call in m.tool_calls], [m.tool_call_id for m in read if m.role == "tool"]


@settings(max_examples=150)
@given(conversations(), st.integers(1, 4000), st.booleans(), st.booleans(), st.data())
def test_whatever_the_conversation_the_result_is_a_valid_request(messages, budget, summarized, remind, data):
    pinned = data.draw(st.lists(st.integers(0, len(messages) - 1), max_size=2))
    before = copy.deepcopy(messages)
    summarize = (lambda removed: "The story so far. " * 40) if summarized else None
    result = rotwatch.fit(messages, budget=budget, pinned=pinned, summarize=summarize, remind=remind)

    assert messages == before
    assert result.tokens == rotwatch.analyze(result.messages, "Oui.").input_tokens
    assert result.fits == (result.tokens <= budget)
    calls, results = calls_and_results(result.messages)
    assert calls == results
    for item, following in pairwise(result.messages):
        assert item.get("type") != "reasoning" or following["call_id"] == item["id"].removeprefix("rs_")
    question = [m for m in messages if m.get("role") == "user" and isinstance(m["content"], str)][-1]
    for kept in (messages[-1], question, *(messages[index] for index in pinned), *[SYSTEM] * (SYSTEM in messages)):
        assert kept in result.messages
    assert next(m for m in result.messages if m is not SYSTEM)["role"] == "user"
    places = [messages.index(m) for m in result.messages if m in messages]
    assert places == sorted(places)
    assert len(places) == len(messages) - result.removed - result.cleared
    if not result.fits:
        assert rotwatch.fit(messages, budget=1, pinned=pinned, remind=remind).tokens > budget


def test_a_conversation_within_its_budget_is_returned_as_it_is():
    messages = [SYSTEM, say("user", 50)]
    result = rotwatch.fit(messages, model="m")
    assert (result.messages, result.budget.tokens, result.budget.source) == (messages, 16_000, "default")
    assert result.messages is not messages


@pytest.mark.parametrize("step", STEPS)
def test_the_oldest_tool_results_go_before_any_turn(step):
    messages = [SYSTEM, say("user", 20), *(message for _ in range(10) for message in step(500))]
    result = rotwatch.fit(messages, budget=3000)
    cleared = [m.text == CLEARED for m in read_messages(result.messages) if m.role == "tool"]
    assert (result.removed, result.fits) == (0, True)
    assert cleared == sorted(cleared, reverse=True)
    assert 0 < sum(cleared) <= 8


def test_message_objects_are_cleared_in_a_copy():
    messages = [HumanMessage("Read them all.")]
    for id_ in "abcd":
        messages += [AIMessage("", tool_calls=[{"name": "read", "args": {}, "id": id_}])]
        messages += [ToolMessage(words(500), tool_call_id=id_)]
    result = rotwatch.fit(messages, budget=1500)
    assert (result.messages[2].content, result.messages[2].tool_call_id) == (CLEARED, "a")
    assert messages[2].content != CLEARED


def test_a_budget_that_cannot_be_met_is_said_so(caplog):
    messages = [SYSTEM, say("user", 10), say("assistant", 10), say("user", 5000)]
    result = rotwatch.fit(messages, budget=1000, keep_last=1)
    assert (result.fits, result.messages) == (False, [SYSTEM, messages[-1]])
    assert "over the budget of 1,000" in result.reason
    assert "could not meet a budget" in caplog.text


@pytest.mark.parametrize("keeps_the_result", [False, True])
@pytest.mark.parametrize("turn", [lambda: openai_step(150), lambda: [say("assistant", 100), say("user", 50)]])
def test_the_prompts_start_changes_on_few_turns(turn, keeps_the_result):
    history, sent, changes, summaries = [SYSTEM, say("user", 20)], [], 0, []

    def summarize(removed):
        summaries.append(removed)
        return f"Summary {len(summaries)}."

    for _ in range(80):
        history = history + turn()
        result = rotwatch.fit(history, budget=4000, summarize=summarize)
        changes += result.messages[: len(sent)] != sent
        sent = result.messages
        history = sent if keeps_the_result else history
        assert result.fits
    assert 0 < changes <= 9
    assert len(summaries) <= changes
    assert json.dumps(sent).count(SUMMARY_HEADING.strip()) <= 1


def test_the_summary_stands_where_the_removed_messages_were():
    messages = [SYSTEM, *(say(role, 300) for role in ("user", "assistant") * 4), say("user", 5)]
    seen = []
    result = rotwatch.fit(messages, budget=1500, summarize=lambda removed: seen.extend(removed) or "We agreed on 12B.")
    assert result.messages[1] == {"role": "user", "content": SUMMARY_HEADING + "We agreed on 12B."}
    assert [SYSTEM, *seen, *result.messages[2:]] == messages


def test_the_reminder_comes_last_and_only_once():
    reminder = {"role": "user", "content": REMINDER_HEADING + "Be brief."}
    messages = [say("user", 5), *anthropic_step(5)]
    first = rotwatch.fit(messages, system=[{"type": "text", "text": "Be brief."}], remind=True).messages
    assert first == [*messages, reminder]
    prefill = {"role": "assistant", "content": "{"}
    assert rotwatch.fit([*first, prefill], remind="Be brief.").messages == [*messages, reminder, prefill]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"messages": "Hello"}, "a list of messages"),
        ({"budget": 0}, "positive number"),
        ({"keep_last": 0}, "keep_last"),
        ({"pinned": [SYSTEM]}, "message indexes"),
        ({"summarize": lambda removed: None, "budget": 200}, "must return text"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    messages = [say("user", 500), say("assistant", 5), say("user", 5), say("assistant", 5), say("user", 5)]
    with pytest.raises(rotwatch.RotwatchError, match=message):
        rotwatch.fit(**({"messages": messages} | arguments))


def test_the_tool_loop_in_progress_keeps_its_opening_thinking_block():
    messages = [say("user", 20), *(message for _ in range(100) for message in anthropic_step(50))]
    messages[1]["content"].insert(0, {"type": "thinking", "thinking": "Read them all.", "signature": "x"})
    result = rotwatch.fit(messages, budget=500)
    assert result.fits and result.removed
    assert result.messages[:2] == messages[:2]
    assert result.messages[2]["content"][0]["content"] == CLEARED


def test_the_reason_says_how_images_were_counted():
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]}
    assert ["each image is counted as" in rotwatch.fit([m]).reason for m in (picture, say("user", 5))] == [True, False]


@pytest.mark.parametrize(
    "extras",
    [
        {"reasoning_content": words(1000)},
        {"reasoning": {"type": "reasoning", "encrypted_content": "A" * 8000}},
        {"__gemini_function_call_thought_signatures__": {"1": "A" * 8000}},
        {"function_call": {"name": "find", "arguments": words(1000)}},
    ],
    ids=lambda extras: next(iter(extras)),
)
def test_what_langchain_keeps_beside_the_content_is_counted(extras):
    assert not rotwatch.fit([HumanMessage("Cabin?"), AIMessage("", additional_kwargs=extras)], budget=500).fits


def test_the_schema_of_a_tool_that_is_an_object_is_counted():
    from anthropic import beta_tool
    from langchain_core.tools import StructuredTool
    from pydantic import BaseModel, Field

    class Search(BaseModel):
        query: str = Field(description=words(1000))

    def search(query: str):
        """Searches."""

    schema = Search.model_json_schema()
    tools = [StructuredTool.from_function(search, args_schema=each) for each in (Search, schema)]
    for tool in (*tools, Search, beta_tool(search, input_schema=schema)):
        for given_as in ([tool], {"search": tool}.values()):
            assert 1000 < rotwatch.fit([HumanMessage("Cabin?")], tools=given_as, budget=500).tokens < 1500


@pytest.mark.parametrize("argument", ["tools", "system"])
@pytest.mark.parametrize("lazily", [iter, lambda items: (item for item in items)])
def test_an_iterator_is_left_unread_and_not_said_to_fit(argument, lazily):
    given, history = lazily(["search"]), [say("user", 5)]
    fitted = rotwatch.fit(history, **{argument: given})
    assert (fitted.messages, fitted.fits, "unknown size (1)" in fitted.reason) == (history, False, True)
    assert rotwatch.route(history, ["small"], **{argument: given}).model == "small"
    assert next(given) == "search"


def test_a_file_in_the_system_prompt_is_not_said_to_fit():
    fitted = rotwatch.fit([say("user", 5)], system=[{"type": "input_file", "file_id": "f"}])
    assert (fitted.fits, "unknown size (1)" in fitted.reason) == (False, True)


def test_a_system_message_that_is_a_chunk_stays():
    system = SystemMessageChunk("Be brief.")
    history = [system, HumanMessage(words(1000)), AIMessage("Noted."), HumanMessage("Cabin?")]
    assert rotwatch.fit(history, budget=200, keep_last=1).messages == [system, history[-1]]
