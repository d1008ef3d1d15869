"""Replies that do not come as a plain result: from the background, in an exception, or in an HTTP body."""

import asyncio
import json

import pydantic
import pytest

import rotwatch
from rotwatch.tracking import background
from rotwatch.tracking.call_context import current_call_context
from tests.support import provider_wire as wire
from tests.support.provider import Answer
from tests.support.replies import ASK, stored

DONE = wire.responses_body(Answer("Cabin 14A.", input_tokens=9000, model="m"), 1)
QUEUED = DONE | {"status": "queued", "background": True, "output": [], "usage": None}
JOB = {"model": "m", "input": "Which cabin?", "background": True}


@pytest.fixture
def job(provider):
    provider.script(Answer(raw=QUEUED), Answer(raw=QUEUED | {"status": "in_progress"}))
    provider.default = Answer(raw=DONE)
    yield
    background._waiting.clear()


def finish(client, reply):
    while reply.status != "completed":
        reply = client.responses.retrieve(reply.id)
    return reply


@pytest.mark.parametrize("wrap_poller", [rotwatch.wrap, lambda client: client])
def test_a_background_reply_is_judged_by_the_function_that_waits(provider, job, wrap_poller):
    client, poller = rotwatch.wrap(provider.openai()), wrap_poller(provider.openai())
    rotwatch.track(lambda: finish(poller, client.responses.create(**JOB)), expected=["12B"])()
    assert [(call["status"], call["input_tokens"], call["coverage"]) for call in stored()] == [("ok", 9000, 0)]


def test_a_background_call_is_stored_at_once_and_completed_later(provider, job):
    client = rotwatch.wrap(provider.openai())
    reply_id = rotwatch.track(lambda: client.responses.create(**JOB).id, expected=["14A"])()
    client.responses.retrieve(reply_id)
    assert [call["status"] for call in stored()] == ["incomplete"]

    async def fetch():
        return await rotwatch.wrap(provider.openai(asynchronous=True)).responses.retrieve(reply_id)

    assert asyncio.run(fetch()).output_text == "Cabin 14A."
    # The function returned an id, which is no answer.
    assert [(call["status"], call["input_tokens"], call["coverage"]) for call in stored()] == [("ok", 9000, None)]


def test_a_background_stream_that_is_resumed(provider, seen):
    provider.script(
        Answer(raw=[{"type": "response.created", "response": QUEUED}]),
        Answer(raw=[{"type": "response.completed", "response": DONE | {"background": True}}]),
    )
    client = rotwatch.wrap(provider.openai())
    list(client.responses.create(**JOB, stream=True))
    list(client.responses.retrieve(DONE["id"], stream=True, starting_after=0))
    assert [(call.status, call.response) for call in seen.calls] == [("ok", "Cabin 14A.")]


def test_replies_that_nobody_fetches_are_let_go(seen, job, monkeypatch):
    monkeypatch.setattr(background, "_MAX_WAITING_BYTES", 28_000)
    for number in range(5):
        rotwatch.track(lambda prompt, reply_id: QUEUED | {"id": reply_id})("a " * 5000, str(number))
    assert (list(background._waiting), len(seen.calls)) == (["3", "4"], 5)


class Booking(pydantic.BaseModel):
    cabin: str


def streamed(manager):
    with manager as stream:
        list(stream)


CHAT = {"model": "m", "messages": ASK, "response_format": Booking}
PARSES = {
    "openai chat": lambda c: c.chat.completions.parse(**CHAT),
    "openai stream": lambda c: streamed(c.chat.completions.stream(**CHAT)),
    "openai responses": lambda c: c.responses.parse(model="m", input=ASK, text_format=Booking),
    "anthropic": lambda c: c.messages.parse(model="m", messages=ASK, max_tokens=9, output_format=Booking),
    "anthropic beta": lambda c: c.beta.messages.parse(model="m", messages=ASK, max_tokens=9, output_format=Booking),
}


@pytest.mark.parametrize("around", [rotwatch.track, lambda function: function])
@pytest.mark.parametrize("name", PARSES)
def test_a_reply_that_breaks_the_schema_is_kept_with_one_outcome(provider, seen, name, around):
    provider.default = '{"room": "12B"}'
    client = rotwatch.wrap(getattr(provider, name.split()[0])())
    with pytest.raises(pydantic.ValidationError):
        around(PARSES[name])(client)
    (call,) = seen.calls
    assert (call.status, call.error_type, call.response) == ("ok", None, '{"room": "12B"}')
    assert [(outcome.name, outcome.target) for outcome in seen.outcomes] == [("downstream_error", call.id)]


@pytest.mark.parametrize("name", ["openai responses", "anthropic"])
def test_a_cut_reply_that_fails_to_parse_is_not_blamed(provider, seen, name):
    provider.default = Answer('{"cab', truncated=True)
    with pytest.raises(Exception, match=r"(?i)json|incomplete|max_.*tokens"):
        PARSES[name](rotwatch.wrap(getattr(provider, name.split()[0])()))
    assert ([call.status for call in seen.calls], seen.outcomes) == (["truncated"], [])


WORDS = ["Cabin ", "12B", ".\nBye"]
CHUNKS = list(wire.chat_events(Answer("".join(WORDS), model="m"), 1, {}))
EVENTS = {
    "text": ["data: Cabin \n\n", ": ping\n\n", "data: 12B\r\n\r\n", "data: .\ndata: Bye\n\n", "data: [DONE]\n\n"],
    "bare newlines": [f"data: {word}\n\n" for word in ("Cabin 12B.", "\n", "Bye")],
    "named": ["event: status\ndata: Searching\n\n", *(f"event: token\ndata: {json.dumps(word)}\n\n" for word in WORDS)],
    "objects": [f"data: {json.dumps({'type': 'text-delta', 'delta': word})}\n\n" for word in WORDS]
    + ['data: {"type": "reasoning-delta", "delta": "Hm."}\n\n'],
    "passed on": [f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n" for chunk in CHUNKS],
    "dicts": [{"event": "message", "data": word} for word in WORDS],
}


@pytest.mark.parametrize("name", EVENTS)
def test_an_event_streams_framing_is_not_the_answer(seen, name):
    assert list(rotwatch.track(lambda prompt: iter(EVENTS[name]))("Which?")) == EVENTS[name]
    assert [(call.status, call.response) for call in seen.calls] == [("ok", "Cabin 12B.\nBye")]


@pytest.mark.parametrize(
    ("events", "status", "response"),
    [
        (['data: {"t": "Cabin 14A."}\n\n'], "ok", None),
        (EVENTS["passed on"][:2], "incomplete", "Cabin "),
        (["data: Cabin\n\n", "event: error\ndata: Overloaded\n\n"], "error", "Cabin"),
        (["data: Cabin\n\n", 'event: error\ndata: {"message": "Busy"}\n\n'], "error", "Cabin"),
        (["data: Cabin\n\n", 'data: {"type": "error", "errorText": "Busy"}\n\n'], "error", "Cabin"),
        (["data: Cabin\n\n", 'data: {"error": "Busy"}\n\n'], "error", "Cabin"),
        (["data: Cabin\n\n", 'data: {"type": "finish", "finishReason": "length"}\n\n'], "truncated", "Cabin"),
    ],
)
def test_events_that_hold_no_whole_answer_are_not_judged(seen, events, status, response):
    list(rotwatch.track(lambda prompt: iter(events), expected=["12B"])("Which?"))
    assert [(call.status, call.response, call.coverage) for call in seen.calls] == [(status, response, None)]


def test_yaml_is_no_event_stream():
    reply = "data:\n  cabin: 12B\n\nid: 7\n"
    assert rotwatch.analyze("Which?", reply, rules=[reply.__eq__]).checks_passed


def test_around_a_call_the_reply_itself_is_judged(seen):
    model = rotwatch.track(lambda prompt: iter(WORDS))
    events = rotwatch.track(
        lambda: (f'data: {{"t": "{word}"}}\n\n' for word in model("Which?")), expected=["Cabin 12B"]
    )
    list(events())
    assert [call.coverage for call in seen.calls] == [1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chunks", "media_type", "response"),
    [
        (["Cabin ", "12B."], None, "Cabin 12B."),
        ([b"Caf\xc3", b"\xa9"], "text/plain", "Café"),
        ([event.encode() for event in EVENTS["text"]], "text/event-stream", "Cabin 12B.\nBye"),
        (['{"t": "Cabin"}\n'], "application/x-ndjson", None),
        ([b"RIFF"], "audio/wav", None),
    ],
)
def test_a_web_response_is_read_as_it_is_sent(seen, chunks, media_type, response):
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse
    from fastapi.testclient import TestClient

    def body():
        with rotwatch.context(session="inner"):
            for chunk in chunks:
                yield chunk
                assert current_call_context().session == "inner"

    app = FastAPI()
    app.get("/")(rotwatch.track(lambda prompt: StreamingResponse(body(), media_type=media_type)))
    sent = TestClient(app).get("/", params={"prompt": "Which?"}).content
    assert sent == b"".join(chunk if isinstance(chunk, bytes) else chunk.encode() for chunk in chunks)
    assert [(call.status, call.response) for call in seen.calls] == [("ok", response)]


@pytest.mark.slow
def test_fastapis_and_sse_starlettes_own_events(seen):
    import sse_starlette
    from fastapi import FastAPI, sse
    from fastapi.testclient import TestClient

    app = FastAPI()

    @app.get("/fastapi", response_class=sse.EventSourceResponse)
    @rotwatch.track
    async def own(prompt: str):
        yield sse.ServerSentEvent(comment="hello")
        for word in WORDS:
            yield sse.ServerSentEvent(data={"token": word})

    @app.get("/starlette")
    @rotwatch.track
    async def other(prompt: str):
        return sse_starlette.EventSourceResponse(sse_starlette.ServerSentEvent(word) for word in WORDS)

    with TestClient(app) as browser:
        for path in ("/fastapi", "/starlette"):
            assert "12B" in browser.get(path, params={"prompt": "Which?"}).text
    assert [(call.status, call.response) for call in seen.calls] == [("ok", "Cabin 12B.\nBye")] * 2
