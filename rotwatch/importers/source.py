"""What a file format is given, and what it gives back."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from rotwatch.core.errors import InputError
from rotwatch.files.csv_records import Header, find_header
from rotwatch.files.csv_table import table_records
from rotwatch.files.errors import Entry, FileError, not_an_object, quote
from rotwatch.files.fields import WHERE, FieldMap, Row, normalize_name
from rotwatch.files.json_records import json_records
from rotwatch.files.sources import READ_ERRORS, InputFile, detect_syntax
from rotwatch.importers.fields import OUTCOME_FIELDS, WORTH_STORING, ReadOptions, is_id_heading, is_outcome

if TYPE_CHECKING:
    from rotwatch.store.database import Store

_HEAD_RECORDS = 10
_MAPPING_SEARCH_ROWS = 10_000
# What APIs call the list in a page of results.
_PAGE_KEYS = ("data", "runs", "traces", "events", "logEvents")
_MAX_PAGE_KEYS = 6
_COLUMN_NAME = re.compile(r"\s*[A-Za-z@][\w.]*\s*")
Convert = Callable[[dict[str, Any]], Iterable[object] | None]


class FileFormat(Protocol):
    """A module in `formats`."""

    def matches(self, head: "Head", /) -> bool:
        """Whether the file is in this format."""

    def read(self, source: "ImportSource", /) -> Iterable[Entry]:
        """Pairs of a line number and a row (a dict of FIELDS), an Exchange, an Outcome, or a bad record's InputError.

        Raises FileError to give up on the file. It is called again if a date or number depends on other rows.
        """


class Collector(Protocol):
    """Holds records whose other halves may lie in another file of the same import."""

    name: str  # for messages

    def finish(self) -> Iterable[object]:
        """Rows, Exchanges or Outcomes, once every file has been read."""


SomeCollector = TypeVar("SomeCollector", bound=Collector)


class Head:
    """The start of a file, as bytes and as text, from which a format knows its own."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file, self.options = file, options
        self.data, self.text = file.head(), file.head_text()
        self.syntax = detect_syntax(self.data, self.text)
        self.is_json = self.syntax in ("json", "json_lines")

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """The objects among the first JSON records. They are parsed whole, so test `text` first."""
        found = []
        with suppress(*READ_ERRORS):
            for _, value in islice(json_records(self.syntax, self._file.text()), _HEAD_RECORDS if self.is_json else 0):
                if isinstance(value, dict):
                    found.append(value)
        return found

    def mentions(self, *words: str) -> bool:
        """A quick test, to spare most files a parse."""
        return any(word in self.text for word in words)

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The first of what `ImportSource.convert_records` would give."""
        found = []
        with suppress(*READ_ERRORS):
            entries = ((0, each) for each in self.objects) if self.is_json else self.table(self._file.text())
            found += [record for _, record in islice(_unpaged(entries), _HEAD_RECORDS) if isinstance(record, dict)]
        return found

    def table(self, pieces: Iterable[str]) -> Iterator[Entry]:
        """A table's rows, under the names of its own columns."""
        header = find_header(self.text, _COLUMN_NAME.fullmatch) if self.syntax == "table" else None
        return table_records(pieces, header) if header else iter(())

    @cached_property
    def header(self) -> Header | None:
        """A table's header, if it names one of our fields or, for `--join`, a column of ids."""
        fields, join = self.options.field_map(), self.options.join
        return find_header(self.text, lambda cell: fields.fields_in(cell) or (join and is_id_heading(cell)))


@dataclass(frozen=True, kw_only=True)
class ImportSource:
    """One open file, to be streamed."""

    file: InputFile
    head: Head
    options: ReadOptions
    store: "Store | None" = None
    note: Callable[[str], None] = lambda remark: None  # tells the user how the file was read
    advance: Callable[[int], None] | None = None  # moves the progress bar
    collectors: dict[type, Any] = field(default_factory=dict)

    def text(self) -> Iterator[str]:
        return self.file.text(self.advance)

    def json_records(self) -> Iterator[Entry]:
        """Each line of JSON Lines, each item of a JSON array, or each document."""
        return json_records(self.head.syntax, self.text())

    def convert_objects(self, convert: Convert) -> Iterator[Entry]:
        """All that `convert` makes of each JSON object. It raises InputError to refuse one."""
        return self.convert_each(self.json_records(), convert)

    def convert_records(self, convert: Convert) -> Iterator[Entry]:
        """As `convert_objects`, but also for the rows of a table and the items of a page such as `{"data": [...]}`."""
        entries = self.json_records() if self.head.is_json else self.head.table(self.text())
        return self.convert_each(_unpaged(entries), convert)

    @staticmethod
    def convert_each(entries: Iterable[Entry], convert: Convert) -> Iterator[Entry]:
        for line, value in entries:
            try:
                if not isinstance(value, dict):
                    raise not_an_object(value)
                for item in convert(value) or ():
                    yield line, item
            except InputError as error:
                yield line, error

    def collector(self, kind: type[SomeCollector], **arguments: Any) -> SomeCollector:
        """The one instance of `kind` that all files of this import share."""
        if kind not in self.collectors:
            self.collectors[kind] = kind(**arguments)
        shared: SomeCollector = self.collectors[kind]
        return shared

    def preview(self, read: Callable[["ImportSource"], Iterable[Entry]]) -> Iterator[Row]:
        """The rows from the start of the file, with no notes, progress or errors: the full read reports those."""
        with suppress(FileError):
            quiet = replace(self, note=lambda remark: None, advance=None, collectors={})
            yield from (row for _, row in read(quiet) if isinstance(row, dict))


def _unpaged(entries: Iterable[Entry]) -> Iterator[Entry]:
    for line, value in entries:
        page = value if isinstance(value, dict) and len(value) <= _MAX_PAGE_KEYS and "name" not in value else None
        lists = page and [page[key] for key in _PAGE_KEYS if isinstance(page.get(key), list)]
        for record in lists[0] if lists else (value,):
            yield line, record


class NumberedRow(dict[str, Any]):
    """A row from inside one document, which has a number rather than a line."""

    def __init__(self, row: Row, number: int) -> None:
        super().__init__(row)
        self._number = number

    def locate(self, error: InputError) -> InputError:
        return InputError(f"item {self._number}: {error}")


def read_mapped(
    source: ImportSource, fields: FieldMap, read: Callable[[ImportSource], Iterable[Entry]], columns: Sequence[str] = ()
) -> Iterator[Entry]:
    """`read`, for a format whose columns the user names: checks `--map` first, and notes the unused columns last."""
    # Before any row lands: rows stored without a field would be stored again with it.
    present = set(map(normalize_name, columns))
    missing = {ours: theirs for ours, theirs in fields.mapping.items() if normalize_name(theirs) not in present}
    has_rows = False
    for row in islice(source.preview(read), _MAPPING_SEARCH_ROWS if missing else 0):
        has_rows = True
        of_calls = missing.keys() - OUTCOME_FIELDS if is_outcome(row) else ()
        missing = {ours: theirs for ours, theirs in missing.items() if ours not in row and ours not in of_calls}
        if not missing:
            break
    if missing and has_rows:
        ours, theirs = next(iter(missing.items()))
        known = ", ".join(map(quote, (columns or list(fields.ignored))[:20]))
        option = "--where" if ours.startswith(WHERE) else f"--map {ours}={theirs}"
        raise FileError(f"{option}: found no {quote(theirs)}" + (f"; it has {known}" if known else ""))
    if source.options.where:
        read = partial(_chosen_rows, read)
    _require_content(source, fields, read)
    yield from read(source)
    if fields.ignored:
        source.note(f"ignored {', '.join(fields.ignored)} (--map gives a column to a field)")


def _require_content(source: ImportSource, fields: FieldMap, read: Callable[[ImportSource], Iterable[Entry]]) -> None:
    """Refuses a file of which only ids, times and names are understood, rather than store it as empty calls."""
    options, has_rows = source.options, False
    if options.join or options.outcome or WORTH_STORING & {*options.mapping, *options.fixed}:
        return
    for row in islice(source.preview(read), _MAPPING_SEARCH_ROWS):
        has_rows = True
        if not WORTH_STORING.isdisjoint(row):
            return
    if has_rows and fields.ignored:
        raise FileError(
            "not an export that rotwatch knows, and no key gives a size, text or outcome; name yours with --map, as in "
            f"--map input_tokens=usage.prompt_tokens. Not known: {', '.join(map(quote, list(fields.ignored)[:20]))}"
        )


def _chosen_rows(read: Callable[[ImportSource], Iterable[Entry]], source: ImportSource) -> Iterator[Entry]:
    """Those that have one of the values that `--where` gives, for each of its keys."""
    where, left_out = source.options.where, 0
    for line, row in read(source):
        if not isinstance(row, dict) or all(_spelled(row.pop(WHERE + key, "")) in where[key] for key in where):
            yield line, row
        else:
            left_out += 1
    source.note(f"--where left out {left_out:,} of the rows")


def _spelled(value: object) -> str:
    return (value if isinstance(value, str) else json.dumps(value)).strip().casefold()
