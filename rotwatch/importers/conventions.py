"""Values whose meaning depends on the file: an option settles it, else the file's other rows, else nothing does."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from rotwatch.core.clock import now_us, to_datetime
from rotwatch.core.errors import InputError
from rotwatch.files.errors import FileError, quote_cell
from rotwatch.files.fields import Row
from rotwatch.files.times import day_first_in, has_dotted_date, read_time
from rotwatch.files.values import is_missing, read_number, required_decimal_marks
from rotwatch.importers.fields import MAX_TOKENS, ReadOptions

_SAMPLE_ROWS = 20_000
_FAILURE = re.compile(r"fail|err|time.?out|timed|exception|cancel|abort|^[45]\d\d$")
_THREE_PAIRS = re.compile(r"\s*(\d\d)[-/.]\d\d?[-/.](\d\d)(?!\d)")
_DOLLAR_SIGN = re.compile(r"USD|(?:US)?\$")
_MAX_DOLLARS = 1000  # for one call, so that 1,250 is a dollar and a quarter
_FIRST_YEAR = 20  # of the century: no LLM's log is older
_QUIET_YEARS = 3  # and few are from its first years


def _is_count(number: float) -> bool:
    return number.is_integer()


def _is_depth(number: float) -> bool:
    return 0 <= number <= 100


def _is_cost(number: float) -> bool:
    return 0 <= number < _MAX_DOLLARS


def _is_anything(number: float) -> bool:
    return True


_NUMERIC = {"input_tokens": _is_count, "output_tokens": _is_count, "depth": _is_depth, "value": _is_anything}


class FileConventions:
    """`reread` starts the file's rows again. It is called only once a value needs it."""

    def __init__(self, options: ReadOptions, reread: Callable[[], Iterator[Row]], note: Callable[[str], None]) -> None:
        self._options, self._reread, self.note = options, reread, note
        self._doubted_status = False
        self._doubted_fields: set[str] = set()

    def time(self, value: object) -> int | None:
        if isinstance(value, str) and (short := _THREE_PAIRS.match(value)):
            value = self._with_century(value.strip(), short)
        try:
            return read_time(value, self._options.timezone, self._is_day_first)
        except InputError:
            if is_missing(value):
                return None
            raise

    def status(self, value: object) -> str | None:
        """Other tools have words of their own, and their `failed` may as well mean a wrong answer."""
        word = str(value).strip().lower() if isinstance(value, str | int) else ""
        if word in ("error", "truncated", "incomplete"):
            return word
        if not self._doubted_status and _FAILURE.search(word):
            self._doubted_status = True
            self.note(f"the status {quote_cell(value)} was ignored; write `error` for a call that gave no reply")
        return None

    def count(self, value: object) -> int | None:
        if type(value) is int and 0 <= value <= MAX_TOKENS:
            return value
        if isinstance(value, str) and len(value) < 10 and value.isdecimal():
            return int(value)
        if is_missing(value):
            return None
        number = read_number(value, _is_count, self._count_mark)
        if not (number.is_integer() and 0 <= number <= MAX_TOKENS):
            raise InputError(f"{quote_cell(value)} is not a whole number from 0 to {MAX_TOKENS:,}")
        return int(number)

    def number(self, value: object) -> float | None:
        if is_missing(value):
            return None
        if isinstance(value, str) and value.rstrip().endswith("%"):
            return round(read_number(value.rstrip()[:-1], _is_anything, self._decimal_mark) / 100, 12)
        return read_number(value, _is_anything, self._decimal_mark)

    def dollars(self, value: object) -> float | None:
        """Exports write 0 for a cost that they do not know."""
        if is_missing(value):
            return None
        # A unit alone is left as it is, for the error to quote.
        bare = (_DOLLAR_SIGN.sub("", value) or value) if isinstance(value, str) else value
        cost = read_number(bare, _is_cost, self._decimal_mark)
        if not _is_cost(cost):
            raise InputError(f"{quote_cell(value)} is not a call's cost in dollars")
        return cost or None

    def optional(self, field: str, read: Callable[[object], object]) -> Callable[[object], object]:
        """For a column whose name may mean something else in this file: a bad value is noted, and its row is kept."""

        def read_or_note(value: object) -> object:
            try:
                return read(value)
            except (InputError, FileError) as error:
                if field not in self._doubted_fields:
                    self._doubted_fields.add(field)
                    self.note(f"{field} was left unknown where it could not be read: {error}")
                return None

        return read_or_note

    def depth(self, value: object) -> float | None:
        if is_missing(value):
            return None
        marked = isinstance(value, str) and value.rstrip().endswith("%")
        number = read_number(str(value).rstrip()[:-1] if marked else value, _is_depth, self._decimal_mark)
        depth = number / 100 if marked or self._depth_in_percent else number
        if not 0 <= depth <= 1:
            advice = "; if the column is in percent, add --depth percent" if 1 < number <= 100 else ""
            raise InputError(f"{quote_cell(value)} is not between 0 and 1, or 0% and 100%{advice}")
        return round(depth, 12)

    @cached_property
    def _depth_in_percent(self) -> bool:
        if self._options.depth:
            return self._options.depth == "percent"
        depths = []
        for cell in islice((row["depth"] for row in self._reread() if "depth" in row), _SAMPLE_ROWS):
            with suppress(InputError):
                depths.append(read_number(cell, _is_depth, self._decimal_mark))
        # Distinct values, so that the order of a sweep does not matter and one stray value decides nothing.
        over = {depth for depth in depths if 1 < depth <= 100}
        under = {depth for depth in depths if 0 < depth <= 1}
        if len(over) < 2 or 3 * len(over) < len(under):
            return False
        if len(over) <= len(under):
            raise FileError("depth: the values look like both shares and percentages; add --depth share or percent")
        self.note("depth runs past 1, so it was read as a percentage (--depth says otherwise)")
        return True

    def _with_century(self, text: str, date: re.Match[str]) -> str:
        if self._options.dates == "year-first":
            return f"20{text}"
        if (
            not self._options.dates
            and int(date[1]) >= _FIRST_YEAR
            and (int(date[2]) < _FIRST_YEAR or self._years_may_lead)
        ):
            raise FileError(f"time: {quote_cell(text)} may start with its year; add --dates year-first or day-first")
        return text

    @cached_property
    def _years_may_lead(self) -> bool:
        """Slashes and dots seldom follow a year, so with them, one recent year at the end of every date will do."""
        years, ends = range(_FIRST_YEAR, to_datetime(now_us()).year % 100 + 1), set()
        for row in self._reread():
            if date := _THREE_PAIRS.match(str(row.get("time"))):
                if int(date[1]) not in years:
                    return False
                ends.add(None if "-" in date[0] else int(date[2]))
        if len(ends) > 1 or not ends <= set(years[_QUIET_YEARS:]):
            return True
        self.note("the dates were read as ending in their year (--dates year-first says otherwise)")
        return False

    def _is_day_first(self, text: str) -> bool:
        if self._options.dates in ("day-first", "month-first"):
            return self._options.dates == "day-first"
        if has_dotted_date(text):
            return self._dots_are_day_first
        orders = self._undotted_orders
        if len(orders) == 1:
            return True in orders
        if (own := day_first_in(text)) is not None:
            return own
        why = "the file has dates in both orders" if orders else "no other date in the file shows which"
        raise FileError(
            f"time: {quote_cell(text)} could be day first or month first, and {why}; "
            "add --dates day-first or --dates month-first"
        )

    @cached_property
    def _dots_are_day_first(self) -> bool:
        """Hardly anyone writes the month first with dots, so the first date that is day first settles it."""
        orders = self._orders_shown(dotted=True)
        return next(orders, True) or any(orders)

    @cached_property
    def _undotted_orders(self) -> set[bool]:
        return set(self._orders_shown(dotted=False))

    def _orders_shown(self, *, dotted: bool) -> Iterator[bool]:
        """Whether each date that shows its order is day first."""
        for row in self._reread():
            if (order := day_first_in(row.get("time"))) is not None and has_dotted_date(row["time"]) == dotted:
                yield order

    def _count_mark(self, text: str) -> str:
        """For 8,000 or 8.000. With nothing else to go by, the first is eight thousand and the second is in doubt."""
        if self._options.decimal or len(self._marks) == 1:
            return self._decimal_mark(text)
        if "," in text:
            return "."
        return "," if not self._marks and self._has_bare_counts else self._decimal_mark(text)

    @cached_property
    def _has_bare_counts(self) -> bool:
        """Beside 300, 8.000 is not eight to three decimals."""
        cells = (row.get("input_tokens") for row in islice(self._reread(), _SAMPLE_ROWS))
        return any(isinstance(cell, str) and cell.strip().isdecimal() and len(cell.strip()) <= 3 for cell in cells)

    def _decimal_mark(self, text: str) -> str:
        if self._options.decimal:
            return "," if self._options.decimal == "comma" else "."
        if len(self._marks) == 1:
            return next(iter(self._marks))
        raise FileError(
            f"{quote_cell(text)} could have a decimal mark or a thousands separator, and the file's other numbers "
            "do not show which; add --decimal point or --decimal comma"
        )

    @cached_property
    def _marks(self) -> set[str]:
        rows = islice(self._reread(), _SAMPLE_ROWS)
        return required_decimal_marks(
            (row[field], fits) for row in rows for field, fits in _NUMERIC.items() if field in row
        )
