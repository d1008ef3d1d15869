"""Inspect's evaluation logs, as `.eval` archives or JSON. Each sample in each epoch is a session."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from rotwatch.core.clock import now_us
from rotwatch.core.errors import InputError
from rotwatch.core.keys import stable_id
from rotwatch.core.types import Outcome
from rotwatch.files.errors import Entry, FileError, quote
from rotwatch.files.json_records import parse_json
from rotwatch.files.limits import MAX_ROW_CHARS, TOO_LONG
from rotwatch.importers import logged_calls as logged
from rotwatch.importers.logged_calls import Json, as_object, as_objects, time_in, tokens_in
from rotwatch.importers.source import Head, ImportSource
from rotwatch.spans.observation import SpanObservation
from rotwatch.spans.values import name

_HEADERS = ("header.json", "_journal/start.json")  # a log that never ended has only the second
_FIRST_MEMBER = slice(30, 100)  # where a zip archive has the name of its first member
_ATTACHMENT = ("attachment://", "tc://")
_GRADES: dict[str, object] = {"C": "correct", "I": "incorrect", "N": "incorrect", "P": 0.5}


def matches(head: Head) -> bool:
    if head.data.startswith(b"PK\x03\x04"):
        return head.data[_FIRST_MEMBER].startswith((b"_journal/", b"header.json", b"samples/", b"summaries.json"))
    return head.mentions('"eval"', '"eval_set_id"') and any(_is_log(each) or _is_index(each) for each in head.objects)


def _is_log(log: object) -> bool:
    return isinstance(log, dict) and "task" in as_object(log.get("eval"))


def _is_index(document: Json) -> bool:
    """An eval set's folder lists its tasks in one file, and its logs' headers in another."""
    headers = (_is_log(header) and not header.get("samples") for header in document.values())
    return document.keys() == {"eval_set_id", "tasks"} or (bool(document) and all(headers))


def read(source: ImportSource) -> Iterator[Entry]:
    if source.head.is_json and all(map(_is_index, source.head.objects)):
        source.note("left out, since it only lists Inspect's logs")
        return iter(())
    return source.convert_objects(_read_log) if source.head.is_json else _read_archive(source)


def _read_log(log: Json) -> Iterator[object]:
    if not (samples := as_objects(log.get("samples"))):
        raise InputError("this Inspect log holds no samples")
    for sample in samples:
        yield from _read_sample(as_object(log.get("eval")), sample)


def _read_archive(source: ImportSource) -> Iterator[Entry]:
    # Newer logs are compressed with zstd.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    def member(path: str) -> object:
        if archive.getinfo(path).file_size > MAX_ROW_CHARS:
            return InputError(f"{quote(path)}: {TOO_LONG}")
        if source.advance:
            source.advance(archive.getinfo(path).compress_size)
        try:
            return parse_json(archive.read(path).decode(errors="replace"))
        except InputError as error:
            return InputError(f"{quote(path)}: {error}")

    try:
        with zipfile.ZipFile(source.file.seekable()) as archive:
            # A sample that was written twice is read once, as it last stood.
            paths = dict.fromkeys(archive.namelist())
            header = next((as_object(member(path)) for path in _HEADERS if path in paths), {})
            samples = [path for path in paths if path.startswith("samples/") and path.endswith(".json")]
            if not (samples and (task := as_object(header.get("eval")))):
                raise FileError("this archive is no Inspect log, or holds no samples")
            yield from source.convert_each(((0, member(path)) for path in samples), partial(_read_sample, task))
    except (zipfile.BadZipFile, ZstdError, NotImplementedError, RuntimeError) as error:
        raise FileError(f"the archive cannot be read: {error}") from None


def _read_sample(task: Json, sample: Json) -> Iterator[object]:
    session = f"{name(task, 'task_id', 'run_id')}/{sample.get('id')}/{sample.get('epoch', 1)}"
    site, transcript = name(task, "task") or "inspect", as_object(sample.get("transcript"))
    attachments = as_object(sample.get("attachments") or transcript.get("content"))
    pool = as_objects(as_object(sample.get("events_data")).get("messages") or sample.get("message_pool"))
    time_us, scoring = time_in(task, "created") or now_us(), False
    for event in as_objects(sample.get("events") or transcript.get("events")):
        scoring = scoring or event.get("type") in ("scorer", "scorers")
        if event.get("event") != "model" or event.get("cache") == "read":
            continue
        time_us = time_in(event, "timestamp") or time_us
        identity = stable_id("inspect", session, name(event, "uuid") or str(time_us))
        # A grader's calls are not what the sample's score is about.
        labels = {"site": f"{site}/scorer"} if scoring else {"site": site, "session": session}
        call = logged.new_call("inspect", identity, time_us, time_in(event, "completed"), **labels)
        asked = as_objects(event.get("input")) or _pooled(event.get("input_refs"), pool)
        messages = [_message(entry, attachments) for entry in asked]
        logged.add_request(call, {"messages": messages, "tools": _resolved(event.get("tools"), attachments)})
        _add_output(call, event, attachments)
        yield logged.as_exchange(call)
    for scorer, score in as_object(sample.get("scores")).items():
        yield from _outcomes(scorer, as_object(score).get("value"), session, time_us)


def _pooled(ranges: Any, pool: list[Json]) -> list[Json]:
    """Newer logs keep each message once, and name a prompt's by ranges."""
    try:
        return [message for start, end in ranges or () for message in pool[start:end]]
    except (TypeError, ValueError):
        raise InputError("input_refs: expected pairs of numbers") from None


def _resolved(value: Any, attachments: Json) -> Any:
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.partition("://")[2])
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return [_resolved(item, attachments) for item in value] if isinstance(value, list) else value


def _message(raw: Json, attachments: Json) -> Json:
    """In the form of Chat Completions."""
    message = _resolved(raw, attachments)
    calls = [
        {"id": call.get("id"), "function": {"name": call.get("function"), "arguments": call.get("arguments")}}
        for call in as_objects(message.get("tool_calls"))
    ]
    error = as_object(message.get("error"))
    return {
        "role": message.get("role"),
        "content": error.get("message") or message.get("content"),
        "tool_calls": calls,
        "tool_call_id": message.get("tool_call_id"),
        "is_error": bool(error),
    }


def _add_output(call: SpanObservation, event: Json, attachments: Json) -> None:
    output = as_object(event.get("output"))
    provider, _, model = (name(event, "model") or "").partition("/")
    call.provider, call.request_model = (provider, model) if model else (None, provider or None)
    call.model = name(output, "model")
    for choice in as_objects(output.get("choices"))[:1]:
        logged.add_response(call, _message(as_object(choice.get("message")), attachments))
        call.finish(choice.get("stop_reason"))
    usage = as_object(output.get("usage"))
    read, written = tokens_in(usage, "input_tokens_cache_read"), tokens_in(usage, "input_tokens_cache_write")
    asked, answered, total = (tokens_in(usage, f"{part}_tokens") for part in ("input", "output", "total"))
    whole = logged.with_cache(asked, (read or 0) + (written or 0), answered, total)
    logged.add_usage(call, whole, answered, read, written)
    call.cost = logged.dollars_in(usage, "total_cost")
    if error := event.get("error") or output.get("error"):
        logged.add_error(call, error)
    elif event.get("pending"):
        call.status = "incomplete"


def _outcomes(scorer: str, value: object, session: str, time_us: int) -> Iterator[Outcome]:
    parts = {f"{scorer}.{key}": part for key, part in value.items()} if isinstance(value, dict) else {scorer: value}
    for outcome, part in parts.items():
        score = _GRADES.get(str(part), part)
        yield from logged.read_score(outcome, score, target=("session", session), key="", time_us=time_us)
