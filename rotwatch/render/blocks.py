"""The parts that every format lays out. They hold plain text, which each format escapes in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from rotwatch.store.alerts.history import AlertEvent


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()  # the columns to align right


class Fact(NamedTuple):
    label: str
    text: str


class Step(NamedTuple):
    """Something to know or do, and the code that does it."""

    text: str
    code: str | None = None


class RenderContext(NamedTuple):
    """What a reader needs beside the report's own data."""

    site: str | None = None  # the filters that were applied
    model: str | None = None
    alerts: Sequence[AlertEvent] = ()  # up to the period's end, in time order
    notice: str | None = None  # said before anything else
    is_run: bool = False  # the report is of one run's calls, and not of the store
