"""Finding a table's header among a file's first rows.

The table is the longest run of rows that agree in the number and kinds of their cells, and its
header is the row above that best names them.
"""

from collections import Counter
from collections.abc import Collection
from itertools import islice

import numpy as np

from xnn_data.labels import tidy
from xnn_data.tables.row_kinds import JUDGED_CELLS, Row, RowKinds, count_filled
from xnn_data.tables.spelling import is_missing, is_number, is_plain, parse_number
from xnn_data.tables.table import name_key

JUDGED_ROWS = 60


def without_repeated_words(rows: list[Row]) -> list[Row]:
    """`rows` with only the first of equal ones that lack the numbers which most rows have.

    A header that comes again, with its units, would otherwise pass for a common value.
    """
    counts = Counter(map(tuple, rows))
    repeated = {row for row, count in counts.items() if count > 1 and len(row) > 1}
    worded = {row for row in repeated if not any(map(is_number, row))}
    if not worded or not any(map(is_number, rows[len(rows) // 2] + rows[-1])):
        return rows
    firsts = {tuple(row): index for index, row in reversed(list(enumerate(rows)))}
    return [
        row for i, row in enumerate(rows) if tuple(row) not in worded or firsts[tuple(row)] == i
    ]


def _value(cell: str) -> float:
    number = float(cell) if is_plain(cell, ".") else (parse_number(cell, ",") or (np.nan,))[0]
    return number if abs(number) < 1e300 else np.nan


class HeaderSearch:
    """The first rows of full width, and which of a file's rows names their columns."""

    def __init__(self, rows: list[Row], known_names: Collection[str]) -> None:
        # A small number could be a value or a position, so it marks no header.
        positions = map(str, range(len(rows[0])))
        self.known = set(map(name_key, known_names)).difference(positions)
        self.kinds = RowKinds(without_repeated_words(rows))
        self.rows, self.columns = self.kinds.rows, self.kinds.columns
        self.typed = [index for index, test in enumerate(self.kinds.tests) if test]

    def find_header(self, rows: list[Row]) -> tuple[int, Row | None]:
        """The position of the header and its names, or (0, None)."""
        fitted = {i: row for i, row in enumerate(map(self._fit, rows)) if row is not None}
        candidates: dict[int, Row] = {}
        longest = run = start = 0
        for order, (index, row) in enumerate(fitted.items()):
            if longest > len(fitted) - order and run == longest:  # No later run could be longer.
                break
            if self._is_header(row, may_be_numbers=run < 2):
                # One row with a word among its numbers does not end the data above it.
                follows_data = (
                    run
                    and index - 1 in fitted
                    and count_filled(rows[index - 1]) > min(2, len(row) - 1)
                )
                if not follows_data or self._known_count(row) or self.kinds.fit(row).clashing > 1:
                    candidates[index], run = row, 0
                    continue
            run += 1
            if run > longest:
                longest, start = run, index
        merits = {index: self._merit(rows, index, row) for index, row in candidates.items()}
        above = {index: merit for index, merit in merits.items() if index < start or not longest}
        # Below a longer block of notes, a short table is found by its known names.
        most_known = max((merit[1] for merit in above.values()), default=0)
        last = max(fitted, default=0)
        above |= {i: m for i, m in merits.items() if m[1] > most_known and self.typed and i < last}
        if not above:
            return 0, None
        keys = list(map(name_key, candidates[max(above, key=above.__getitem__)]))
        place = next(i for i, row in candidates.items() if list(map(name_key, row)) == keys)
        return place, self._titles(candidates[place])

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
        tests = self.kinds.tests
        judged = (index for index in self.typed if not is_missing(row[index]))
        fits = [tests[index](row[index]) for index in islice(judged, JUDGED_CELLS)]  # type: ignore[misc]
        if 2 * sum(fits) < len(fits):
            return True
        if not self.typed:
            counts = (self.kinds.counts(i)[cell.strip()] for i, cell in enumerate(row) if cell)
            return all(count <= 1 for count in counts) or self._known_count(row) > 0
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
            and (index in self.typed or 2 * len(set(column)) <= len(column) + 2)
            for index, (cell, column) in enumerate(zip(row, self.columns, strict=True))
        )
        places = [index for index in self.typed if is_number(row[index])]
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

    def _merit(self, rows: list[Row], index: int, row: Row) -> tuple[bool, int, int, int]:
        """Titles, group names and units fill fewer cells than a header, or repeat themselves.

        Of equals the first wins, as units follow their header; but notes end with a blank row.
        """
        distinct = len({cell.strip() for cell in row} - {""})
        blanks = sum(not any(map(str.strip, above)) for above in rows[:index]) if self.typed else 0
        return 2 * distinct > len(row), self._known_count(row), distinct, blanks
