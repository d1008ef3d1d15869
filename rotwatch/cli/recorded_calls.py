"""The options with which `replay` and `judge` choose recorded calls: from files, or from the store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from rotwatch.cli.file_options import READING_OPTIONS, read_options
from rotwatch.cli.file_progress import FileProgress
from rotwatch.cli.run_options import RunArguments, read_as
from rotwatch.core.clock import parse_age
from rotwatch.core.errors import InputError
from rotwatch.core.keys import stable_id
from rotwatch.files.sources import total_size
from rotwatch.settings import Settings

if TYPE_CHECKING:
    from rotwatch.importers.storing import ImportTotals
    from rotwatch.probe.replay.recorded import CallSource
    from rotwatch.probe.run import RunSetup
    from rotwatch.store.database import Store

CALL_OPTIONS = (
    click.argument("paths", metavar="[PATH]...", nargs=-1),
    click.option("--site", metavar="NAME", help="Only this site. In a file, also the site of calls that name none."),
    click.option("--recorded-model", metavar="NAME", help="Only calls that were made to this model."),
    click.option(
        "--last", type=read_as("age", parse_age), help="Only stored calls this recent. Default: the look-back."
    ),
    *READING_OPTIONS,
)
criteria_option = click.option("--criteria", metavar="TEXT", help="For a model judge: what makes a reply pass.")


@dataclass(frozen=True, kw_only=True)
class RecordedArguments(RunArguments):
    paths: tuple[str, ...]
    site: str | None
    recorded_model: str | None
    last: int | None
    mapping: tuple[str, ...]
    fixed: tuple[str, ...]
    where: tuple[str, ...]
    each_turn: bool
    dates: str | None
    decimal: str | None
    depth: str | None
    timezone: str | None
    encoding: str | None
    samples: int
    criteria: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.paths and self.last:
            raise InputError("--last chooses among stored calls; a file is read whole")
        if not self.paths and any(value for name, value in self.reading.items() if name != "site"):
            raise InputError("--map, --set, --each-turn and the like say how to read a file, and no file is named")

    @property
    def reading(self) -> dict[str, Any]:
        names = ("mapping", "fixed", "where", "site", "each_turn", "dates", "decimal", "depth", "timezone", "encoding")
        return {name: getattr(self, name) for name in names}


@contextmanager
def call_source(arguments: RecordedArguments, setup: "RunSetup", *, as_stored: bool = False) -> "Iterator[CallSource]":
    """Files are read into a temporary store, which is removed with their text when the command ends.

    With `as_stored`, a span of a call that the user's store already has takes that call's id, as it will on import.
    """
    from rotwatch.probe.replay.recorded import CallSource
    from rotwatch.probe.results import temporary_store
    from rotwatch.store.listing import CallFilter

    chosen = (arguments.site, arguments.recorded_model, arguments.last, arguments.reading)
    source = CallSource(
        store=setup.store,
        wanted=CallFilter(source="traffic", site=arguments.site, model=arguments.recorded_model),
        key=stable_id(repr(chosen), *map(os.path.abspath, arguments.paths)),
        is_file=bool(arguments.paths),
        lookback=arguments.last or setup.settings.lookback,
    )
    if not arguments.paths:
        yield source
        return
    with temporary_store() as store:
        with_text = replace(setup.settings, store_text="all", text_sample_rate=1, sample_rate=0)
        totals = import_files(arguments, store, with_text, joined_with=setup.store if as_stored else None)
        yield replace(source, store=store, reused_ids=totals.renamed_calls)


def import_files(
    arguments: RecordedArguments, store: "Store", settings: Settings, *, joined_with: "Store | None" = None
) -> "ImportTotals":
    """One bad row stops the command before it spends."""
    from rotwatch.importers.reading import find_importable, read_files
    from rotwatch.importers.storing import store_all

    options, files = read_options(**arguments.reading), find_importable(arguments.paths)
    with FileProgress(total_size(files)) as progress:
        totals = store_all(store, read_files(files, options, progress, joined_with or store), settings, progress)
    if progress.refusals:
        raise InputError(f"nothing was sent: {progress.refusals:,} of the rows or files could not be read")
    return totals
