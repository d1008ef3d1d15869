"""What a tracked call costs its caller, as a share of an empty OpenTelemetry span, by the form of prompt and reply.

    python benchmarks/caller_cost.py [--rounds 60]

The two take turns, ten calls at a time, so that a change in the machine's speed falls on both. Each call follows a
sleep and has a prompt that the processor has not cached. Replies are the SDKs' own objects, from the `test` group.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from anthropic.types import Message
from cost_contenders import EXPECTED, conversation, passage
from google.genai.types import GenerateContentResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from opentelemetry.sdk.trace import TracerProvider

import rotwatch

CALLS_PER_TURN = 10
LARGER_THAN_CACHES = 40_000_000
Messages = list[dict[str, Any]]

tracer = TracerProvider().get_tracer("benchmark")


def chat_completion(message: dict[str, Any], reason: str = "stop") -> dict[str, Any]:
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    usage = {"prompt_tokens": 16_000, "completion_tokens": 300, "total_tokens": 16_300}
    return {"id": "r", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}


def tool_call(number: int) -> dict[str, Any]:
    return {"id": f"call-{number}", "type": "function", "function": {"name": "read", "arguments": '{"page": 7}'}}


def openai_text() -> object:
    return ChatCompletion.model_validate(chat_completion({"content": passage(300)}))


def openai_tool_call() -> object:
    return ChatCompletion.model_validate(chat_completion({"tool_calls": [tool_call(0)]}, "tool_calls"))


def openai_response() -> object:
    part = {"type": "output_text", "text": passage(300), "annotations": []}
    output = [{"type": "message", "id": "i", "role": "assistant", "status": "completed", "content": [part]}]
    usage = {"input_tokens": 16_000, "output_tokens": 300}
    return Response.construct(id="r", object="response", model="m", status="completed", output=output, usage=usage)


def anthropic_text() -> object:
    content, usage = [{"type": "text", "text": passage(300)}], {"input_tokens": 16_000, "output_tokens": 300}
    said = {"role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage}
    return Message.model_validate({"id": "r", "type": "message", "model": "m", **said})


def gemini_text() -> object:
    candidate = {"content": {"role": "model", "parts": [{"text": passage(300)}]}, "finish_reason": "STOP"}
    usage = {"prompt_token_count": 16_000, "candidates_token_count": 300}
    return GenerateContentResponse.model_validate({"candidates": [candidate], "usage_metadata": usage})


def in_parts() -> Messages:
    return [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in conversation(16_000)]


def agent_run() -> Messages:
    messages: Messages = [{"role": "user", "content": passage(400)}]
    for number in range(20):
        messages.append({"role": "assistant", "content": None, "tool_calls": [tool_call(number)]})
        messages.append({"role": "tool", "tool_call_id": f"call-{number}", "content": passage(780)})
    return messages


def plain() -> Messages:
    return conversation(16_000)


CASES: dict[str, tuple[Callable[[], Messages], Callable[[], object]]] = {
    "16k tokens, a chat completion as a dict": (plain, lambda: chat_completion({"content": passage(300)})),
    "128k tokens, the same": (lambda: conversation(128_000), lambda: chat_completion({"content": passage(300)})),
    "a string": (plain, lambda: passage(300)),
    "OpenAI chat completion": (plain, openai_text),
    "OpenAI response": (plain, openai_response),
    "Anthropic message": (plain, anthropic_text),
    "Gemini response": (plain, gemini_text),
    "OpenAI tool call": (plain, openai_tool_call),
    "messages with content parts": (in_parts, openai_text),
    "an agent's 20 tool calls and results": (agent_run, openai_tool_call),
}


def microseconds(call: Callable[[Messages], object], prompts: list[Messages]) -> float:
    spent = []
    for messages in prompts:
        time.sleep(0.001)
        before = time.thread_time()
        call(messages)
        spent.append(time.thread_time() - before)
    if not rotwatch.flush(120):
        raise SystemExit("calls were lost")
    return statistics.median(spent) * 1e6


def compare(make_prompt: Callable[[], Messages], make_reply: Callable[[], object], rounds: int) -> tuple[float, float]:
    """The median microseconds of a tracked call, and the median of its ratios to the span."""
    replies: list[object] = []

    def model(messages: Messages) -> object:
        return replies[-1]

    def in_span(messages: Messages) -> None:
        with tracer.start_as_current_span("chat") as span:
            span.set_attribute("gen_ai.request.model", "m")
            model(messages)
            span.set_attribute("gen_ai.usage.input_tokens", 16_000)

    tracked, pairs = rotwatch.track(expected=EXPECTED)(model), []
    for _ in range(rounds):
        prompts = [make_prompt() for _ in range(CALLS_PER_TURN)]
        (b"x" * LARGER_THAN_CACHES).count(0)
        replies[:] = [make_reply()]
        pairs.append((microseconds(tracked, prompts), microseconds(in_span, prompts)))
    return statistics.median(own for own, _ in pairs), statistics.median(own / span for own, span in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=60)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        rotwatch.configure(db=Path(folder, "store.db"))
        for name, case in CASES.items():
            own, ratio = compare(*case, rounds)
            print(f"{name:42}{own:6.0f} µs {ratio:6.2f}x", flush=True)


if __name__ == "__main__":
    main()
