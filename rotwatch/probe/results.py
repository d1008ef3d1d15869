"""What a run found: a report, and what only a run can add. The keys are public."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypedDict

from rotwatch.core.clock import now_us
from rotwatch.core.text import short_tokens
from rotwatch.core.types import Call
from rotwatch.render.blocks import RenderContext, Table
from rotwatch.render.formats import render
from rotwatch.render.numbers import count
from rotwatch.render.terminal import Page, Screen
from rotwatch.report.build import build_report
from rotwatch.report.model import Report
from rotwatch.report.options import ReportOptions
from rotwatch.settings import Settings
from rotwatch.store.database import Store, open_store
from rotwatch.store.records import write_records


class HardLimit(TypedDict):
    site: str
    kind: Literal["context", "rate"]
    refused: int  # by our count
    accepted: int | None  # the longest answered prompt, by the provider's count if it gave one
    message: str


class Unjudged(TypedDict):
    truncated: int
    failed: int  # also replies that were withheld or left unfinished
    lost: int  # in flight when a run was killed


class RunSummary(TypedDict):
    finished: bool
    tokens: int  # charged to the budget, earlier parts of the run included
    max_tokens: int
    unjudged: Unjudged
    hard_limits: list[HardLimit]
    cut_sites: list[str]  # where the provider counted so few tokens that it seems to cut prompts short


class RunResults(NamedTuple):
    command: str  # the JSON key of `summary`
    report: Report
    summary: RunSummary
    tables: Sequence[tuple[str, Table]] = ()  # each under its conclusion
    remarks: Sequence[str] = ()


@contextmanager
def temporary_store() -> Iterator[Store]:
    with tempfile.TemporaryDirectory(prefix="rotwatch-") as folder, open_store(f"sqlite:///{folder}/run.db") as store:
        yield store


def report_of(calls: Sequence[Call], settings: Settings, keep: float | None) -> Report:
    """In a store of its own, since a report would blend earlier runs of the same series into the curve."""
    with temporary_store() as store:
        write_records(store, calls)
        return build_report(store, settings, ReportOptions(now_us=now_us(), since=None, keep=keep))


def render_results(results: RunResults, style: str, screen: Screen) -> str:
    if style == "json":
        return json.dumps({**results.report, results.command: results.summary}, indent=2, allow_nan=False) + "\n"
    remarks = [*results.remarks, *_remarks(results.summary)]
    if style != "text":
        notice = " ".join([*(conclusion for conclusion, _ in results.tables), *remarks])
        return render(results.report, RenderContext(notice=notice, is_run=True), style, screen)
    page = Page(screen)
    page.heading(results.command.capitalize())
    for conclusion, table in results.tables:
        page.say(conclusion, tone="strong")
        page.table(table, indent=2)
        page.gap()
    for remark in remarks:
        page.say(remark)
    if not (results.report["groups"] or results.report["experiments"]):
        # An empty report would say that the store has no calls.
        return str(page).lstrip("\n")
    return f"{render(results.report, RenderContext(), style, screen)}\n{page}"


def _remarks(summary: RunSummary) -> Iterator[str]:
    yield from map(_hard_limit, summary["hard_limits"])
    for site in summary["cut_sites"]:
        yield (
            f"On {site}, the provider counted far fewer tokens than were sent. If the server cuts prompts short, "
            "the curve shows its context setting and not the model."
        )
    unjudged = summary["unjudged"]
    if unjudged["truncated"]:
        yield f"Not judged: {count(unjudged['truncated'], 'reply', 'replies')} cut off; raise --reply-tokens."
    if unjudged["failed"]:
        yield f"Not judged: {count(unjudged['failed'], 'call')} that failed or left the reply unfinished."
    if unjudged["lost"]:
        yield f"Not judged: {count(unjudged['lost'], 'call')} in flight when a run was killed, and not sent again."
    yield f"Used {summary['tokens']:,} tokens of at most {summary['max_tokens']:,}."
    if not summary["finished"]:
        yield "The run stopped before its end, so these results are partial."


def _hard_limit(limit: HardLimit) -> str:
    whose = "the model's hard limit" if limit["kind"] == "context" else "your account's rate limit"
    accepted = f"; the longest answered had {limit['accepted']:,}" if limit["accepted"] else ""
    return (
        f"On {limit['site']}, a prompt of about {short_tokens(limit['refused'])} tokens was over {whose}{accepted}. "
        f"Refusals are not counted as wrong answers. It said: {limit['message']}"
    )
