"""Phoenix's spans and annotations, as its client lists them or as pandas saves its data frames."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from rotwatch.core.clock import now_us
from rotwatch.core.errors import InputError
from rotwatch.core.types import Outcome
from rotwatch.files.errors import Entry
from rotwatch.importers import logged_calls as logged
from rotwatch.importers.logged_calls import Json, as_object, as_objects, time_in
from rotwatch.importers.source import Head, ImportSource
from rotwatch.importers.traces import Traces, TraceStep
from rotwatch.spans.dialects import genai, openinference
from rotwatch.spans.labels import read_labels
from rotwatch.spans.observation import SpanObservation
from rotwatch.spans.telemetry import InstrumentationSource, Span
from rotwatch.spans.values import name

_SOURCE = InstrumentationSource("openinference", {})
# OpenInference keeps these whole. A data frame nests all the others.
_WHOLE = (
    "input.value",
    "output.value",
    "metadata",
    "invocation_parameters",
    "json_schema",
    "arguments",
    "content",
    ".text",
)
_NUMBERS = ("llm.token_count.", "llm.cost.", "gen_ai.usage.")


def matches(head: Head) -> bool:
    return head.mentions("span_kind", "annotator_kind") and any(map(_is_own, head.records))


def read(source: ImportSource) -> Iterator[Entry]:
    return source.convert_records(partial(_convert, source))


def _is_own(record: Json) -> bool:
    is_span = "span_kind" in record and ("context.span_id" in record or "span_id" in as_object(record.get("context")))
    return is_span or "annotator_kind" in record


def _convert(source: ImportSource, raw: Json) -> Iterator[object]:
    record, columns = dict(raw), dict(as_object(raw.get("attributes")))
    for key, value in raw.items():
        if key in ("context", "result"):
            for inner, item in as_object(value).items():
                record[f"{key}.{inner}"] = item
        elif key.startswith("attributes."):
            columns[key.removeprefix("attributes.")] = value
    if "annotator_kind" in record:
        yield from _annotation(record)
    if "span_kind" in record:
        attributes = dict(_flattened(columns, ""))
        labels, trace_id = read_labels(attributes), name(record, "context.trace_id")
        span_id, call = name(record, "context.span_id"), None
        if record["span_kind"] == "LLM":
            call = logged.new_call("phoenix", span_id, time_in(record, "start_time"), time_in(record, "end_time"))
            call.labels = labels
            _fill_in(call, record, attributes)
        step = TraceStep(span_id, name(record, "parent_id"), labels.session, call)
        yield from source.collector(Traces, site=source.options.site).add(trace_id, step)


def _flattened(tree: dict[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, raw in tree.items():
        path, value = f"{prefix}{key}", raw
        if isinstance(raw, str) and not path.endswith(_WHOLE):
            value = logged.number_in(tree, key) if path.startswith(_NUMBERS) and raw[:1] != "{" else logged.decoded(raw)
        if isinstance(value, (dict, list)) and not path.endswith(_WHOLE):
            yield from _flattened(dict(enumerate(value)) if isinstance(value, list) else value, f"{path}.")
        elif value is not None:
            yield path, value


def _fill_in(call: SpanObservation, record: Json, attributes: Json) -> None:
    span = Span(source=_SOURCE, key=("", call.id), parent=None, name="", start_us=0, end_us=0, attributes=attributes)
    # Phoenix translates other conventions into OpenInference, except in its older versions.
    for dialect in (openinference,) if "llm.model_name" in attributes else (genai, openinference):
        if content := dialect.read(span, call):
            call.content = call.content.joined(content)
    if record.get("status_code") == "ERROR":
        events = (as_object(event.get("attributes")) for event in as_objects(record.get("events")))
        raised = next(filter(None, (event.get("exception.type") for event in events)), None)
        logged.add_error(call, raised or record.get("status_message"))


def _annotation(record: Json) -> list[Outcome]:
    kinds = (("call_id", ("span_id", "context.span_id")), ("trace_id", ("trace_id",)), ("session", ("session_id",)))
    target = next(((kind, named) for kind, keys in kinds if (named := name(record, *keys))), None)
    if target is None:
        raise InputError("an annotation has no `span_id`; save the data frame with its index")
    return logged.read_score(
        name(record, "annotation_name", "name"),
        record.get("result.score", record.get("score")),
        label=name(record, "result.label", "label"),
        target=target,
        key=name(record, "identifier"),
        time_us=time_in(record, "created_at") or now_us(),
    )
