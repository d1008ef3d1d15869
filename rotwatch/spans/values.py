"""Reads attribute values, any of which can be of the wrong type, or JSON that was cut short."""

import json
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from rotwatch.core.text import storable_name
from rotwatch.providers import fields as shapes
from rotwatch.spans.telemetry import Attributes

_decoder = json.JSONDecoder(strict=False)
_SEPARATOR = re.compile(r"[\s,]*")
_OPENING = re.compile(r'\s*(?:\[\s*[{\[]|\{\s*")')
_MAX_PATH_PARTS = 12
_MAX_VALUES = 200_000  # in one attribute; a million tokens of conversation have far fewer
# Each match runs up to the next of these marks that is outside a string.
_UP_TO_MARK = {
    marks: re.compile(rf'(?:"(?:[^"\\]++|\\.?)*+"?|[^"{re.escape(marks)}]++)*+.?', re.DOTALL) for marks in ("{[", ",")
}


def name(attributes: Attributes, *keys: str) -> str | None:
    """The first of these attributes that holds a name. An id may be a number."""
    for key in keys:
        if (value := attributes.get(key)) is not None:
            if isinstance(value, str) and value:
                return storable_name(value)
            if type(value) is int:
                return str(value)
    return None


def count(attributes: Attributes, *keys: str) -> int | None:
    for key in keys:
        if (value := attributes.get(key)) is not None:
            if isinstance(value, str) and value.isdecimal() and len(value) < 13:
                value = int(value)
            if (tokens := shapes.count(value)) is not None:
                return tokens
    return None


def dollars(attributes: Attributes, *keys: str) -> float | None:
    for key in keys:
        if key in attributes and (cost := shapes.dollars(parsed(attributes[key]))) is not None:
            return cost
    return None


def holds_more_than(most: int, text: str) -> bool:
    """Whether JSON has that many containers or items. Each takes a few bytes to write, and up to 200 to decode."""
    return len(text) > most and any(
        sum(map(text.count, marks)) > most and any(islice(pattern.finditer(text), most, None))
        for marks, pattern in _UP_TO_MARK.items()
    )


def parsed(value: Any) -> Any:
    """What a JSON string holds, or None if it is not whole. Structured values pass through."""
    if not isinstance(value, str):
        return value
    try:
        return None if holds_more_than(_MAX_VALUES, value) else _decoder.decode(value)
    except (ValueError, RecursionError):
        return None


def mapping(value: Any) -> Attributes:
    value = value and parsed(value)
    return value if value and isinstance(value, Mapping) else {}


def looks_like_json(value: object) -> bool:
    return isinstance(value, str) and _OPENING.match(value) is not None


def listed(value: Any) -> tuple[list[Any], bool]:
    """The items of a list, and whether that is all of them. A list that was cut gives those before the cut."""
    whole = parsed(value)
    if isinstance(whole, list | tuple):
        return list(whole), True
    if isinstance(whole, Mapping):
        return [whole], True
    items: list[Any] = []
    if isinstance(value, str) and (text := value.lstrip()).startswith("[") and not holds_more_than(_MAX_VALUES, text):
        at = 1
        try:
            while gap := _SEPARATOR.match(text, at):
                item, at = _decoder.raw_decode(text, gap.end())
                items.append(item)
        except (ValueError, RecursionError):
            pass
    return items, False


def is_cut(text: object) -> bool:
    """A length limit leaves no mark on plain text, except that limits are round numbers."""
    if not isinstance(text, str):
        return False
    size = len(text)
    return size in (256, 500, 512, 4095) or (size > 0 and (size % 1000 == 0 or size % 1024 == 0))


def nested(attributes: Attributes, prefix: str) -> dict[str, Any]:
    """Turns `prefix.0.role` and its kin into nested dicts."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, leaf = key[len(prefix) :].split(".", _MAX_PATH_PARTS)
            branch = tree
            for step in path:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            # Copied, so that a later key cannot write into the sender's own mapping.
            branch.setdefault(leaf, dict(value) if isinstance(value, dict) else value)
    return tree


def numbered(tree: object) -> list[dict[str, Any]]:
    """The branches of a `nested` tree that have a number, in its order."""
    if not isinstance(tree, dict):
        return []
    keys = [key for key in tree if isinstance(key, str) and key.isdecimal() and len(key) < 10]
    return [tree[key] for key in sorted(keys, key=int) if isinstance(tree[key], dict)]
