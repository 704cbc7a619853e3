"""Where a table lies in its file, judged from the first rows: separator, header, numbers."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from xnn_data.errors import DataError, StrPath
from xnn_data.files import decode_text
from xnn_data.labels import tidy
from xnn_data.limits import MAX_COLUMNS
from xnn_data.tables.spelling import decimal_mark, is_ambiguous, is_missing, is_number, is_plain

TARGET_NAMES = ("label", "target", "class", "labels")
# On a tie the earlier wins: a comma may be a decimal mark, and a tab hardly can.
SEPARATORS = "\t;,|"
SAMPLE_ROWS = 60
# A wide table is judged on fewer rows, to keep one prediction quick.
FEWEST_SAMPLE_ROWS = 12
SAMPLE_CELLS = 10_000
SAMPLE_BYTES = 4 * 2**20

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """The data begins after `rows_above` rows, at byte `offset`. There may be no `header`.

    In the first rows, the `plain` columns hold plainly written numbers, and `constant` ones a
    single value.
    """

    separator: str
    decimal: str | None
    header: Row | None
    width: int
    rows_above: int
    offset: int
    plain: frozenset[int]
    constant: frozenset[int]


def name_key(name: str) -> str:
    """What two spellings of one column's name share."""
    return tidy(name).casefold()


def split_rows(path: StrPath, text: str | io.StringIO, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="") if isinstance(text, str) else text
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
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
    if scores:
        return max(scores, key=scores.__getitem__)
    last = lines.strip().rpartition("\n")[2].split(" ")
    return " " if len(last) > 1 and all(map(is_number, last)) else ","


def find_layout(path: StrPath, data: bytes, known_names: Collection[str]) -> Layout:
    """The layout of the table in `data`. A row with any of `known_names` is likely the header."""
    text = decode_text(path, _first_lines(data))
    separator = choose_separator(path, text)
    lines = io.StringIO(text, newline="")
    rows, ends = [], [0]
    for row in islice(split_rows(path, lines, separator), SAMPLE_ROWS):
        rows.append(row)
        ends.append(lines.tell())
        if len(rows) >= FEWEST_SAMPLE_ROWS and sum(map(len, rows)) > SAMPLE_CELLS:
            break
    width = _usual_width([row for row in rows if _filled(row)])
    if width > MAX_COLUMNS:
        raise DataError(path, f"has {width:,} columns, over the limit of {MAX_COLUMNS:,}")
    sample = _Sample([row for row in rows if len(row) == width and _filled(row)], known_names)
    if not sample.rows:
        raise DataError(path, "has no rows")
    header, above = sample.find_header(rows)
    offset = len(text[: ends[above]].encode()) + 3 * data.startswith(b"\xef\xbb\xbf")
    decimal = decimal_mark({cell for row in rows[above:] for cell in row})
    body = [row for row in rows[above:] if len(row) == width]
    columns = [set(cells) for cells in zip(*body, strict=True)]
    constant = frozenset(index for index, cells in enumerate(columns) if len(cells) == 1)
    plain = frozenset(
        index for index, cells in enumerate(columns) if _are_plain(cells, separator, decimal)
    )
    return Layout(separator, decimal, header, width, above, offset, plain, constant)


def _are_plain(cells: set[str], separator: str, decimal: str | None) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    if decimal is None and any(is_ambiguous(cell, separator) for cell in present):
        return False
    return bool(present) and all(is_plain(cell, decimal or ".") for cell in present)


def _first_lines(data: bytes) -> bytes:
    """Whole lines from the start: all of a small file, and enough of a large one."""
    end = 0
    for _ in range(4 * SAMPLE_ROWS):
        if not (end := data.find(b"\n", end, SAMPLE_BYTES) + 1):
            break
    if not end and len(data) > SAMPLE_BYTES:
        end = max(data.rfind(mark, 0, SAMPLE_BYTES) for mark in (b"\n", b"\r")) + 1
    return data[: end or SAMPLE_BYTES]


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
        return 2 * sum(map(self.is_number, cells)) < len(cells)

    def _merit(self, row: Row) -> tuple[bool, int, int]:
        """Titles, group names and units fill fewer cells than a header, or repeat themselves."""
        distinct = len({cell.strip() for cell in row} - {""})
        return 2 * distinct > len(row), self._known_count(row), distinct
