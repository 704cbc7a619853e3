"""Telling a table's rows of data from the headings and notes around them."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from xnn_data.tables.spelling.dates import parse_moment
from xnn_data.tables.spelling.durations import parse_duration
from xnn_data.tables.spelling.numbers import is_number, is_placeholder, is_plain, parse_number

Row = list[str]
Test = Callable[[str], bool]

# A column's kind is judged by so many of its distinct values, and a row by so many of its cells.
JUDGED_VALUES = 9
JUDGED_CELLS = 100


class Comparison(NamedTuple):
    """How a row's cells compare with their columns.

    Attributes:
        filled: the cells that are not missing.
        agreeing: numbers among numbers, dates among dates, and values that other rows have too.
        clashing: words among numbers or dates.
        strange: the values that no other row has, in columns of a few categories.
        missing: the empty cells in columns that are otherwise full.
    """

    filled: int
    agreeing: int
    clashing: int
    strange: list[str]
    missing: int


def count_filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _is_time(cell: str) -> bool:
    return parse_moment(cell.strip()) is not None or parse_duration(cell) is not None


def _is_bare_number(cell: str) -> bool:
    """Whether `cell` is a number without a word, unlike the heading "12 months"."""
    if cell.isdecimal() or is_plain(cell, "."):
        return True
    parsed = parse_number(cell, ".") or parse_number(cell, ",")
    return parsed is not None and not (parsed[1].isalpha() and len(parsed[1]) > 2)


# A test for each kind of cell, the narrowest first.
_TESTS = [lru_cache(2**12)(test) for test in (_is_bare_number, is_number, _is_time)]


class RowKinds:
    """What a sample of rows, all of one width, says about any other row.

    `categories` are the values that a saved schema knows. When `predicting`, every row is to get an
    answer, so it takes more evidence to call one a heading or a note.
    """

    def __init__(self, rows: list[Row], categories: Collection[str], predicting: bool) -> None:
        self.rows, self.categories, self.predicting = rows, categories, predicting
        self.columns = list(zip(*rows, strict=True))
        self.width = len(self.columns)
        self._counts: dict[int, Counter[str]] = {}

    @cached_property
    def tests(self) -> list[Test | None]:
        """For each column of numbers or times, the test that its cells pass. None for text."""
        return [self._test_of(cells) for cells in self.columns]

    def _test_of(self, cells: tuple[str, ...]) -> Test | None:
        distinct = dict.fromkeys(cells[len(cells) // 2 :])
        present = list(islice((c for c in distinct if not is_placeholder(c)), JUDGED_VALUES))
        return next((test for test in _TESTS if 2 * sum(map(test, present)) > len(present)), None)

    def counts(self, index: int) -> Counter[str]:
        """How often the sample has each value of a column."""
        if index not in self._counts:
            self._counts[index] = Counter(cell.strip() for cell in self.columns[index])
        return self._counts[index]

    def compare(self, row: Row) -> Comparison:
        filled = agreeing = clashing = missing = 0
        strange = []
        for index, cell in enumerate(map(str.strip, row[: self.width])):
            test = self.tests[index]
            if is_placeholder(cell) and cell not in self.categories:
                if index < JUDGED_CELLS and self.counts(index)[cell] <= 1:
                    missing += 1
                continue
            filled += 1
            if (test and test(cell)) or self.counts(index)[cell] > 1 or cell in self.categories:
                agreeing += 1
            elif test:
                clashing += 1
            elif 5 * len(self.counts(index)) <= len(self.rows):
                strange.append(cell)
            if filled == JUDGED_CELLS:
                break
        return Comparison(filled, agreeing, clashing, strange, missing)

    def fits(self, row: Row) -> bool:
        """Whether `row` could be read: it has every cell, and no word among numbers or dates."""
        return len(row) == self.width and not self.compare(row).clashing

    def is_data(self, row: Row) -> bool:
        cells = self.compare(row)
        return cells.agreeing > 0 and not cells.clashing

    def is_heading(self, row: Row) -> bool:
        """Whether `row` continues the header above it, as units or a survey's "Response" do."""
        filled, agreeing, clashing, strange, missing = self.compare(row)
        if self.width == 1 or agreeing:
            return clashing > max(2, 2 * agreeing)
        if clashing > (1 if self.predicting else 0) or 0 < clashing == filled < self.width:
            return True
        is_odd = missing or len(set(strange)) < len(strange)
        return len(strange) >= (2 if is_odd else 3) and not self.predicting

    def is_sparse(self, row: Row) -> bool:
        """Whether `row` fills at most half as many cells as most rows."""
        return count_filled(row) <= max(1, self._usually_filled // 2)

    @cached_property
    def _usually_filled(self) -> int:
        return sorted(map(count_filled, self.rows))[len(self.rows) // 2]

    def is_note(self, row: Row) -> bool:
        """Whether `row` is a remark or a title: words only, and none that belongs in its column."""
        cells = self.compare(row)
        if cells.agreeing or self.width == 1 == len(row):
            return False
        if len(row) != self.width or cells.clashing > 1:
            return True
        return self.is_sparse(row) and (cells.clashing > 0 or not self.predicting)

    def may_be_note(self, row: Row) -> bool:
        """Whether `row`, such as `Exported,2024,,`, is a note if an empty line sets it apart."""
        if self.is_note(row):
            return True
        index, first = next((i, cell.strip()) for i, cell in enumerate(row) if cell.strip())
        if self.width == 1 == len(row):
            return self.compare(row).clashing > 0 and not self.predicting
        is_label = index >= self.width or not self.compare([*[""] * index, first]).agreeing
        return is_label and (len(row) != self.width or self.is_sparse(row))
