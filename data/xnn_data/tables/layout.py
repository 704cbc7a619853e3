"""Where a table lies in its file, judged from the first rows: its separator and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.labels import tidy
from xnn_data.limits import MAX_COLUMNS
from xnn_data.tables.date_spelling import parse_moment
from xnn_data.tables.spelling import is_missing, is_number, is_plain, parse_number
from xnn_data.tables.table import name_key

TARGET_NAMES = ("label", "target", "class", "labels")
# On a tie the earlier wins: a comma may be a decimal mark, and a tab hardly can.
SEPARATORS = "\t;,|"
SAMPLE_ROWS = 60

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """The data begins after `rows_above` rows. Without a header, there are no `titles`."""

    titles: Row | None
    width: int
    rows_above: int


def split_rows(path: StrPath, text: str | io.StringIO, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="") if isinstance(text, str) else text
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        cause = f"line {reader.line_num} cannot be split ({error}); is a quote left open?"
        raise DataError(path, cause) from error


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(rows: list[Row]) -> int:
    """The width whose rows hold the most cells, so that titles do not outvote a short table."""
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width] - 0.5) * min(width, 4), default=1)


def choose_separator(path: StrPath, text: str) -> str:
    """The separator that splits the most of the first rows evenly."""
    lines = "".join(islice(io.StringIO(text, newline=""), SAMPLE_ROWS))
    scores = {}
    for separator in filter(lines.__contains__, SEPARATORS):
        rows = [row for row in split_rows(path, lines, separator) if any(row)]
        if (width := _usual_width(rows)) > 1:
            scores[separator] = sum(len(row) == width for row in rows)
    best = max(scores, key=scores.__getitem__, default=None)
    last = lines.strip().splitlines()[-1] if lines.strip() else ""
    # Aligned numbers may have a tab before one last column.
    is_aligned = (
        best == "\t" and re.search(r"^ *[-\d.]+ {2,}[-\d.]+\s", lines, re.MULTILINE) is not None
    )
    if (best is None or is_aligned) and _is_space_separated(path, lines.replace("\t", " "), last):
        return " "
    return best or ","


def _is_space_separated(path: StrPath, lines: str, last: str) -> bool:
    """Whether spaces part the cells, and are not inside one column of text, dates or amounts."""
    rows = [
        row for line in lines.splitlines() for row in split_rows(path, line.strip(), " ") if row
    ]
    if not rows or len(rows[-1]) < 2:
        return False
    if all(is_number(cell) or is_missing(cell) for cell in rows[-1]):
        return True
    if is_number(last) or parse_moment(last):
        return False
    width = len(rows[-1])
    has_one_title = len(rows[0]) == 1 and width == 2 and not lines.startswith('"')
    is_even = 10 * sum(len(row) == width for row in rows[1:]) >= 9 * len(rows[1:])
    return is_even and not has_one_title and any(map(is_number, rows[-1]))


def find_layout(path: StrPath, rows: list[Row], known_names: Collection[str]) -> Layout:
    """The layout of a table with these first `rows`. A header likely has `known_names`."""
    width = _usual_width([row for row in rows if _filled(row)])
    if width > MAX_COLUMNS:
        raise DataError(path, f"has {width:,} columns, over the limit of {MAX_COLUMNS:,}")
    sample = _Sample([row for row in rows if len(row) == width and _filled(row)], known_names)
    if not sample.rows:
        raise DataError(path, "has no rows")
    titles, above = sample.find_header(rows)
    return Layout(titles, width, above)


def _value(cell: str) -> float:
    number = float(cell) if is_plain(cell, ".") else (parse_number(cell, ",") or (np.nan,))[0]
    return number if abs(number) < 1e300 else np.nan


class _Sample:
    """The first rows of full width, and what they say about any one row."""

    def __init__(self, rows: list[Row], known_names: Collection[str]) -> None:
        self.rows = rows
        self.columns = list(zip(*rows, strict=True))
        # A small number could be a value or a position, so it marks no header.
        positions = map(str, range(len(self.columns)))
        self.known = set(map(name_key, known_names)).difference(positions)
        self.is_number = cache(is_number)
        self.numeric = [
            index for index, cells in enumerate(self.columns) if self._holds_numbers(cells)
        ]

    def _holds_numbers(self, cells: tuple[str, ...]) -> bool:
        present = [cell for cell in set(cells[len(cells) // 2 :]) if not is_missing(cell)]
        return 2 * sum(map(self.is_number, present)) > len(present)

    def find_header(self, rows: list[Row]) -> tuple[Row | None, int]:
        """The header if there is one, and the number of rows above the data."""
        candidates = {}
        for index, row in enumerate(rows):
            fitted = self._fit(row)
            if fitted is None:
                continue
            if self._is_header(fitted):
                candidates[index] = fitted
            elif _filled(fitted) > min(2, len(fitted) - 1):  # More than `Exported,2024,,,`.
                break
        if not candidates:
            titles = (self._is_title(row) for row in rows)
            return None, next((index for index, title in enumerate(titles) if not title), 0)
        best = max(candidates, key=lambda index: self._merit(candidates[index]))
        return [tidy(name).removeprefix("# ") for name in candidates[best]], best + 1

    def _fit(self, row: Row) -> Row | None:
        """`row` at full width, if only a trailing separator or R's row names set it apart."""
        width = len(self.columns)
        if not _filled(row) or _filled(row[width:]):
            return None
        if len(row) == width - 1 and not _filled(list(self.columns[-1])):
            return [*row, ""]
        if len(row) == width - 1 > 1:
            return ["", *row]
        return row[:width] if len(row) >= width else None

    def _is_title(self, row: Row) -> bool:
        return _filled(row) <= (len(self.columns) > 1) and not any(map(self.is_number, row))

    def _known_count(self, row: Row) -> int:
        return sum(
            name_key(cell) in self.known and column.count(cell) <= 1
            for cell, column in zip(row, self.columns, strict=True)
        )

    def _is_header(self, row: Row) -> bool:
        names = [cell.strip() for cell in row if cell.strip()]
        counts_up = len(names) > 2 and names == [str(number) for number in range(len(names))]
        if self._known_count(row) or counts_up:  # pandas numbers unnamed columns.
            return True
        if not self.numeric:
            pairs = zip(row, self.columns, strict=True)
            return all(column.count(cell) <= 1 for cell, column in pairs if cell)
        cells = [row[index] for index in self.numeric if not is_missing(row[index])]
        return 2 * sum(map(self.is_number, cells)) < len(cells) or self._has_numbers_for_names(row)

    def _has_numbers_for_names(self, row: Row) -> bool:
        """Whether `row` is like `400,410,420,grade`: a name, and numbers unlike those below."""
        below = [other for other in self.rows if other != row]
        if len(below) < 4 or row not in self.rows[:-4]:
            return False
        has_name = any(
            not (self.is_number(cell) or is_missing(cell))
            and column.count(cell) == 1
            and (index in self.numeric or 2 * len(set(column)) <= len(column) + 2)
            for index, (cell, column) in enumerate(zip(row, self.columns, strict=True))
        )
        places = [index for index in self.numeric if self.is_number(row[index])]
        if not places or not (has_name or len(places) >= 8):
            return False
        numbers = np.array([[_value(each[index]) for index in places] for each in (row, *below)])
        steps = np.diff(numbers)
        is_even = np.all(np.isclose(steps, steps[:, :1]) & (steps != 0), axis=1)
        is_sorted = abs(np.sign(steps).sum(axis=1)) == steps.shape[1]
        if len(places) >= 3 and is_even[0] and not is_even[1:].any():
            return True
        lowest, highest = np.fmin.reduce(numbers[1:]), np.fmax.reduce(numbers[1:])
        is_far = (abs(numbers[0] - (lowest + highest) / 2) > 2 * (highest - lowest)).all()
        is_axis = len(places) >= 5 and is_sorted[0] and not is_sorted[1:].any()
        return has_name and (is_axis or (is_far and len(places) > 1))

    def _merit(self, row: Row) -> tuple[bool, int, int]:
        """Titles, group names and units fill fewer cells than a header, or repeat themselves."""
        distinct = len({cell.strip() for cell in row} - {""})
        return 2 * distinct > len(row), self._known_count(row), distinct
