"""Questions about the store's own state. None of them changes it."""

import os
from pathlib import Path

from sqlalchemy import false, func, inspect, select

from rotwatch.store.database import Store
from rotwatch.store.engines import CLICKHOUSE, SQLITE
from rotwatch.store.schema import stored_revision
from rotwatch.store.tables import alerts, verdicts  # noqa: F401  (they add their tables to the metadata)
from rotwatch.store.tables.base import metadata
from rotwatch.store.tables.calls import calls, losses, outcomes, series


def can_create(path: Path) -> bool:
    nearest = next(folder for folder in path.parents if os.path.exists(folder))
    return not os.path.exists(path) and nearest.is_dir() and os.access(nearest, os.W_OK)


def revision(store: Store) -> str | None:
    with store.read() as connection:
        return stored_revision(connection)


def missing_tables(store: Store) -> list[str]:
    with store.read() as connection:
        return [name for name in sorted(metadata.tables) if not inspect(connection).has_table(name)]


def find_damage(store: Store) -> str | None:
    if store.kind != SQLITE:
        return None
    with store.read() as connection:
        result = str(connection.exec_driver_sql("PRAGMA quick_check(1)").scalar())
    return None if result == "ok" else f"the file is damaged: {result.splitlines()[-1]}"


def try_writing(store: Store) -> None:
    """Raises StoreError if the store is locked or may only be read."""
    if store.kind != CLICKHOUSE:
        with store.write() as connection:
            for table in (series, calls, outcomes, losses):
                connection.execute(table.insert().from_select(table.c.keys(), select(table).where(false())))
                connection.execute(table.update().where(false()).values(version=0))


def newest_call_us(store: Store) -> int | None:
    with store.read() as connection:
        return connection.scalar(select(func.max(calls.c.time_us))) or None


def count_content_lost(store: Store, since: int) -> int:
    query = select(func.count()).select_from(calls).where(calls.c.time_us >= since, calls.c.content_lost == 1)
    with store.read() as connection:
        return connection.scalar(query) or 0
