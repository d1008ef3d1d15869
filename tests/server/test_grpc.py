"""OTLP over gRPC, with the SDK's own exporters. Every endpoint is a receiver that the test started."""

import signal
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from rotwatch import settings
from rotwatch.otel_export.exporters import logs_module
from rotwatch.server import receiver as receiver_module
from rotwatch.server.access import TOKEN_VARIABLE
from rotwatch.server.bodies import MAX_BODY_BYTES, MemoryBudget
from rotwatch.server.ingest import Ingest
from tests.support.commands import export_from_parent_and_child, run_cli
from tests.support.otlp_wire import chat, content, pairs, usage
from tests.support.records import START, stored_calls
from tests.support.sdk_logs import BatchLogRecordProcessor, LoggerProvider
from tests.support.serving import client_for, post, running_receiver, scrape, serve_command
from tests.support.waiting import wait_until

Code = grpc.StatusCode


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")


@contextmanager
def export_method(url):
    with grpc.insecure_channel(urlsplit(url).netloc) as channel:
        yield channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")


def request(number, **fields):
    span = {"trace_id": b"t" * 16, "span_id": number.to_bytes(8), "start_time_unix_nano": START * 1000}
    message = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [span | fields]}]}])
    for pair in pairs(usage(response_id=f"r{number}")):
        [(kind, value)] = pair["value"].items()
        added = message.resource_spans[0].scope_spans[0].spans[0].attributes.add(key=pair["key"])
        setattr(added.value, kind.replace("Value", "_value"), value)
    return message.SerializeToString()


def code_of(export, body, **options):
    return export.future(body, timeout=120, **options).code()


def test_the_sdk_s_exporters_with_a_token(store, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    with running_receiver(grpc_port=0) as receiver:
        with export_method(receiver.grpc_url) as export:
            for metadata in ((), (("authorization", "Bearer wrong"),)):
                assert code_of(export, request(1), metadata=metadata) == Code.UNAUTHENTICATED
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20secret")
        options = {"endpoint": receiver.grpc_url, "compression": grpc.Compression.Gzip, "timeout": 60}
        log_exporter = logs_module("opentelemetry.exporter.otlp.proto.grpc.{}log_exporter").OTLPLogExporter
        tracers, loggers = TracerProvider(), LoggerProvider()
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(**options)))
        loggers.add_log_record_processor(BatchLogRecordProcessor(log_exporter(**options)))
        attributes = usage(20_000) | {"rotwatch.expected": ["12B", "deck"]}
        with tracers.get_tracer("library").start_as_current_span("chat m", attributes=attributes):
            name = "gen_ai.client.inference.operation.details"
            loggers.get_logger("library").emit(event_name=name, attributes=usage(20_000) | content())
        tracers.shutdown()
        loggers.shutdown()
    assert [(call.input_tokens, call.coverage) for call in stored_calls(store)] == [(20_000, 0.5)]


def test_bad_and_large_messages(store):
    with running_receiver(grpc_port=0) as receiver, export_method(receiver.grpc_url) as export:
        assert code_of(export, b"") == Code.OK
        assert code_of(export, b"\xff\xff") == Code.INVALID_ARGUMENT
        assert (
            ExportTraceServiceResponse.FromString(export(request(1, span_id=b""))).partial_success.rejected_spans == 1
        )
        assert code_of(export, request(2, name="x" * 5 * 2**20)) == Code.OK, "past gRPC's default limit"
        too_large = bytes(MAX_BODY_BYTES + 1)
        assert code_of(export, too_large, compression=grpc.Compression.Gzip) == Code.RESOURCE_EXHAUSTED
        with client_for(receiver.url) as client:
            total = scrape(client)
        assert (total("receiver_requests_total", route="grpc_traces", code="200"), total("receiver_pending_bytes")) == (
            3,
            0,
        )
    assert len(stored_calls(store)) == 1


@contextmanager
def held_ingest(monkeypatch):
    entered, released, join = threading.Event(), threading.Event(), Ingest._join

    def held(*arguments, **options):
        entered.set()
        released.wait(60)
        return join(*arguments, **options)

    monkeypatch.setattr(Ingest, "_join", held)
    try:
        yield entered
    finally:
        released.set()


def test_both_protocols_share_one_budget_which_a_sender_that_gives_up_does_not_free(store, monkeypatch):
    budget = MemoryBudget(max_requests=1)
    with running_receiver(budget, grpc_port=0) as receiver, export_method(receiver.grpc_url) as export:
        with held_ingest(monkeypatch) as entered, client_for(receiver.url) as client:
            first = export.future(request(1))
            assert entered.wait(60)
            first.cancel()
            assert (post(client, chat(3)).status_code, code_of(export, request(2))) == (503, Code.UNAVAILABLE)
        wait_until(lambda: code_of(export, request(2)) == Code.OK)
    assert len(stored_calls(store)) == 2


def test_a_request_in_hand_is_stored_and_answered_at_shutdown(store, monkeypatch):
    with running_receiver(grpc_port=0) as receiver, export_method(receiver.grpc_url) as export:
        with held_ingest(monkeypatch) as entered:
            answer = export.future(request(1))
            assert entered.wait(60)
            receiver.stop()
            wait_until(lambda: receiver._socket.fileno() < 0)
        assert (answer.code(), len(stored_calls(store))) == (Code.OK, 1)


@pytest.mark.parametrize(("spool_bytes", "code"), [(10**6, Code.OK), (1, Code.UNAVAILABLE)])
def test_only_what_is_durable_is_acknowledged(store, monkeypatch, spool_bytes, code):
    monkeypatch.setattr(receiver_module, "_LOCK_WAIT_SECONDS", 0.01)
    settings.configure(spool_bytes=spool_bytes)
    with running_receiver(grpc_port=0) as receiver, export_method(receiver.grpc_url) as export:
        with closing(sqlite3.connect("store.db")) as holder:
            holder.execute("BEGIN IMMEDIATE")
            assert [code_of(export, request(1)) for _ in range(2)] == [code, code]
        wait_until(lambda: len(stored_calls(store)) == 1)


def test_a_port_in_use_and_a_missing_extra_are_clear_errors(monkeypatch):
    with running_receiver(grpc_port=0) as receiver:
        said = run_cli("serve", "--port", 0, "--grpc-port", urlsplit(receiver.grpc_url).port, status=2).stderr
    assert "in use" in said and "--grpc-port" in said
    monkeypatch.setitem(sys.modules, "grpc", None)
    monkeypatch.delitem(sys.modules, "rotwatch.server.otlp_grpc")
    assert "pip install 'rotwatch[grpc]'" in run_cli("serve", "--port", 0, "--grpc-port", 0, status=2).stderr


@pytest.mark.slow
def test_rotwatch_s_own_export_reaches_the_command_which_ends_cleanly(store):
    with serve_command("--grpc-port", "0") as (process, client):
        url = next(line for line in process.stderr if "gRPC" in line).split()[-1]
        export_from_parent_and_child(url, "grpc")
        total = scrape(client)
        assert [total("receiver_requests_total", route=f"grpc_{name}", code="200") for name in ("logs", "metrics")] == [
            2,
            2,
        ]
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
