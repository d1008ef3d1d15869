"""Reads the store from Python, as in a notebook. The keys are those of the commands' JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from itertools import islice
from numbers import Real
from typing import Any, get_args

from rotwatch import settings
from rotwatch.core.clock import now_us, parse_bound
from rotwatch.core.errors import InputError
from rotwatch.core.types import Source, Status
from rotwatch.recorder.spool import drain_spool
from rotwatch.report.calls import ANY_OUTCOME, find_calls
from rotwatch.report.options import DEFAULT_PERIOD, ReportOptions
from rotwatch.store.database import Store, open_store
from rotwatch.store.listing import CallFilter

__all__ = ["calls", "report"]


def calls(
    *,
    site: str | None = None,
    model: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    session: str | None = None,
    call_id: str | None = None,
    trace_id: str | None = None,
    source: str | None = None,
    status: str | None = None,
    flag: str | None = None,
    flagged: bool = False,
    failed: str | bool = False,
    min_tokens: int | None = None,
    limit: int | None = None,
) -> Iterator[dict[str, Any]]:
    """Yields the stored calls, oldest first, with the keys of `rotwatch calls --format json`.

    They are read a page at a time, so a store of any size will do. To include calls that this process has just made,
    call `rotwatch.flush` first.

    Args:
        site: Only this site.
        model: Only this model, as requested or as reported.
        since: The start: an age such as `"7d"`, or a date or time, which is UTC if it names no zone. Default: all.
        until: The end, which is not included.
        session: Only this session.
        call_id: Only calls with this `call_id` or `id`.
        trace_id: Only this trace.
        source: Only `"traffic"`, or only `"probe"`.
        status: Only calls that ended so: `"ok"`, `"error"`, `"truncated"` or `"incomplete"`.
        flag: Only calls with this flag, or with `"context_rot_risk"`.
        flagged: Only calls with some flag.
        failed: Only calls that failed the outcome of this name. True stands for any outcome.
        min_tokens: Only prompts at least this long.
        limit: Only the latest so many.

    Raises:
        RotwatchError: If an argument is not valid, or the store cannot be read.

    Example:
        >>> ask = rotwatch.track(lambda prompt: "Red.", site="shed", expected=["blue"])
        >>> _ = ask("What colour is the shed?"), rotwatch.flush()
        >>> [call["missing_expected"] for call in rotwatch.read.calls(site="shed", since="7d")]
        [['blue']]
    """
    for key, value, choices in (("source", source, get_args(Source)), ("status", status, get_args(Status))):
        if value is not None and value not in choices:
            raise InputError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    _check_names(site=site, model=model, session=session, call_id=call_id, trace_id=trace_id, flag=flag)
    limit, min_tokens = _whole("limit", limit, least=1), _whole("min_tokens", min_tokens, least=0)
    start, end = _period(since, until, now_us())
    wanted = CallFilter(
        since=start,
        until=end,
        site=site,
        model=model,
        source=source,
        session=session,
        call_id=call_id,
        trace_id=trace_id,
        status=status,
        flag=flag,
        flagged=flagged,
        min_tokens=min_tokens,
    )
    return _calls(settings.current(), wanted, ANY_OUTCOME if failed is True else failed or None, limit)


def report(
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    site: str | None = None,
    model: str | None = None,
    outcome: str | None = None,
    by: str | None = None,
    keep: float | None = None,
) -> dict[str, Any]:
    """Returns the report, as `rotwatch report --format json` prints it.

    Unlike the command, it never stores its verdicts, so it changes no budget, dashboard or alert.

    Args:
        since: The start of the period: an age such as `"30d"`, a date or time, or `"all"`. Default: 7 days before its
            end.
        until: The end, which is not included. Default: now.
        site: Only this site.
        model: Only this model.
        outcome: Judge calls by this outcome alone.
        by: Also give a verdict for each value of this tag, or of `"provider"`.
        keep: The window ends at this share of the baseline. Default: the setting.

    Raises:
        RotwatchError: If an argument is not valid, or the store cannot be read.

    Example:
        >>> ask = rotwatch.track(lambda prompt: "Red.", site="shed")
        >>> _ = ask("What colour is the shed?"), rotwatch.flush()
        >>> [(group["site"], group["calls"]) for group in rotwatch.read.report()["groups"]]
        [('shed', 1)]
    """
    # Loaded late, since it brings in SciPy.
    from rotwatch.report.build import build_report

    _check_names(site=site, model=model, outcome=outcome, by=by)
    if keep is not None and not 0 < keep < 1:
        raise InputError(f"keep must lie between 0 and 1, such as 0.85, not {keep:g}")
    now, current = now_us(), settings.current()
    start, end = _period(since, until, now)
    if since is None:
        start = (now if end is None else end) - DEFAULT_PERIOD
    elif start is not None and end is None and start >= now:
        raise InputError(f"since ({since}) is in the future")
    options = ReportOptions(
        now_us=now, since=start, until=end, keep=keep, outcome=outcome, by=by, site=site, model=model
    )
    with _opened(current) as store:
        # Through JSON, so that it holds only lists, dicts and plain numbers.
        found: dict[str, Any] = json.loads(json.dumps(build_report(store, current, options)))
    return found


def _calls(
    current: settings.Settings, wanted: CallFilter, failed: str | None, limit: int | None
) -> Iterator[dict[str, Any]]:
    with _opened(current) as store:
        found = find_calls(store, current, wanted, failed=failed, newest_first=bool(limit))
        yield from reversed(list(islice(found, limit))) if limit else found


def _check_names(**names: object) -> None:
    for key, value in names.items():
        if value is not None and not isinstance(value, str):
            raise InputError(f"{key} must be a string, not {type(value).__name__}")


def _whole(key: str, value: object, *, least: int) -> int | None:
    """As a plain int: SQLite would take one of NumPy's for bytes, and match nothing."""
    if value is None:
        return None
    if not isinstance(value, Real) or not float(value).is_integer():
        raise InputError(f"{key} must be a whole number, not {value!r}")
    if (number := int(float(value))) < least:
        raise InputError(f"{key} must be {least} or more, not {number}")
    return number


def _period(since: str | date | None, until: str | date | None, now: int) -> tuple[int | None, int | None]:
    start, end = (None if bound is None else parse_bound(str(bound), now) for bound in (since, until))
    if start is not None and end is not None and start >= end:
        raise InputError(f"since ({since}) is not before until ({until})")
    return start, end


@contextmanager
def _opened(current: settings.Settings) -> Iterator[Store]:
    with open_store(current.db_url) as store:
        drain_spool(store, current)
        yield store
