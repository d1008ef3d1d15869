"""Leaves out the rows of totals that spreadsheets add to a table."""

import re
from collections.abc import Callable, Collection

Record = tuple[int, list[str]]

_WORDS = "(?:grand |sub)?total[es]?|total général|totaal|sum|summe|somme|(?:gesamt)?ergebnis|gesamt|average|mean"
_LABEL = re.compile(f"(?:{_WORDS}):?", re.IGNORECASE)
_LONGEST_LABEL = 20
_SUBTOTALS = (" Total", " Ergebnis")
_HAS_LETTERS = re.compile(r"[^\W\d_]")


class TotalsFilter:
    """A label and figures are totals if they leave a field empty or end the table. Else `sum` is some site's name."""

    def __init__(self, used: Collection[int], note: Callable[[str], None]) -> None:
        self._used, self._note = used, note
        self._above: list[str] = []
        self._held: dict[str, Record] = {}  # by label, until it shows whether the table goes on

    def admit(self, line: int, cells: list[str]) -> tuple[Record, ...]:
        """The rows that are now known to be calls or outcomes."""
        place = 0 if cells[0] else next(index for index, cell in enumerate(cells) if cell)
        label = cells[place].strip()
        named = len(label) <= _LONGEST_LABEL and _LABEL.fullmatch(label)
        if (named or label.endswith(_SUBTOTALS)) and self._may_be_totals(cells, place):
            above = self._above[place].strip()
            if label.rpartition(" ")[0] == above != "" or (named and self._has_gap(cells)):
                self._skip(line)
                return ()
            if named and label[0].isupper() and label != above and label not in self._held:
                self._held[label] = (line, cells)
                return ()
        self._above = cells
        if not self._held:
            return ((line, cells),)
        held, self._held = self._held, {}
        return (*held.values(), (line, cells))

    def end(self) -> None:
        for line, _ in self._held.values():
            self._skip(line)

    def _may_be_totals(self, cells: list[str], place: int) -> bool:
        return place < len(self._above) and not any(map(_HAS_LETTERS.search, cells[place + 1 :]))

    def _has_gap(self, cells: list[str]) -> bool:
        return any(self._above[index].strip() and not cells[index].strip() for index in self._used)

    def _skip(self, line: int) -> None:
        self._note(f"line {line} was taken for a row of totals, and skipped")
