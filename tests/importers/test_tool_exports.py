"""Other tools' exports. The forms here are made up from each tool's documentation; the samples are real."""

import csv
import gzip
import io
import json
import sys

import pytest

from rotwatch.importers import traces
from rotwatch.importers.logged_calls import new_call
from tests.importers.helpers import read, read_cleanly, stored
from tests.support import needs
from tests.support.commands import run_cli

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

AT = "2026-03-04T10:00:00Z"
ASKED = [{"role": "user", "content": "Which cabin?"}]


def facts(reading, *names):
    return [tuple(getattr(call, name) for name in names) for call in reading.calls]


def results(reading):
    return [(each.name, each.ok, each.value, each.target) for each in reading.outcomes]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows(
        {key: json.dumps(v) if isinstance(v, dict | list) else v for key, v in row.items()} for row in rows
    )
    return text.getvalue()


def test_the_real_samples():
    folder = needs.SHARED / "data" / "exports"
    if not folder.is_dir():
        needs.unavailable("the reference data is not beside the checkout")
    for path, truth in json.loads(folder.with_suffix(".expected.json").read_text()).items():
        found = read(str(folder / path))
        assert len(found.calls) == truth["calls"], path
        assert sum(call.input_tokens or 0 for call in found.calls) == truth["prompt_tokens"], path
        assert len(found.outcomes) == (truth["outcomes"] or 0), path
        assert len(found.refusals) == (not truth["calls"]), path
        assert [call.id for call in read(str(folder / path)).calls] == [call.id for call in found.calls]


def generation(name, usage=None, **more):
    row = {"id": name, "trace_id": "t", "type": "GENERATION", "start_time": "2026-03-04 10:00:00.000000"}
    return row | {"provided_model_name": "m", "usage_details": usage or {}} | more


def score(name, value, kind="NUMERIC", **more):
    return {"id": name, "trace_id": "t", "name": name, "value": value, "data_type": kind, "source": "API"} | more


@pytest.mark.parametrize("write", [list, as_csv, lambda rows: json.dumps({"data": rows, "meta": {}})])
def test_langfuse_in_three_files_is_stored_once_with_sessions_and_scores(save, write):
    root = {"id": "root", "trace_id": "t", "type": "SPAN", "start_time": AT}
    call = generation("g", {"input": 10, "output": 1}, parent_observation_id="root", total_cost=0.5, input=ASKED)
    save(write([call, root]), "export/observations.json")
    save(write([score("correct", 0, "BOOLEAN", observation_id="root"), score("toxic", 1, "BOOLEAN")]), "export/s.json")
    save(write([{"id": "t", "timestamp": AT, "bookmarked": False, "session_id": "s"}]), "export/traces.json")
    run_cli("import", "export", "--site", "desk")
    assert "0 new calls" in run_cli("import", "export", "--site", "desk").stdout
    (row,) = stored()
    assert (row["id"], row["site"], row["session"], row["input_tokens"], row["cost"]) == ("g", "desk", "s", 10, 0.5)
    assert {each["name"]: each["ok"] for each in row["outcomes"]} == {"correct": False, "toxic": None}


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"input": 900, "input_cached_tokens": 100, "output": 5, "total": 1005}, (1000, 100, None)),
        ({"input": 1000, "input_cache_read": 100, "output": 5, "total": 1005}, (1000, 100, None)),
        ({"input": 300, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 600}, (1000, 100, 600)),
        # The SDK's LangChain handler takes each detail out of `input`.
        (
            {"input": 0, "input_modality_1": 1000, "output": 0, "output_modality_1": 5, "total": 1005},
            (1000, None, None),
        ),
        (
            {"input": 0, "input_text_tokens": 1000, "input_cached_tokens": 100, "output": 5, "total": 1005},
            (1000, 100, None),
        ),
        ({"input": 900, "input_priority": 900, "input_priority_cache_read": 0, "output": 5}, (900, 0, None)),
        ({"input": 400, "input_cache_creation": 0, "input_ephemeral_5m_input_tokens": 600}, (1000, None, 600)),
        ({"input": 400, "input_cache_creation_5m": 200, "input_cache_creation_1h": 400}, (1000, None, 600)),
        ({"input": 0, "output": 0}, (None, None, None)),
    ],
)
def test_langfuse_counts_the_cache_once(save, usage, expected):
    found = read_cleanly(save([generation("g", usage)]))
    assert facts(found, "input_tokens", "cached_tokens", "cache_write_tokens") == [expected]


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [(30, [10, 20], [10, 20]), (0, [10, 20], [10, 20]), (10, [10], [10]), (10, [0], [10]), (99, [10], [10, 99])],
)
def test_a_wrapper_is_no_call_of_its_own(save, outer, inner, expected):
    rows = [generation(f"g{size}", {"input": size}, parent_observation_id="outer") for size in inner]
    assert sorted(read_cleanly(save([*rows, generation("outer", {"input": outer})])).each("input_tokens")) == expected


def test_langfuse_scores_from_version_3_of_its_api(save):
    bare = {"id": "1", "projectId": "p", "name": "correct", "source": "API", "dataType": "BOOLEAN", "value": False}
    subjects = [{"kind": "observation", "id": "g", "traceId": "t"}, {"kind": "trace", "id": "t"}]
    rows = [bare | {"subject": each} for each in (*subjects, {"kind": "session", "id": "s"})]
    found = read(save([{"data": [*rows, bare], "meta": {}}]))
    assert results(found) == [("correct", False, 0, target) for target in "gts"]
    assert found.each("target_kind") == ["call_id", "trace_id", "session"]
    assert ["fields=details,subject" in refusal for refusal in found.refusals] == [True]


def test_the_indexes_in_the_folder_of_an_inspect_eval_set_are_left_out(save):
    save(json.dumps({"eval_set_id": "e", "tasks": [{"name": "t", "model": "m"}]}), "logs/eval-set.json")
    save(json.dumps({"a.eval": {"version": 2, "eval": {"task": "t"}}}), "logs/logs.json")
    assert run_cli("import", "logs").stderr.count("only lists Inspect's logs") == 2


def test_only_the_latest_traces_are_held(monkeypatch):
    monkeypatch.setattr(traces, "_MAX_STEPS", 3)
    held = traces.Traces(site=None)

    steps = [traces.TraceStep(name, call=new_call("tool", name, 1)) for name in "abcde"]
    assert [[call.id for call in held.add(step.id, step)] for step in steps] == [[], [], [], ["a"], ["b"]]
    assert [call.id for call in held.finish()] == ["c", "d", "e"]


def test_a_logged_prompt_far_below_its_count_is_not_taken_for_the_whole(save):
    rows = [generation(str(size), {"input": size}, input=ASKED) for size in (12, 9000)]
    assert read_cleanly(save(rows)).each("prompt_complete") == [True, False]


def test_a_file_of_scores_keeps_the_ids_that_it_had_as_plain_rows(save):
    name = save([score("relevance", 0.5)])
    assert read_cleanly(name).each("id") == read_cleanly(name, mapping={"value": "value"}).each("id")


def test_a_langsmith_batch_joins_its_halves_in_either_order(save):
    message = {"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": "Which cabin?"}}
    post = {"id": "r", "run_type": "llm", "start_time": AT, "trace_id": "t", "inputs": {"messages": [[message]]}}
    post |= {"session_id": "project", "extra": {"metadata": {"thread_id": "s", "ls_model_name": "m"}}}
    usage = {"token_usage": {"prompt_tokens": 11, "completion_tokens": 2}}
    patch = {"id": "r", "end_time": AT, "outputs": {"generations": [[{"text": "12B"}]], "llm_output": usage}}
    feedback = {"id": "f", "key": "correct", "score": False, "run_id": "t", "feedback_source": {}}
    for rows in ([{"post": [post], "patch": [patch]}], [patch, post]):
        found = read_cleanly(save([*rows, feedback]))
        assert facts(found, "session", "request_model", "input_tokens", "call_id") == [("s", "m", 11, "t")]
        assert (found.calls[0].messages[0][:2], found.calls[0].reply.text) == (("user", "Which cabin?"), "12B")
        assert results(found) == [("correct", False, 0, "t")]
    assert read_cleanly(save([post])).each("status") == ["incomplete"]


@pytest.mark.parametrize("write", [list, as_csv])
def test_litellm_spend_logs(save, write):
    row = {"request_id": "a", "call_type": "acompletion", "startTime": "2026-03-04 10:00:00.5", "model": "m"}
    row |= {"prompt_tokens": 50, "spend": 0.25, "session_id": "s", "messages": "{}", "response": "{}"}
    failed = {"request_id": "b", "call_type": "", "prompt_tokens": 0, "spend": 0, "status": "failure"}
    name = save(write([row, row | failed, row | {"call_type": "aembedding"}, row | {"cache_hit": "True"}]))
    assert facts(read_cleanly(name), "session", "input_tokens", "cost", "status", "messages", "reply") == [
        ("s", 50, 0.25, "ok", None, None),
        ("s", None, None, "error", None, None),
    ]


def test_an_export_that_a_spreadsheet_saved_is_read_unless_it_is_ambiguous(save):
    rows = ("a;completion;13.03.2026 10:00;1.200;0,0125", " ", "b;completion;13.03.2026 10:00;12.000;0")
    found = read(save("\n".join(("request_id;call_type;startTime;prompt_tokens;spend", *rows))))
    assert facts(found, "input_tokens", "cost") == [(1200, 0.0125)]
    assert ["'12.000'" in refusal for refusal in found.refusals] == [True]


def test_named_columns_make_an_export_plain_rows(save):
    row = {"id": "a", "call_type": "completion", "startTime": AT, "prompt_tokens": 5}
    found = read_cleanly(save([row]), mapping={"input_tokens": "prompt_tokens"})
    assert facts(found, "id", "site") == [("a", "imported")]


def test_a_phoenix_annotation_on_the_root_span_reaches_its_calls(save):
    span = {"context": {"trace_id": "t", "span_id": "a"}, "span_kind": "LLM", "parent_id": "root", "start_time": AT}
    spans = save([span | {"attributes": {"llm": {"model_name": "m", "token_count": {"prompt": 7}}}}], "spans")
    notes = "span_id,annotation_name,annotator_kind,result.label,result.score\nroot,qa,LLM,incorrect,0\n"
    run_cli("import", save(notes, "annotations"), spans)
    assert [(row["input_tokens"], row["outcomes"]) for row in stored()] == [(7, [{"name": "qa", "ok": False}])]


def test_mlflow_traces_in_a_data_frame(save):
    attributes = {"mlflow.spanType": '"LLM"', "mlflow.chat.tokenUsage": '{"input_tokens": 9}'}
    span = {"span_id": "BeG6A7BMo6U=", "start_time_unix_nano": 1770000000 * 10**9, "attributes": attributes}
    judged = {"assessment_name": "safety", "feedback": {"value": "no"}, "span_id": "05e1ba03b04ca3a5"}
    info = {"trace_id": "tr-1", "trace_metadata": {}, "assessments": [judged, judged | {"valid": False}]}
    found = read_cleanly(save(as_csv([{"trace_id": "tr-1", "trace": {"info": info, "data": {"spans": [span]}}}])))
    assert facts(found, "id", "input_tokens") == [("05e1ba03b04ca3a5", 9)]
    assert results(found) == [("safety", False, 0, "05e1ba03b04ca3a5")]


def test_a_new_inspect_archive_has_zstd_pooled_messages_and_a_grader(save):
    usage = {"input_tokens": 5, "input_tokens_cache_read": 3, "output_tokens": 1, "total_tokens": 9}
    event = {"event": "model", "model": "acme/m", "timestamp": AT, "input_refs": [[0, 1]], "output": {"usage": usage}}
    sample = {
        "id": 1,
        "epoch": 2,
        "events": [event | {"uuid": "a"}, {"event": "span_begin", "type": "scorers"}, event | {"uuid": "b"}],
        "events_data": {"messages": [{"role": "user", "content": "attachment://x"}]},
        "attachments": {"x": "Which cabin?"},
        "scores": {"match": {"value": "I"}, "parts": {"value": {"style": 0.5}}},
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": {"task": "qa", "task_id": "T"}}))
        archive.writestr("samples/1_epoch_2.json", json.dumps(sample))
    found = read_cleanly(save(data.getvalue()))
    assert facts(found, "site", "session", "input_tokens") == [("qa", "T/1/2", 8), ("qa/scorer", None, 8)]
    assert found.calls[0].messages[0].text == "Which cabin?"
    assert results(found) == [("match", False, None, "T/1/2"), ("parts.style", None, 0.5, "T/1/2")]
    assert "cannot be read" in read(save(data.getvalue()[:-40])).refusals[0]


def test_atif_leaves_out_copied_and_scripted_steps_and_summed_sizes(save):
    step = {"source": "agent", "message": "Done", "metrics": {"prompt_tokens": 70}}
    kinds = ({}, {"is_copied_context": True}, {"llm_call_count": 0}, {"llm_call_count": 3})
    steps = [step | kind | {"step_id": number} for number, kind in enumerate(kinds)]
    run = {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": {"model_name": "m"}, "steps": steps}
    run["subagent_trajectories"] = [{"trajectory_id": "sub", "steps": steps[:1]}]
    found = read_cleanly(save([run]))
    assert facts(found, "session", "model", "input_tokens") == [("s", "m", 70), ("s", "m", None), ("s/sub", None, 70)]


def test_gemini_cli_lines_update_earlier_ones(save):
    reply = {"id": "b", "type": "gemini", "timestamp": AT, "model": "m", "content": "Looking"}
    lines = [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "a", "type": "user", "content": [{"text": "Which cabin?"}]},
        reply,
        {"$set": {"lastUpdated": AT}},
        reply | {"tokens": {"input": 90, "cached": 40}, "toolCalls": [{"id": "t", "name": "ls", "status": "error"}]},
    ]
    found = read_cleanly(save(lines))
    assert facts(found, "session", "input_tokens", "cached_tokens") == [("s", 90, 40)]
    assert (found.calls[0].messages[0].text, found.outcomes[0].name) == ("Which cabin?", "tool_error")


def test_bedrock_entries_inside_cloudwatch_events(save):
    entry = {"schemaType": "ModelInvocationLog", "timestamp": AT, "requestId": "r", "operation": "InvokeModel"}
    entry |= {"modelId": "arn:aws:bedrock:us-east-1:111111111111:inference-profile/us.meta.llama"}
    entry |= {"input": {"inputTokenCount": 3, "cacheReadInputTokenCount": 900}}
    entry |= {"output": {"outputBodyJson": {"generation": "12B", "stop_reason": "length"}}}
    others = [{"requestId": "e", "errorCode": "ThrottlingException"}, {"modelId": "amazon.titan-embed-text-v2:0"}]
    found = read_cleanly(save([{"events": [{"message": json.dumps(entry | each)} for each in ({}, *others)]}]))
    assert facts(found, "request_model", "input_tokens", "status", "error_type") == [
        ("us.meta.llama", 903, "truncated", None),
        ("us.meta.llama", 903, "error", "ThrottlingException"),
    ]
    assert found.calls[0].reply.text == "12B"


def test_a_large_body_beside_bedrocks_logs_is_no_second_call(save):
    request = "0b0f7a52-1111-4222-8333-444455556666"
    entry = {"schemaType": "ModelInvocationLog", "timestamp": AT, "requestId": request, "input": {"inputTokenCount": 9}}
    save([entry], "logs/10/a.json")
    save(gzip.compress(json.dumps({"messages": ASKED}).encode()), f"logs/10/data/{request}_input.json.gz")
    run_cli("import", "logs")
    assert [row["id"] for row in stored()] == [request]


def test_a_batchs_output_takes_its_prompts_from_the_input_unless_ids_recur(save):
    body = {"created": 1770000000, "choices": [{"message": {"role": "assistant", "content": "12B"}}]}
    result = {"id": "batch_req_1", "custom_id": "1", "response": {"status_code": 200, "body": body}}
    requests = save([{"custom_id": "1", "body": {"model": "m", "messages": ASKED}}], "in")
    first, second = save([result], "out"), save([result | {"id": "batch_req_2"}], "other")
    assert read_cleanly(first, requests).calls[0].messages[0].text == "Which cabin?"
    assert read_cleanly(first, second, requests).each("messages") == [None, None]
    assert "output file" in read(requests).refusals[0]


@pytest.mark.parametrize(
    "rows",
    [
        [{"id": "1", "model": "m", "tokens": {"in": 5}}],
        [{"id": "1", "name": "ChatOpenAI", "kind": "llm"}],
        [{"id": "o", "traceId": "t", "type": "SPAN", "startTime": AT}],
    ],
)
def test_a_file_with_no_call_that_is_understood_is_refused(save, rows):
    result = run_cli("import", save(rows), status=2)
    assert "ok=false" not in result.stderr
    assert stored() == []


@pytest.mark.parametrize("write", [list, as_csv])
def test_where_keeps_the_rows_that_match(save, write):
    kinds = (("LLM", "m", True), ("chat", "m", True), ("tool", "m", True), ("llm", "x", True), ("llm", "m", False))
    rows = [{"kind": k, "model": m, "live": live, "input_tokens": n} for n, (k, m, live) in enumerate(kinds, 1)]
    name = save(write(rows))
    result = run_cli("import", name, *(f"--where={pair}" for pair in ("kind=llm", "kind=chat", "model=m", "live=true")))
    assert [(row["model"], row["input_tokens"]) for row in stored()] == [("m", 1), ("m", 2)]
    assert "left out 3" in result.stderr
    assert "--where: found no 'sort'" in run_cli("import", name, "--where", "sort=llm", status=2).stderr


@pytest.mark.parametrize("condition", ["kind!=tool", "kind == llm", "input_tokens>=5"])
def test_where_refuses_other_comparisons(save, condition):
    name = save([{"kind": "tool", "input_tokens": 5}])
    assert "only = is understood" in run_cli("import", name, "--where", condition, status=2).stderr


def test_a_fine_tuned_model_is_a_chat_model_whatever_its_name(save):
    models = ("ft:gpt-4o:acme:moderation:x", "omni-moderation-latest")
    run_cli("import", save([generation(model, {"input": 5}, provided_model_name=model) for model in models]))
    assert [row["model"] for row in stored()] == [models[0]]


def test_langfuse_usage_in_camel_case(save):
    usage = {"inputTokens": 10, "cacheReadInputTokens": 90, "outputTokens": 1, "totalTokens": 101, "inputCost": 2}
    run_cli("import", save([generation("g", usage)]))
    assert [(row["input_tokens"], row["output_tokens"]) for row in stored()] == [(100, 1)]


def test_where_follows_a_path_and_is_never_ignored(save):
    rows = [{"span": {"kind": kind}, "input_tokens": 5} for kind in ("llm", "tool")]
    assert "Imported 1 call" in run_cli("import", save(rows), "--where", "span.kind=llm").stdout
    assert "--where is for" in run_cli("import", save([generation("g")]), "--where", "id=g", status=2).stderr


def test_a_unit_in_place_of_a_cost_is_quoted_as_written(save):
    result = run_cli("import", save(as_csv([{"input_tokens": 5, "cost": "USD"}])))
    assert "'USD' is not a number" in result.stderr
