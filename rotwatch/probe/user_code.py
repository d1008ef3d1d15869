"""Loads the user's `module:function`, and speaks of its errors without giving a key away."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from rotwatch.core.errors import InputError
from rotwatch.core.keys import stable_id

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_KEY_SHAPED = re.compile(r"\bsk-[\w*.-]+|\S*\*{3,}\S*|(?<=Bearer )\S+")
_MIN_SECRET_CHARS = 6
_MAX_MESSAGE_CHARS = 300


class UserFunction(NamedTuple):
    call: Callable[..., Any]
    name: str
    key: str  # changes when its file does, so that answers from older code are not taken for this code's


def load_function(spec: str) -> UserFunction:
    module_name, _, path = spec.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), *path.split("."))):
        raise InputError(f"{spec!r} is not of the form module:function")
    # The `rotwatch` script, unlike `python -m`, does not look in the current folder.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):  # which keeps the results apart from what it prints
            module = import_module(module_name.removesuffix(".py"))
        found: Any = module
        for attribute in path.split("."):
            found = getattr(found, attribute)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {spec}: {describe(error)}") from None
    if not callable(found):
        raise InputError(f"{spec} is not a function")
    file = Path(getattr(module, "__file__", None) or "")
    return UserFunction(found, spec, stable_id(spec, file.read_bytes().decode("latin-1") if file.is_file() else ""))


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {without_secrets(str(error))}".removesuffix(": ")


def without_secrets(text: str, *known: str) -> str:
    """One short line. Providers quote keys back, whole or half masked."""
    from_environment = (value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name))
    secrets = {*known, *(value for value in from_environment if len(value) >= _MIN_SECRET_CHARS)} - {""}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return _KEY_SHAPED.sub("[hidden]", " ".join(text.split())[: 2 * _MAX_MESSAGE_CHARS])[:_MAX_MESSAGE_CHARS]
