import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

import rotwatch
from tests.support.commands import export_from_parent_and_child, run_program
from tests.support.replies import completion, stored

SECRET = [{"role": "user", "content": "I am quokka77."}]


@rotwatch.track(site="desk", expected=["12B", "upper deck"])
def ask(messages=SECRET, model="m", tokens=20_000):
    return completion("Cabin 12B, quokka78_id.", tokens) | {"id": "r-1"}


def named(events):
    return {event.attributes["gen_ai.evaluation.name"]: event for event in events}


def test_a_call_is_a_genai_span_with_its_measures_tied_to_it(application):
    with application.tracer.start_as_current_span("request") as request, rotwatch.context(session="s"):
        ask()
    (row,), span = stored(), application.spans()[0]
    assert (span.name, span.parent, span.instrumentation_scope.name) == ("chat m", request.context, "rotwatch")
    assert {key: value for key, value in span.attributes.items() if key.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.response.model": "m-1",
        "gen_ai.response.id": "r-1",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 20_000,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.conversation.id": "s",
    }
    assert (row["trace_id"], row["span_id"]) == (f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}")
    events = named(application.events())
    assert {(event.event_name, event.span_id) for event in events.values()} == {
        ("gen_ai.evaluation.result", span.context.span_id)
    }
    coverage = events["rotwatch.coverage"].attributes
    found = [coverage[f"gen_ai.evaluation.{key}"] for key in ("score.value", "score.label", "explanation")]
    assert found == [0.5, "fail", "upper deck"] and "rotwatch.flag.missing_expected" in events
    assert [point.value for point in application.points("rotwatch.context_rot_risk")] == [1]


@pytest.mark.parametrize("export_text", [False, True])
def test_text_goes_out_only_when_asked(application, export_text):
    rotwatch.configure(store_text="all", export_text=export_text)
    with rotwatch.context(expected=["quokka79"]):
        ask()
    with pytest.raises(ValueError, match="quokka76"):
        rotwatch.track(lambda prompt: int("quokka76"))("a")
    assert rotwatch.flush()
    sent = "".join(span.to_json() for span in application.spans())
    sent += "".join(json.dumps(dict(event.attributes)) for event in application.events())
    assert [f"quokka7{digit}" in sent for digit in "6789"] == [False, export_text, export_text, export_text]
    assert application.spans()[1].attributes["error.type"] == "ValueError"


def test_an_enclosing_function_is_no_second_call_and_its_checks_count_once(application):
    create = rotwatch.track(lambda prompt, tokens: completion(tokens=tokens))

    @rotwatch.track(site="agent", expected=["14C"])
    def agent():
        create("Which cabin?", 900)
        assert rotwatch.flush()
        return create("Which cabin?", 10)

    agent()
    assert rotwatch.flush()
    first, _, outer = application.spans()
    assert (outer.name, dict(outer.attributes), first.parent) == ("agent", {"rotwatch.site": "agent"}, outer.context)
    of_first = [event for event in application.events() if event.span_id == first.context.span_id]
    assert "rotwatch.coverage" in named(of_first) and len(named(of_first)) == len(of_first)
    assert [application.points(f"rotwatch.{name}")[0].value for name in ("calls", "checks")] == [2, 1]


def test_a_call_inside_another_librarys_llm_span_is_not_described_again(application):
    with application.tracer.start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}) as theirs:
        ask()
    assert rotwatch.flush() and "gen_ai.operation.name" not in application.spans()[0].attributes
    assert {event.span_id for event in application.events()} == {theirs.context.span_id}


def test_a_streams_span_is_current_inside_it_and_never_outside(application):
    @rotwatch.track
    def talk(prompt):
        with application.tracer.start_as_current_span("step") as step:
            yield "a"
            assert trace.get_current_span() is step
            yield "b"

    stream = talk("a")
    next(stream), next(stream)
    assert trace.get_current_span() is trace.INVALID_SPAN
    del stream
    step, call = application.spans()
    assert step.parent == call.context and trace.get_current_span() is trace.INVALID_SPAN


def test_switched_off_nothing_goes_out_and_the_trace_is_still_recorded(application):
    rotwatch.configure(export=False)
    with application.tracer.start_as_current_span("request") as request:
        ask()
    assert stored()[0]["trace_id"] == f"{request.context.trace_id:032x}"
    assert len(application.spans()) == 1 and not application.events()


def test_metrics_have_bounded_cardinality(application):
    for number in range(130):
        ask(model=f"m-{number}")
    assert rotwatch.flush()
    counts = {point.attributes["gen_ai.request.model"]: point.value for point in application.points("rotwatch.calls")}
    assert len(counts) == 101 and counts["(other)"] == 30


def test_a_call_seen_by_the_span_processor_gets_its_events(application):
    application.provider.add_span_processor(rotwatch.RotSpanProcessor())
    reply = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "Cabin 12B."}]}])
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 9, "gen_ai.output.messages": reply}
    with rotwatch.context(expected=["12B"]), application.tracer.start_span("chat", attributes=attributes) as span:
        pass
    ask()
    assert len(stored()) == 2, "rotwatch's own span must not come back as a call"
    assert "rotwatch.coverage" in named(each for each in application.events() if each.span_id == span.context.span_id)


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            server.open.wait(20)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.open, server.url = [], threading.Event(), f"http://127.0.0.1:{server.server_port}"
        server.open.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()


def received_event_names(collector):
    requests = [ExportLogsServiceRequest.FromString(body) for path, body in collector.bodies if path == "/v1/logs"]
    records = [record for request in requests for record in request.resource_logs[0].scope_logs[0].log_records]
    return [pair.value.string_value for each in records for pair in each.attributes if pair.key.endswith("tion.name")]


@pytest.mark.slow
def test_an_endpoint_gets_events_and_metrics_and_a_child_does_not_repeat_them(collector):
    export_from_parent_and_child(f"{collector.url}/v1/traces")
    assert received_event_names(collector).count("rotwatch.coverage") == 2
    sent = [ExportMetricsServiceRequest.FromString(body) for path, body in collector.bodies if path == "/v1/metrics"]
    metrics = [metric for request in sent for metric in request.resource_metrics[0].scope_metrics[0].metrics]
    assert [metric.sum.data_points[0].as_int for metric in metrics if metric.name == "rotwatch.calls"] == [1, 1]


@pytest.mark.slow
def test_an_endpoint_that_hangs_holds_up_neither_the_store_nor_exit(collector):
    collector.open.clear()
    done = run_program(f"""
        import time, rotwatch
        rotwatch.configure(otlp_endpoint="{collector.url}")
        rotwatch.track(lambda prompt: "Cabin 12B.")("Which cabin?")
        while not rotwatch.flush(0.2): pass
        print(time.time())
    """)
    assert time.time() - float(done.stdout) < 8, "the exporter's own timeout is 10 s"
    assert len(stored()) == 1


@pytest.mark.slow
def test_measures_reach_the_applications_exporter_before_it_shuts_down(collector):
    run_program(f"""
        import rotwatch
        rotwatch.analyze("Loads the", "signals.")
        ask = rotwatch.track(lambda prompt: "Cabin 12B.", expected=["12B"])
        from rotwatch.otel_export.exporters import logs_module as module
        import rotwatch.otel_export.measures
        exporter = module("opentelemetry.exporter.otlp.proto.http.{{}}log_exporter").OTLPLogExporter
        loggers = module("opentelemetry.sdk.{{}}logs").LoggerProvider()
        batching = module("opentelemetry.sdk.{{}}logs.export").BatchLogRecordProcessor
        loggers.add_log_record_processor(batching(exporter("{collector.url}/v1/logs")))
        module("opentelemetry.{{}}logs").set_logger_provider(loggers)
        ask("Which cabin?")
    """)
    assert "rotwatch.coverage" in received_event_names(collector)
