from collections import Counter

import click

from rotwatch import settings
from rotwatch.cli.options import command_store, db_option
from rotwatch.core.clock import iso, now_us, parse_age, parse_bound
from rotwatch.core.errors import InputError, StoreError
from rotwatch.core.text import printable
from rotwatch.recorder.spool import spooled_files
from rotwatch.store import upkeep
from rotwatch.store.database import Store
from rotwatch.store.schema import REVISIONS


@click.group("db")
def command() -> None:
    """Upgrade, prune or forget stored data."""


@command.command()
@db_option
def upgrade() -> None:
    """Create the store, or bring its schema up to this release.

    Any command does this on first use. Run it yourself if applications may not create tables.
    """
    click.echo(f"{printable(command_store().name)} is at schema {REVISIONS[-1]}.")


@command.command()
@db_option
@click.option("--older-than", required=True, metavar="AGE", help="An age such as 90d, or a UTC date.")
@click.option("--dry-run", is_flag=True, help="Only count.")
def prune(older_than: str, dry_run: bool) -> None:
    """Remove calls, outcomes and history older than an age or a date."""
    cutoff = parse_bound(older_than, now_us(), parse_age)
    if cutoff is None:
        raise InputError("--older-than takes an age such as 90d, or a date")
    removed = (upkeep.count_older if dry_run else upkeep.prune)(_existing_store(), cutoff)
    click.echo(f"{'Would remove' if dry_run else 'Removed'} rows from before {iso(cutoff)}: {_listed(removed)}.")


@command.command()
@db_option
@click.argument("session")
def forget(session: str) -> None:
    """Remove one session's calls and outcomes."""
    removed = upkeep.forget_session(_existing_store(), session)
    if not removed.total():
        raise InputError(f"nothing is stored for the session {session!r}")
    click.echo(f"Removed the rows of {printable(session)}: {_listed(removed)}.")


def _existing_store() -> Store:
    """Else a slip in its name would make a new one, and seem to have removed everything."""
    current = settings.current()
    if (path := current.db_file) and not path.is_file() and not spooled_files(current):
        raise StoreError(f"there is no store at {path}")
    return command_store()


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{kind} {count:,}" for kind, count in sorted(counts.items()) if count) or "none"
