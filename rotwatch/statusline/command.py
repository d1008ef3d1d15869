"""One line that shows how full a coding agent's context is."""

import json
import os
import re
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

from rotwatch.agent_logs.usage import CLAUDE_CODE, CLAUDE_INPUT_KEYS, ContextUsage, get_object, latest_context
from rotwatch.core.decoding import decode
from rotwatch.core.errors import InputError
from rotwatch.core.text import printable, short_limit, short_tokens
from rotwatch.guard.known import known_verdicts
from rotwatch.settings import Settings, current
from rotwatch.store.verdict_snapshot import StoredVerdict

_CELLS = 10
_VARIANT = re.compile(r"\[\w+\]$")
# Only for a Claude Code log read by its path, which does not state the window. From genai-prices 0.4.0, December 2026.
_ADVERTISED = (
    (re.compile(r"claude-(3|(opus|sonnet|haiku)-4(-[015])?(-\d{8})?$)"), 200_000),
    (re.compile(r"claude-((opus|sonnet)-4-[678]|(opus|sonnet|haiku|fable|mythos)-5)\b"), 1_000_000),
)


class Level(NamedTuple):
    from_percent: int
    advice: str
    colour: str | None


LEVELS = (
    Level(85, "URGENT: compact now", "red"),
    Level(75, "warning: compact soon", "yellow"),
    Level(60, "consider compacting", "cyan"),
    Level(0, "", None),
)
# An observed window does not show that compacting helps, so these only say what was seen.
OBSERVED_LEVELS = (
    Level(100, "longer prompts went with more {}", "yellow"),
    Level(85, "{} rose from about here", "cyan"),
    Level(0, "", None),
)


class GaugeLimit(NamedTuple):
    tokens: int | None
    name: str
    observed: str | None = None  # what rose past it, if that is all that is known


@dataclass(frozen=True, slots=True)
class Gauge:
    text: str
    colour: str | None = None


def piped_context(status: dict[str, Any]) -> ContextUsage | None:
    """From the JSON that Claude Code gives its status line; older versions only name their log."""
    window, model = get_object(status, "context_window"), status.get("model")
    name = model.get("id") if isinstance(model, dict) else model
    tokens = sum(_count(get_object(window, "current_usage").get(part)) or 0 for part in CLAUDE_INPUT_KEYS)
    logged = None
    if not tokens and isinstance(path := status.get("transcript_path"), str):
        try:
            logged = latest_context(path)
        except (InputError, ValueError):
            logged = None  # a new session has no log yet
    if not tokens and not logged:
        return None
    found = logged or ContextUsage(CLAUDE_CODE, None, tokens, None)
    size = _count(window.get("context_window_size")) or found.advertised_window
    return found._replace(model=name if isinstance(name, str) and name else found.model, advertised_window=size)


def read_gauge(context: ContextUsage | None, settings: Settings, site: str | None = None) -> Gauge:
    if context is None:
        return Gauge("context: no request yet")
    if context.tokens is None:
        return Gauge("context: just compacted")
    used = short_tokens(context.tokens)
    limit, kind, observed = _window(context, settings, site)
    if not limit:
        return Gauge(f"context: {used}; window unknown (set context_window for {printable(context.model or 'it')})")
    percent = 100 * context.tokens // limit
    level = next(level for level in (OBSERVED_LEVELS if observed else LEVELS) if percent >= level.from_percent)
    filled = min(percent * _CELLS // 100, _CELLS)
    line = f"[{'#' * filled}{'-' * (_CELLS - filled)}] {percent}% {used}/{short_limit(limit)} {printable(kind)}"
    return Gauge(f"{line} | {level.advice.format(observed)}" if level.advice else line, level.colour)


def _window(context: ContextUsage, settings: Settings, site: str | None) -> GaugeLimit:
    model = _VARIANT.sub("", context.model or "")
    stated = settings.models.get(context.model or "") or settings.models.get(model)
    advertised = (stated and stated.context_window) or context.advertised_window or _listed(context.model or "")
    verdicts = known_verdicts(settings, refresh=False).of(model, site)
    # What was measured on the agent's own calls, whatever it found, outranks other sites and probes.
    own = [verdict for verdict in verdicts if verdict.site == (site or context.site)]
    settled = any(verdict.verdict in ("rot", "declining", "steady") for verdict in own)
    windows = [v for v in (own if settled else verdicts) if v.placed_window and _trimming(v) != "worse"]
    found = min(windows, key=lambda verdict: verdict.placed_window or 0, default=None)
    if found is None or (advertised and advertised < (found.placed_window or 0)):
        return GaugeLimit(advertised, "advertised window")
    where = "" if settled else f" (at {found.site})"
    if found.source == "probe" or _trimming(found) == "better":
        return GaugeLimit(found.placed_window, f"measured window{where}")
    rose = "symptoms" if found.basis == "symptoms" else "failures"
    return GaugeLimit(found.placed_window, f"observed window{where}", rose)


def _trimming(verdict: StoredVerdict) -> str | None:
    return verdict.trimming["verdict"] if verdict.trimming else None


def _listed(model: str) -> int | None:
    if model.endswith("[1m]"):
        return 1_000_000
    return next((tokens for pattern, tokens in _ADVERTISED if pattern.search(model)), None)


def _count(raw: object) -> int | None:
    return int(raw) if isinstance(raw, int | float) and 1 <= raw < 10**12 else None


_MAX_BYTES = 4_000_000
_COLOUR_CODES = {"red": 31, "yellow": 33, "cyan": 36}


def status_line(log: str | None = None, site: str | None = None) -> str:
    """From a log, or else from the JSON on standard input."""
    context = latest_context(log) if log and log != "-" else piped_context(_piped_status())
    gauge = read_gauge(context, current(), site)
    # A status bar shows colours although it is a pipe.
    if gauge.colour and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_COLOUR_CODES[gauge.colour]}m{gauge.text}\x1b[0m"
    return gauge.text


def _piped_status() -> dict[str, Any]:
    if sys.stdin.isatty():
        raise InputError("name a log, or pipe in the agent's status JSON")
    try:
        status = json.loads(decode(sys.stdin.buffer.read(_MAX_BYTES)))
    except (ValueError, RecursionError):
        status = None
    if not isinstance(status, dict):
        raise InputError("standard input is not a JSON object; pipe in the agent's status JSON, or name a log")
    return status
