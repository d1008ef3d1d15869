"""Langfuse's traces, observations and scores: from the API, a download in the UI, or a blob storage export."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

from rotwatch.core.clock import now_us
from rotwatch.core.errors import InputError
from rotwatch.core.types import Outcome
from rotwatch.files.errors import Entry
from rotwatch.importers import logged_calls as logged
from rotwatch.importers.logged_calls import Json, as_object, as_objects, time_in, tokens_in
from rotwatch.importers.source import Head, ImportSource
from rotwatch.importers.traces import Traces, TraceStep
from rotwatch.spans.observation import SpanObservation
from rotwatch.spans.values import name

_TYPES = ("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_INPUT = ("input", "input_tokens", "prompt_tokens", "prompt_token_count")
_OUTPUT = ("output", "output_tokens", "completion_tokens", "candidates_token_count")
_MARKS = ("traceId", "trace_id", "observations", "bookmarked", "projectId", "project_id")
_CACHE = re.compile(r"cache|ephemeral")
_NO_SHARE = re.compile(rf"{_CACHE.pattern}|priority|cost")
_CACHE_WRITE = re.compile(r"creat|write|ephemeral")
_LIFETIME = re.compile(r"_(?:5m|1h)(?:_|$)")


def matches(head: Head) -> bool:
    return head.mentions(*_MARKS) and any(map(_is_own, head.records))


def read(source: ImportSource) -> Iterator[Entry]:
    return source.convert_records(partial(_convert, source))


@lru_cache(maxsize=1024)
def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()


def _renamed(record: Json) -> Json:
    """The API writes `traceId`, and the blob storage export `trace_id`."""
    return {_snake_case(key): value for key, value in record.items()}


def _is_own(raw: Json) -> bool:
    record = _renamed(raw)
    if any(map(_is_own, filter(None, (as_object(record.get("trace")), *as_objects(record.get("observations"))[:1])))):
        return True
    is_observation = record.get("type") in _TYPES and {"id", "trace_id", "start_time"} <= record.keys()
    is_trace = {"id", "timestamp"} <= record.keys() and ("bookmarked" in record or "html_path" in record)
    return is_observation or is_trace or _is_score(record)


def _is_score(record: Json) -> bool:
    return {"data_type", "name", "source"} <= record.keys()


def _convert(source: ImportSource, raw: Json) -> Iterator[object]:
    record = _renamed(raw)
    if _is_score(record):
        yield from _score(record)
        return
    traces = source.collector(Traces, site=source.options.site)
    session = name(record, "session_id")
    if "start_time" in record:
        call = _call(record) if record.get("type") == "GENERATION" else None
        step = TraceStep(name(record, "id"), name(record, "parent_observation_id"), session, call)
        yield from traces.add(name(record, "trace_id"), step)
    elif session:
        yield from traces.add(name(record, "id"), TraceStep(None, session=session))
    if trace := as_object(record.get("trace")):
        yield from _convert(source, trace)
    for key in ("observations", "scores"):
        for inner in as_objects(record.get(key)):
            yield from _convert(source, inner)


def _call(record: Json) -> SpanObservation | None:
    model = name(record, "model", "provided_model_name")
    if not logged.is_chat_model(model):
        return None
    tags = {tag: value for tag, key in (("step", "name"), ("trace", "trace_name")) if (value := name(record, key))}
    call = logged.new_call(
        "langfuse", name(record, "id"), time_in(record, "start_time"), time_in(record, "end_time"), tags=tags
    )
    call.model, asked, tools = model, logged.decoded(record.get("input")), None
    if isinstance(asked, list):
        # The LangChain integration lists each tool's definition as a message.
        tools = [entry["content"] for entry in asked if _is_definition(entry)]
        asked = [entry for entry in asked if not _is_definition(entry)]
    logged.add_request(call, asked, tools)
    logged.add_response(call, record.get("output"))
    _add_usage(call, record)
    stated = logged.dollars_in(as_object(record.get("cost_details")), "total")
    call.cost = stated or logged.dollars_in(record, "total_cost", "calculated_total_cost") or call.cost
    if record.get("level") == "ERROR":
        logged.add_error(call, record.get("status_message"))
    return call


def _is_definition(entry: object) -> bool:
    if not isinstance(entry, dict) or entry.get("role") != "tool" or "tool_call_id" in entry:
        return False
    return isinstance(tool := entry.get("content"), dict) and ("function" in tool or "name" in tool)


def _add_usage(call: SpanObservation, record: Json) -> None:
    """Each integration names the cache's counts in its own way, and most leave them out of `input`."""
    usage = _renamed(as_object(record.get("usage_details")) or as_object(record.get("usage")))
    if usage.get("unit") not in (None, "TOKENS"):
        return
    read, written = _cache_counts(usage)
    asked, output = tokens_in(usage, *_INPUT), tokens_in(usage, *_OUTPUT)
    if asked is None:
        asked = tokens_in(record, "input_usage", "prompt_tokens", "input_tokens")
        output = tokens_in(record, "output_usage", "completion_tokens", "output_tokens")
    total = tokens_in(usage, "total", "total_tokens")
    if output is not None and total != (asked or 0) + output:
        output += sum(tokens_in(usage, key) or 0 for key in usage if _is_share(key, "output_") or "reasoning" in key)
    shares = sum(tokens_in(usage, key) or 0 for key in usage if _is_share(key, "input_"))
    whole = logged.with_cache(asked, (read or 0) + (written or 0) + shares, output, total)
    if whole and shares and total and total > (output or 0):
        whole = min(whole, total - (output or 0))  # the share of text may include the cache
    logged.add_usage(call, whole, output, read, written)


def _is_share(key: str, prefix: str) -> bool:
    """Such as `input_audio` or `input_text_tokens`, which the SDK takes out of `input`. It leaves `priority` in."""
    return key.startswith(prefix) and key not in _INPUT + _OUTPUT and not _NO_SHARE.search(key)


def _cache_counts(usage: Json) -> tuple[int | None, int | None]:
    """Those read and those written. Writes may be listed by how long they are kept, with or without their total."""
    cache = {key: tokens_in(usage, key) or 0 for key in usage if _CACHE.search(key) and "miss" not in key}
    read = max((count for key, count in cache.items() if not _CACHE_WRITE.search(key)), default=None)
    writes = [count for key, count in cache.items() if _CACHE_WRITE.search(key)]
    by_lifetime = {found[0].strip("_"): count for key, count in cache.items() if (found := _LIFETIME.search(key))}
    return read, max(*writes, sum(by_lifetime.values())) if writes else None


def _score(record: Json) -> list[Outcome]:
    if subject := _renamed(as_object(record.get("subject"))):
        # Version 3 of the API names what was scored here.
        record = record | {"trace_id": subject.get("trace_id"), f"{subject.get('kind')}_id": subject.get("id")}
    elif record.keys().isdisjoint(("trace_id", "observation_id", "session_id", "dataset_run_id")):
        raise InputError("a score does not say what it is for; ask the API for scores with fields=details,subject")
    trace_id, observation = name(record, "trace_id"), name(record, "observation_id")
    target = ("trace_id", trace_id) if trace_id else ("session", name(record, "session_id"))
    score, label = record.get("value"), None
    if record["data_type"] == "BOOLEAN":
        label = None if (number := logged.number_in(record, "value")) is None else bool(number)
    elif record["data_type"] != "NUMERIC":
        # A category's number is 0 unless a score config gives it one.
        label = record.get("string_value") or score
        score = score if record.get("config_id") else None
    time_us = time_in(record, "timestamp", "created_at") or now_us()
    found = logged.read_score(
        name(record, "name"), score, label=label, target=target, key=record.get("id"), time_us=time_us
    )
    return [replace(each, target_kind="call_id", target=observation) if observation else each for each in found]
