"""Every stop reason in the SDKs' own types has the status that it should, however the reply reaches us."""

import json
from typing import get_args

import pytest

import rotwatch
from rotwatch.providers import read_ending, read_reply
from tests.support.commands import cli_lines, run_cli
from tests.support.replies import completion

CUT = "The door is"
ENDINGS = {
    ("ok", None): "stop end_turn stop_sequence tool_use tool_calls tool_call function_call complete",
    ("truncated", None): "length max_tokens max_output_tokens model_length model_context_window_exceeded continuation "
    "error_limit",
    ("incomplete", None): "pause_turn compaction server_timeout max_messages steered reasoning_deadline_exceeded other "
    "image_other no_image too_many_tool_calls finish_reason_unspecified user_cancel",
    ("error", "ContentFiltered"): "content_filter content_filtered refusal guardrail_intervened safety recitation "
    "language blocklist prohibited_content spii image_safety image_prohibited_content image_recitation escalation "
    "pup_limited_disabled model_armor error_toxic",
    ("error", "MalformedOutput"): "schema_enforcement_failed malformed_function_call malformed_response "
    "unexpected_tool_call malformed_model_output malformed_tool_use",
    ("error", "ProviderError"): "error timeout missing_thought_signature",
}
BY_REASON = {reason: ending for ending, reasons in ENDINGS.items() for reason in reasons.split()}


def literals(kind):
    return [kind] if isinstance(kind, str) else [name for part in get_args(kind) for name in literals(part)]


def openai_chat():
    from openai.types.chat.chat_completion import Choice

    return literals(Choice.model_fields["finish_reason"].annotation), lambda reason: completion(CUT, reason=reason)


def openai_responses():
    from openai.types.responses.response import IncompleteDetails

    def reply(reason):
        return {"object": "response", "output": [], "status": "incomplete", "incomplete_details": {"reason": reason}}

    return literals(IncompleteDetails.model_fields["reason"].annotation), reply


def anthropic():
    from anthropic.types.beta import BetaStopReason

    return literals(BetaStopReason), lambda reason: {"type": "message", "content": [], "stop_reason": reason}


def gemini():
    from google.genai.types import FinishReason

    return list(FinishReason), lambda reason: {"candidates": [{"finish_reason": reason}]}


def bedrock():
    from botocore.loaders import Loader

    reasons = Loader().load_service_model("bedrock-runtime", "service-2")["shapes"]["StopReason"]["enum"]
    return reasons, lambda reason: {"output": {"message": {"content": [{"text": CUT}]}}, "stopReason": reason}


def cohere():
    from cohere.types import ChatFinishReason

    return literals(ChatFinishReason), lambda reason: {
        "id": "r",
        "message": {"role": "assistant"},
        "finish_reason": reason,
    }


def cohere_v1():
    from cohere.types import FinishReason

    return literals(FinishReason), lambda reason: {"generation_id": "r", "text": CUT, "finish_reason": reason}


def mistral():
    from mistralai.client.models import ChatCompletionChoiceFinishReason

    return literals(ChatCompletionChoiceFinishReason), lambda reason: completion(CUT, reason=reason)


SLOW = [pytest.param(api, marks=pytest.mark.slow) for api in (bedrock, cohere, cohere_v1, mistral)]


@pytest.mark.parametrize("api", [openai_chat, openai_responses, anthropic, gemini, *SLOW])
def test_each_reason_of_an_sdk_has_its_status(api):
    reasons, reply_with = api()
    assert reasons
    for reason in reasons:
        name = getattr(reason, "value", reason)
        assert name.lower() in BY_REASON, "a new reason is not judged; decide whether it should be"
        through_langchain = {"type": "ai", "content": CUT, "response_metadata": {"finish_reason": name}}
        for reply in map(read_reply, (reply_with(reason), through_langchain)):
            assert (reply.status, reply.error_type) == BY_REASON[name.lower()], name
        assert read_ending(reason) == BY_REASON[name.lower()]


@pytest.mark.parametrize(
    ("logged", "status"),
    [
        *((word, "ok") for word in ("FinishReason.STOP", "['stop']", "tool-calls", "completed", "None", "", None, 1)),
        *((word, "incomplete") for word in ("abort", "unknown", "cancelled")),
        ("incomplete", "truncated"),
    ],
)
def test_a_reason_as_a_logger_wrote_it(logged, status):
    assert read_ending(logged)[0] == status


def chunks(*reasons):
    return [{"choices": [{"delta": {"content": "a"}, "finish_reason": reason}]} for reason in reasons]


def responses(*output, status="completed"):
    return {"object": "response", "status": status, "output": list(output)}


def said(text, **more):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **more}


UNJUDGED = {
    "an unknown reason": completion(CUT, reason="abort"),
    "a cut that a later chunk calls a stop": chunks("length", "stop"),
    "LangChain on Responses": {
        "type": "ai",
        "content": CUT,
        "response_metadata": {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
    },
    "legacy chunks that never end": [{"choices": [{"text": CUT, "finish_reason": None}]}],
    "Llama's chunks that never end": [{"generation": CUT, "stop_reason": None}],
    "no choice": {"object": "chat.completion", "model": "m", "choices": []},
    "no candidate": {"usageMetadata": {"promptTokenCount": 9}},
    "a prompt that Gemini blocked, through LangChain": {
        "type": "ai",
        "content": "",
        "response_metadata": {"prompt_feedback": {"block_reason": "SAFETY"}},
    },
    "DeepSeek cut on Bedrock": {"choices": [{"text": CUT, "stop_reason": "length"}]},
    "Mistral cut on Bedrock": {"choices": [{"message": {"content": CUT}, "stop_reason": "length"}]},
    "a cancelled response": responses(said(CUT), status="cancelled"),
    "a request for approval": responses({"type": "mcp_approval_request", "name": "f", "arguments": "{}"}),
    "a search for tools": responses({"type": "tool_search_call", "execution": "client", "arguments": {}}),
    "an image alone": responses({"type": "image_generation_call", "result": "QUJD"}),
    "Gemini's image alone": {"candidates": [{"content": {"parts": [{"inlineData": {}}]}, "finishReason": "STOP"}]},
}


@pytest.mark.parametrize("name", UNJUDGED)
def test_what_is_not_a_whole_answer_is_not_judged(name):
    call = rotwatch.analyze("What colour is the door?", UNJUDGED[name], expected=["blue"])
    assert (call.flags, call.coverage) == ((), None)


WHOLE = {
    "placeholders before the last chunk": [*chunks("null", "unspecified"), *chunks("stop")],
    "reasons that LangChain joined": {
        "type": "ai",
        "content": "aaa",
        "response_metadata": {"finish_reason": "stopstop"},
    },
    "speech through LangChain": {"type": "ai", "content": "", "additional_kwargs": {"audio": {"transcript": "aaa"}}},
    "a refusal through LangChain": {"type": "ai", "content": "", "additional_kwargs": {"refusal": "aaa"}},
    "a first chunk with no candidate": [
        {"usageMetadata": {"promptTokenCount": 9}},
        {"candidates": [{"content": {"parts": [{"text": "aaa"}]}, "finishReason": "STOP"}]},
    ],
    "code that Gemini ran": {
        "candidates": [
            {"content": {"parts": [{"executableCode": {"code": "f()"}}, {"text": "aaa"}]}, "finishReason": "STOP"}
        ]
    },
    "commentary before the answer": responses(said("Red?", phase="commentary"), said("aaa", phase="final_answer")),
    "speech": {"choices": [{"message": {"audio": {"data": "QUJD", "transcript": "aaa"}}, "finish_reason": "stop"}]},
    "a shell that the provider ran": responses(
        {"type": "shell_call", "call_id": "1", "action": {}}, {"type": "shell_call_output", "call_id": "1"}, said("aaa")
    ),
    "Bedrock's citations": {
        "output": {
            "message": {"content": [{"text": "a"}, {"citationsContent": {"content": [{"text": "a"}]}}, {"text": "a"}]}
        },
        "stopReason": "end_turn",
    },
    "Anthropic's citations in LangChain": {
        "type": "ai",
        "content": [{"type": "text", "text": "a", "citations": cited} for cited in (None, [{"cited_text": "b"}], None)],
    },
    "Anthropic's citations as standard blocks": {
        "type": "ai",
        "content": [{"type": "text", "text": "a", "annotations": cited} for cited in ([], [{"cited_text": "b"}], [])],
    },
    "commentary through LangChain": {
        "type": "ai",
        "content": [
            {"type": "text", "text": "Red?", "phase": "commentary"},
            {"type": "text", "text": "aaa", "phase": "final_answer"},
        ],
    },
    "Mistral's references": completion(
        [{"type": "text", "text": "aa"}, {"type": "reference", "reference_ids": [1]}, {"type": "text", "text": "a"}]
    ),
    "Llama on Bedrock": {"generation": "aaa", "prompt_token_count": 9, "stop_reason": "stop"},
    "Titan on Bedrock": {"inputTextTokenCount": 9, "results": [{"outputText": "aaa", "completionReason": "FINISH"}]},
    "Mistral on Bedrock": {"outputs": [{"text": "aaa", "stop_reason": "stop"}]},
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_answer_is_read_and_judged(name):
    call = rotwatch.analyze("Say it.", WHOLE[name], rules=[lambda reply: reply == "aaa"])
    assert (call.status, call.checks_passed) == ("ok", True)


@pytest.mark.parametrize("kind", ["ai", "AIMessageChunk"])
def test_usage_is_no_size_where_langchain_keeps_a_hosted_call_beside_the_content(kind):
    message = {"type": kind, "content": "aaa", "usage_metadata": {"input_tokens": 900}}
    searched = message | {"additional_kwargs": {"tool_outputs": [{"type": "web_search_call"}]}}
    assert [read_reply(each).input_tokens for each in (message, searched)] == [900, None]


def test_bedrocks_own_count_sizes_a_stream_that_has_no_other():
    last = {
        "outputs": [{"text": "a", "stop_reason": "stop"}],
        "amazon-bedrock-invocationMetrics": {"inputTokenCount": 9},
    }
    assert rotwatch.analyze("Say it.", [{"chunk": {"bytes": json.dumps(last).encode()}}]).input_tokens == 9


def test_tool_calls_that_are_all_numbered_zero_stay_apart():
    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    reply = read_reply({"data": {"choices": [{"delta": {"tool_calls": calls}}]}})
    assert [(call.name, call.arguments) for call in reply.message.tool_calls] == [("a", "{}"), ("b", "{}")]


def test_a_withheld_last_reply_spares_the_function_its_checks(seen):
    replies = iter([completion("Looking."), completion(CUT, reason="content_filter")])
    ask = rotwatch.track(lambda prompt: next(replies))
    rotwatch.track(lambda: [ask("Door?"), ask("Door?")] and CUT, expected=["blue"])()
    assert [(call.status, call.flags) for call in seen.calls] == [("ok", ()), ("error", ())]


def test_imported_rows(tmp_path):
    replies = [completion(CUT, reason="abort"), "<think>Blue?</think>Red.", "<think>Red?</think>Blue."]
    replies.append(UNJUDGED["an image alone"])
    rows = [
        {"id": str(n), "prompt": "Door?", "response": reply, "expected": ["blue"]} for n, reply in enumerate(replies)
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run_cli("import", "rows.jsonl")
    stored = sorted(cli_lines("calls", "--format", "json"), key=lambda call: call["time"])
    assert [(call["status"], call["coverage"]) for call in stored] == [
        ("incomplete", None),
        ("ok", 0),
        ("ok", 1),
        ("ok", None),
    ]
