"""The options that `import` and `score` share."""

import codecs
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from rotwatch.cli.options import Function
from rotwatch.core.errors import InputError
from rotwatch.files.fields import TAG, normalize_name
from rotwatch.files.values import read_boolean
from rotwatch.importers.fields import FIELDS, SCHEMA, TARGETS, ReadOptions


def _choice(name: str, choices: tuple[str, ...], description: str) -> Callable[[Any], Any]:
    return click.option(name, type=click.Choice(choices, case_sensitive=False), help=description)


READING_OPTIONS = (
    click.option("--map", "mapping", metavar="OURS=THEIRS", multiple=True, help="Read a field from another column."),
    click.option("--set", "fixed", metavar="FIELD=VALUE", multiple=True, help="Give every row this value."),
    click.option("--where", metavar="KEY=VALUE", multiple=True, help="Read only the rows with this value."),
    click.option("--each-turn", is_flag=True, help="Each assistant message in `messages` is a call."),
    _choice("--dates", ("day-first", "month-first", "year-first"), "How to read 03/04/26, if the file does not show."),
    _choice("--decimal", ("point", "comma"), "The decimal mark in 1.234, if the file does not show."),
    _choice("--depth", ("share", "percent"), "The scale of `depth`, if the file does not show."),
    click.option("--timezone", metavar="ZONE", help="Of times that name none: Europe/Paris or +01:00. Default: UTC."),
    click.option("--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252: cp1251, shift_jis..."),
)


def file_options(function: Function) -> Function:
    paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
    site = click.option("--site", metavar="NAME", help="The site of calls that name none.")
    for option in reversed((paths, site, *READING_OPTIONS)):
        function = option(function)
    return function


def read_options(
    *,
    mapping: Sequence[str],
    fixed: Sequence[str],
    where: Sequence[str],
    site: str | None,
    timezone: str | None,
    encoding: str | None,
    outcome: str | None = None,
    join: str | None = None,
    **others: Any,
) -> ReadOptions:
    join = _join(join)
    if others["each_turn"] and (outcome or join):
        raise InputError("--each-turn reads calls, whereas --outcome and --join read outcomes")
    values = _pairs("--set", fixed, join)
    try:
        read_boolean(values.get("ok"))
    except InputError as error:
        raise InputError(f"--set ok: {error}") from None
    return ReadOptions(
        mapping=_pairs("--map", mapping, join),
        fixed=values,
        where=_conditions(where),
        site=_name("--site", site),
        outcome=_name("--outcome", outcome),
        join=join,
        timezone=_zone(timezone),
        encoding=_encoding(encoding),
        **others,
    )


def _name(option: str, name: str | None) -> str | None:
    if name is not None and not name.strip():
        raise InputError(f"{option} needs a name")
    return name and name.strip()


def _join(join: str | None) -> str | None:
    if join is None:
        return None
    field = SCHEMA.field_named(join) or ""
    if field.startswith(TAG):
        return f"tag:{field.removeprefix(TAG)}"
    if field not in TARGETS:
        raise InputError(f"--join {join}: use session, call_id, trace_id or tag:KEY")
    return field


def _pairs(option: str, pairs: Sequence[str], join: str | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not value.strip():
            example = "input_tokens='Context Length'" if option == "--map" else "ok=false"
            raise InputError(f"{option} {pair}: write it like {option} {example}")
        field = SCHEMA.field_named(join if join == f"tag:{name}" else name)
        if field is None:
            raise InputError(f"{option} {pair}: {name!r} is not a field; {_advice(option, name, value)}")
        if found.setdefault(field, value.strip()) != value.strip():
            raise InputError(f"{option} names {field} twice")
    return found


def _conditions(pairs: Sequence[str]) -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for pair in pairs:
        key, equals, value = map(str.strip, pair.partition("="))
        if not (key and equals):
            raise InputError(f"--where {pair}: write it like --where type=llm")
        if key.endswith(("!", "<", ">", "~")) or value.startswith("="):
            raise InputError(f"--where {pair}: only = is understood; repeat --where for each value to keep")
        found[key] = found.get(key, frozenset()) | {value.casefold()}
    return found


def _advice(option: str, name: str, value: str) -> str:
    if option == "--map" and SCHEMA.field_named(value):
        return f"ours comes first: --map '{value}={name}'"
    close = get_close_matches(normalize_name(name), FIELDS, n=1)
    return f"did you mean {close[0]}?" if close else f"the fields are {', '.join(FIELDS)} and tags.KEY"


def _zone(name: str | None) -> tzinfo:
    if name is None or name.upper() in ("UTC", "Z"):
        return UTC
    try:
        return (datetime.strptime(name, "%z").tzinfo or UTC) if name.startswith(("+", "-")) else ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise InputError(f"--timezone {name}: not a known zone; write it like Europe/Paris or +01:00") from None


def _encoding(name: str | None) -> str | None:
    if name is None:
        return None
    try:
        "a".encode(name)  # refuses codecs such as base64
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise InputError(f"--encoding {name}: not a known text encoding") from None
