"""Ids, hashes and length bins. Stored rows depend on these, so they never change."""

import os
from functools import lru_cache
from math import log2

try:
    from _blake2 import blake2b  # what hashlib hands out, without the milliseconds that OpenSSL takes to load
except ImportError:
    from hashlib import blake2b

BINS_PER_DOUBLING = 4
UNKNOWN_MODEL = "unknown"
# These end the sites under which `replay --budgets` and `judge` note what they have sent. Such calls make no curve.
REPLAY_SUFFIX, JUDGE_SUFFIX = "+replay", "+judge"
RUN_PREFIX = "probe-run-"  # of the `trace_id` that a run's calls share
PADDED_RUN_PREFIX = f"{RUN_PREFIX}pad-"  # of one whose calls pass by agreeing with an earlier reply
JUDGE_OUTCOME = "judge"  # what `rotwatch judge` records
_NAMING_OPTIONS = ("host", "port", "dbname", "service", "options", "database", "chdb")


def _digest(parts: tuple[str, ...], size: int) -> bytes:
    return blake2b("\x1f".join(parts).encode("utf-8", "surrogatepass"), digest_size=size).digest()


def new_id() -> str:
    return os.urandom(10).hex()


def stable_id(*parts: str) -> str:
    """An id that is the same whenever the same thing is seen again."""
    return _digest(parts, 10).hex()


def hash63(*parts: str) -> int:
    """A non-negative hash that fits a signed 64-bit column."""
    return int.from_bytes(_digest(parts, 8)) >> 1


@lru_cache(maxsize=4096)
def series_key(source: str, site: str, model: str) -> int:
    """Names one series: what reports, budgets and alerts group by."""
    return hash63(source, site, model)


@lru_cache(maxsize=256)
def unit_key(kind: str, name: str) -> int:
    """Names one unit of evidence: a session, conversation, trace or call."""
    return hash63(kind, name)


def store_key(url: str) -> str:
    """Names a store's local files. It leaves out the driver, credentials and most options, which may change."""
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite":
        return stable_id(url)
    place, _, query = rest.partition("?")
    naming = sorted(option for option in query.split("&") if option.partition("=")[0] in _NAMING_OPTIONS)
    return stable_id(scheme[: len("postgres")], place.rpartition("@")[2], *naming)


def length_bin(tokens: int) -> int:
    return int(BINS_PER_DOUBLING * log2(tokens)) if tokens > 1 else 0


def bin_edge(index: float) -> float:
    """The smallest length in bin `index`."""
    return float(2 ** (index / BINS_PER_DOUBLING))
