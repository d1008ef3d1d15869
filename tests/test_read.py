"""From a flag to its reason: `calls`, `show` and `rotwatch.read`."""

import json
from datetime import date
from pathlib import Path

import pytest
from sqlalchemy import func, select

import rotwatch
from rotwatch.store.tables import verdicts
from tests.support.commands import cli_lines, run_cli

ROWS = [
    {"id": "a", "prompt": "Call load_user_rows.", "response": "I call load_user_rowz.", "expected": "Friday"},
    {"id": "b", "input_tokens": 9000, "ok": False, "session": "s"},
    {"id": "c", "input_tokens": 100, "ok": True},
    {"name": "stars", "call_id": "c", "value": 2},
]


def load(rows=ROWS, **settings):
    rotwatch.configure(**settings)
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run_cli("import", "rows.jsonl")


def test_evidence_is_kept_without_the_text_and_shown():
    load(store_text="evidence")
    (call,) = rotwatch.read.calls(flagged=True)
    assert (call["prompt"], call["response"], call["missing_expected"]) == (None, None, ["Friday"])
    shown = run_cli("show", "a").stdout
    assert "- Friday" in shown
    assert "load_user_rowz" in shown
    assert "store_text" not in shown


def test_without_evidence_show_says_how_to_keep_it():
    load()
    shown = run_cli("show", "a").stdout
    assert 'store_text = "evidence"' in shown
    assert "Friday" not in shown
    assert "stars: no pass mark (value 2)" in run_cli("show", "c").stdout
    assert "no stored call" in run_cli("show", "z", status=2).stderr


def test_control_characters_never_reach_the_terminal():
    odd = "x\x1b[2J\r\x9b\u202e"
    names = dict.fromkeys(("id", "site", "model", "session", "response", "expected"), odd)
    load([names | {"prompt": odd + " word" * 1000, "tags": {odd: odd}}], store_text="all")
    short, full = run_cli("show", odd).stdout, run_cli("show", odd, "--full").stdout
    assert len(short) < 5000 < len(full)
    for text in (short, full, run_cli("calls").stdout, run_cli("show", odd, "--format", "json").stdout):
        assert text.replace("\n", "").isprintable()


def test_calls_shows_ids_and_filters_by_a_failed_outcome():
    load(outcomes={"stars": {"pass_at_least": 4}})
    assert [line.split()[0] for line in run_cli("calls", "--failed").stdout.splitlines()] == ["id", "b", "c"]
    assert [row["id"] for row in cli_lines("calls", "--failed", "correct", "--limit", "1", "--format", "json")] == ["b"]
    assert [call["id"] for call in rotwatch.read.calls(failed="stars")] == ["c"]
    assert [call["id"] for call in rotwatch.read.calls(failed=True)] == ["b", "c"]


def test_python_reads_what_the_commands_print_and_stores_no_verdict(store):
    load()
    assert list(rotwatch.read.calls(since=date(2020, 1, 1))) == cli_lines("calls", "--format", "json")
    assert [call["id"] for call in rotwatch.read.calls(limit=2)] == ["b", "c"]
    report = rotwatch.read.report()
    with store.read() as connection:
        assert connection.scalar(select(func.count()).select_from(verdicts)) == 0
    printed = json.loads(run_cli("report", "--format", "json").stdout)
    assert report.keys() == printed.keys()
    assert report["groups"][0]["calls"] == printed["groups"][0]["calls"] == 3


@pytest.mark.parametrize("given", [{"since": "soon"}, {"status": "bad"}, {"limit": 0}, {"since": "1d", "until": "2d"}])
def test_a_bad_argument_raises_at_once(given):
    with pytest.raises(rotwatch.RotwatchError):
        rotwatch.read.calls(**given)


def test_a_notebooks_numbers_filter_like_plain_ones():
    import numpy as np

    load()
    for size in (np.int64(5000), np.float64(5000)):
        assert [call["id"] for call in rotwatch.read.calls(min_tokens=size, limit=np.int64(9))] == ["b"]
    for key, value in (("min_tokens", "4k"), ("site", ["a", "b"]), ("session", 5)):
        with pytest.raises(rotwatch.RotwatchError, match=f"{key} must be a"):
            rotwatch.read.calls(**{key: value})
