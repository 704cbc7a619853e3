"""Finding a table's header among a file's first rows.

The table is the longest run of rows that agree in the number and kinds of their cells, and its
header is the row above that best names them.
"""

from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import numpy as np

from xnn_data.labels import tidy
from xnn_data.tables.rows.kinds import JUDGED_CELLS, Row, RowKinds, count_filled
from xnn_data.tables.spelling.numbers import is_missing, is_number, is_plain, parse_number
from xnn_data.tables.table import name_key

JUDGED_ROWS = 60


def without_repeated_words(rows: list[Row]) -> list[Row]:
    """`rows` with only the first copy of a row of words that are in no other row.

    A header that comes again, with its units, would otherwise pass for common values.
    """
    if not rows or not any(map(is_number, rows[len(rows) // 2] + rows[-1])):
        return rows
    counts = Counter(map(tuple, rows))
    for row in [row for row, count in counts.items() if count > 1 and len(row) > 1]:
        filled = [index for index, cell in enumerate(row) if cell]
        others = (other for other in counts if other != row)
        if not any(map(is_number, row)) and all(o[i] != row[i] for o in others for i in filled):
            first = rows.index(list(row))
            rows = [each for i, each in enumerate(rows) if i == first or tuple(each) != row]
    return rows


def _value(cell: str) -> float:
    number = float(cell) if is_plain(cell, ".") else (parse_number(cell, ",") or (np.nan,))[0]
    return number if abs(number) < 1e300 else np.nan


class _Merit(NamedTuple):
    """Titles, group names and units fill fewer cells than a header, or repeat themselves.

    Of equals the first wins, as units follow their header; but notes end with a blank row.
    """

    is_full: bool
    known: int
    distinct: int
    blanks_above: int


class HeaderSearch:
    """The first rows of full width, and which of a file's rows names their columns."""

    def __init__(
        self, rows: list[Row], known_names: Collection[str], categories: Collection[str]
    ) -> None:
        # A small number could be a value or a position, so it marks no header.
        positions = map(str, range(len(rows[0])))
        self.known = set(map(name_key, known_names)).difference(positions)
        self.kinds = RowKinds(without_repeated_words(rows), categories)
        self.rows, self.columns = self.kinds.rows, self.kinds.columns
        self.tests = {index: test for index, test in enumerate(self.kinds.tests) if test}

    def find_header(self, rows: list[Row]) -> tuple[int, Row | None]:
        """The position of the header and its names, or (0, None)."""
        fitted = {i: row for i, row in enumerate(map(self._fit, rows)) if row is not None}
        candidates, end = self._candidates(fitted)
        merits = {index: self._merit(rows, index, row) for index, row in candidates.items()}
        above = {index: merit for index, merit in merits.items() if index < end}
        if self.tests:  # Below a longer block of notes, a short table is found by its known names.
            most_known = max((merit.known for merit in above.values()), default=0)
            above |= {i: m for i, m in merits.items() if m.known > most_known and i < max(fitted)}
        if not above:
            return 0, None
        keys = list(map(name_key, candidates[max(above, key=above.__getitem__)]))
        place = next(i for i, row in candidates.items() if list(map(name_key, row)) == keys)
        return place, self._titles(candidates[place])

    def _candidates(self, rows: dict[int, Row]) -> tuple[dict[int, Row], float]:
        """The `rows` that could be a header, and where the longest run of the others ends."""
        candidates: dict[int, Row] = {}
        longest, run, end = 0, 0, np.inf
        for order, (index, row) in enumerate(rows.items()):
            if run == longest > len(rows) - order:  # No later run could be longer.
                break
            is_header = self._is_header(row, may_be_numbers=run < 2)
            if is_header and (not longest or self._ends_data(row, rows.get(index - 1, []))):
                candidates[index], run = row, 0
            elif (run := run + 1) > longest:
                longest, end = run, index
        return candidates, end

    def _ends_data(self, row: Row, previous: Row) -> bool:
        """Whether a `row` below others that agree is a header, and no odd one among them."""
        if self._known_count(row):
            return True
        fit, follows_data = self.kinds.fit(row), count_filled(previous) > min(2, len(row) - 1)
        return not fit.agreeing and not self.kinds.is_sparse(row) and fit.clashing > follows_data

    def _titles(self, row: Row) -> Row:
        """NumPy writes "# " before a header, but "# of visits" is a name."""
        first, *others = map(tidy, row)
        is_name = first.casefold().startswith("# of ") or any(n.startswith("#") for n in others)
        return [first if is_name else first.removeprefix("# "), *others]

    def _fit(self, row: Row) -> Row | None:
        """`row` at full width, if only a trailing separator or R's row names set it apart."""
        width = len(self.columns)
        if not count_filled(row) or count_filled(row[width:]):
            return None
        if len(row) == width - 1 and not count_filled(list(self.columns[-1])):
            return [*row, ""]
        if len(row) == width - 1 > 1:
            return ["", *row]
        return row[:width] if len(row) >= width else None

    def is_title(self, row: Row) -> bool:
        return count_filled(row) <= (len(self.columns) > 1) and not any(map(is_number, row))

    def _is_usual(self, index: int, cell: str) -> bool:
        """A word that keeps coming among numbers, such as 3+, is a value too."""
        return self.kinds.counts(index)[cell] > 2 or cell in self.kinds.categories

    def _is_unique(self, row: Row, index: int) -> bool:
        """Whether a cell's value is in no other row, copies of `row` aside."""
        count = self.kinds.counts(index)[row[index].strip()]
        return count <= 1 or (
            len(row) > 1 and 4 * count < len(self.rows) and count == self.rows.count(row)
        )

    def _known_count(self, row: Row) -> int:
        return sum(
            name_key(cell) in self.known and self._is_unique(row, index)
            for index, cell in enumerate(row)
        )

    def _is_header(self, row: Row, may_be_numbers: bool) -> bool:
        judged = (index for index in self.tests if not is_missing(row[index]))
        fits = [
            self.tests[index](row[index]) or self._is_usual(index, row[index].strip())
            for index in islice(judged, JUDGED_CELLS)
        ]
        if 2 * sum(fits) < len(fits):
            return True
        if not self.tests:
            counts = (self.kinds.counts(i)[cell.strip()] for i, cell in enumerate(row) if cell)
            is_new = all(cell not in self.kinds.categories for cell in row)
            return (is_new and all(count <= 1 for count in counts)) or self._known_count(row) > 0
        if fits and not may_be_numbers:
            return False
        names = [cell.strip() for cell in row if cell.strip()]
        counts_up = len(names) > 2 and names == [str(number) for number in range(len(names))]
        # pandas numbers unnamed columns.
        return counts_up or self._known_count(row) > 0 or self._has_numbers_for_names(row)

    def _has_numbers_for_names(self, row: Row) -> bool:
        """Whether `row` is like `400,410,420,grade`: a name, and numbers unlike those below."""
        below = [other for other in self.rows if other != row]
        if len(below) < 4 or row not in self.rows[:-4]:
            return False
        has_name = any(
            not (is_number(cell) or is_missing(cell))
            and column.count(cell) == 1
            and (index in self.tests or 2 * len(set(column)) <= len(column) + 2)
            for index, (cell, column) in enumerate(zip(row, self.columns, strict=True))
        )
        places = [index for index in self.tests if is_number(row[index])]
        if not places or not (has_name or len(places) >= 8):
            return False
        places, others = places[:JUDGED_CELLS], below[:JUDGED_ROWS]
        own = np.diff([_value(row[index]) for index in places])
        if not (has_name or np.allclose(own, own[0])):
            return False
        numbers = np.array([[_value(each[index]) for index in places] for each in (row, *others)])
        steps = np.diff(numbers)
        is_even = np.all(np.isclose(steps, steps[:, :1]) & (steps != 0), axis=1)
        is_sorted = abs(np.sign(steps).sum(axis=1)) == steps.shape[1]
        if len(places) >= 3 and is_even[0] and not is_even[1:].any():
            return True
        lowest, highest = np.fmin.reduce(numbers[1:]), np.fmax.reduce(numbers[1:])
        is_far = (abs(numbers[0] - (lowest + highest) / 2) > 2 * (highest - lowest)).all()
        is_axis = len(places) >= 5 and is_sorted[0] and not is_sorted[1:].any()
        return has_name and (is_axis or (is_far and len(places) > 1))

    def _merit(self, rows: list[Row], index: int, row: Row) -> _Merit:
        distinct = len({cell.strip() for cell in row} - {""})
        blanks = sum(not count_filled(above) for above in rows[:index]) if self.tests else 0
        return _Merit(2 * distinct > len(row), self._known_count(row), distinct, blanks)
