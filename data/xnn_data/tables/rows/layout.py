"""Where a table lies in its file, judged from the first rows: its separator and its header.

The table is the longest run of rows that agree in the number and kinds of their cells, and its
header is the row above that best names them.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from xnn_data.errors import DataError, StrPath
from xnn_data.labels import tidy
from xnn_data.limits import MAX_COLUMNS
from xnn_data.request import Request
from xnn_data.tables.columns.match import known_names
from xnn_data.tables.rows.kinds import JUDGED_CELLS, Row, RowKinds, count_filled
from xnn_data.tables.rows.quotes import with_standard_quotes
from xnn_data.tables.spelling.dates import parse_moment
from xnn_data.tables.spelling.numbers import is_missing, is_number
from xnn_data.tables.table import name_key

# On a tie the earlier wins: a comma may be a decimal mark, and a tab hardly can.
SEPARATORS = "\t;,|"
FEWEST_NUMBERS = 10  # by which a block of rows is known for the table
SAMPLE_ROWS = 60  # of data, by which the columns are judged
# The header is sought among so many rows.
LAYOUT_ROWS = 200
# Exports put a tab beside a separator or a quote to keep a spreadsheet from reading a number.
_PADDING = re.compile(r'\t"?[,;]|[,;]"?\t|(?<=\S)\t"?(?=[\r\n])|^"?\t(?=\S)', re.MULTILINE)


@dataclass(frozen=True)
class TableLayout:
    """The data begins after `rows_above` rows. Without a header, there are no `titles`.

    Attributes:
        skipped: the filled rows above the data, except the header, by their numbers from 1.
        kinds: judges any further row.
        uneven: the rows below with too few or too many cells, once a text file has been split.
        empty_lines: gives the numbers of that file's blank rows that have not even a separator.
    """

    titles: Row | None
    width: int
    rows_above: int
    skipped: dict[int, Row]
    kinds: RowKinds
    uneven: dict[int, Row] = field(default_factory=dict)
    empty_lines: Callable[[], Collection[int]] = tuple


def known_keys(request: Request) -> set[str]:
    """The `name_key` of each name that the header is expected to hold."""
    return set(map(name_key, known_names(request)))


def split_rows(path: StrPath, text: str | io.StringIO, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="") if isinstance(text, str) else text
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        cause = f"line {reader.line_num} cannot be split ({error}); is a quote left open?"
        raise DataError(path, cause) from error


def _usual_width(rows: list[Row]) -> int:
    """The width whose rows hold the most cells, so that titles do not outvote a short table."""
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width] - 0.5) * min(width, 4), default=1)


def choose_separator(path: StrPath, text: str, known: Collection[str] = ()) -> str:
    """The separator that splits the most of the first rows evenly. `known` are `known_keys`."""
    lines = "".join(islice(io.StringIO(text, newline=""), LAYOUT_ROWS))
    name, *others = lines.strip().splitlines() or [""]
    is_lone = name_key(name) in known and any("," in line for line in others)
    if is_lone and all(is_number(line) or is_missing(line.strip('"')) for line in others):
        return ";"  # One column, whose commas are inside its numbers.
    scores = {}
    only_pad = _PADDING.search(lines) and "\t" not in _PADDING.sub("", lines)
    for separator in filter(lines.__contains__, SEPARATORS[1:] if only_pad else SEPARATORS):
        mended = with_standard_quotes(lines.encode(), separator).decode()
        rows = [row for row in split_rows(path, mended, separator) if any(row)]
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


def find_layout(path: StrPath, rows: list[Row], request: Request) -> TableLayout:
    """The layout of a table with these first `rows`."""
    known, categories = known_keys(request), request.saved_categories
    is_first_full = rows and sum(map(bool, rows[0])) == len(rows[-1]) > 1
    if is_first_full and known.intersection(map(name_key, rows[0])):
        rows = rows[:SAMPLE_ROWS]  # A full first row with a known name leaves no need to look far.
    rows = _padded_to_header(rows, known)
    table = _without_closing_notes(rows)
    width = _usual_width([row for row in table if count_filled(row)])
    if width > MAX_COLUMNS:
        raise DataError(path, f"has {width:,} columns, over the limit of {MAX_COLUMNS:,}")
    full = [row for row in table if len(row) == width and count_filled(row)]
    if not full:
        raise DataError(path, "has no rows")
    search = _HeaderSearch(full, known, categories)
    place, titles = search.find_header(table)
    if titles is None:
        start = next((index for index, row in enumerate(rows) if not search.is_title(row)), 0)
    else:
        start = place + 1
    body = [
        row
        for row in table[start:]
        if len(row) == width and count_filled(row) and row != rows[place]
    ]
    body = _without_repeated_words(body if titles else full)
    kinds = RowKinds(body or full, categories, request.wants_every_row)
    start = _below_headings(rows, start, kinds) if titles else start
    skipped = {
        index + 1: row
        for index, row in enumerate(rows[:start])
        if count_filled(row) and not (titles and index == place)
    }
    return TableLayout(titles, width, start, skipped, kinds)


def _padded_to_header(rows: list[Row], known: set[str]) -> list[Row]:
    """`rows`, of which most leave their last empty cells off, at the width of their header."""
    filled = [row for row in rows if count_filled(row)]
    width, usual = max(map(len, filled), default=0), _usual_width(filled)
    if width <= usual and sum(len(row) == width for row in filled) != 1:
        return rows
    place = next(place for place, row in enumerate(filled) if len(row) >= usual)
    header, *body = filled[place:]
    names = [known.intersection(map(name_key, row)) for row in (header, *body)]
    is_header = count_filled(header) == width and not any(map(is_number, header))
    is_borne_out = names[0] or any(len(row) == width for row in body)
    if not (is_header and is_borne_out and body) or any(names[1:3]):
        return rows
    top = rows.index(header)
    return rows[:top] + [row and row + [""] * (width - len(row)) for row in rows[top:]]


def _without_closing_notes(rows: list[Row]) -> list[Row]:
    """`rows` without the last blocks, set apart by blank rows, that have far fewer numbers."""
    tops = [0, *(place for place, row in enumerate(rows) if not count_filled(row))]
    if len(tops) == 1:
        return rows
    blocks = [rows[top:end] for top, end in zip(tops, [*tops[1:], len(rows)], strict=True)]
    numbers = [sum(is_number(c) for row in block for c in row[:JUDGED_CELLS]) for block in blocks]
    shares = [n / max(sum(map(bool, block)), 1) for n, block in zip(numbers, blocks, strict=True)]
    best = numbers.index(max(numbers))
    if numbers[best] < FEWEST_NUMBERS:
        return rows
    last = max(place for place, share in enumerate(shares) if 4 * share >= shares[best])
    return [row for block in blocks[: last + 1] for row in block]


def _below_headings(rows: list[Row], start: int, kinds: RowKinds) -> int:
    """Where the data begins, below any further rows of the header that ends at `start`."""
    end = start
    for index, row in enumerate(rows[start:], start):
        if not count_filled(row):
            continue
        is_even = len(row) == kinds.width
        if not (kinds.is_heading(row) if is_even else kinds.is_note(row)):
            return end
        end = index + 1
    return start


def _without_repeated_words(rows: list[Row]) -> list[Row]:
    """`rows` without the later copies of any row whose words occur in no other row.

    A repeated header, or its row of units, would otherwise pass for common values.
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


class _Merit(NamedTuple):
    """How much a row looks like the header. The fields are compared in order.

    Titles, group names and units fill fewer cells than a header, or repeat themselves. Notes end
    with a blank row, so a row below more blank rows is better. On a tie the first row wins, since
    units follow their header.
    """

    is_full: bool
    known: int
    distinct: int
    blanks_above: int


class _HeaderSearch:
    """Finds the row that names the columns of some `rows`, which are the first of full width."""

    def __init__(self, rows: list[Row], known: set[str], categories: Collection[str]) -> None:
        # A small number could be a value or a position, so it marks no header.
        self.known = known.difference(map(str, range(len(rows[0]))))
        self.kinds = RowKinds(_without_repeated_words(rows), categories, predicting=False)
        self.rows, self.columns = self.kinds.rows, self.kinds.columns
        self.tests = {index: test for index, test in enumerate(self.kinds.tests) if test}

    def find_header(self, rows: list[Row]) -> tuple[int, Row | None]:
        """The position of the header and its names, or (0, None)."""
        full = {i: row for i, row in enumerate(map(self._widened, rows)) if row is not None}
        candidates, end = self._candidates(full)
        merits = {index: self._merit(rows, index, row) for index, row in candidates.items()}
        above = {index: merit for index, merit in merits.items() if index < end}
        if self.tests:  # Below a longer block of notes, a short table is found by its known names.
            most_known = max((merit.known for merit in above.values()), default=0)
            above |= {i: m for i, m in merits.items() if m.known > most_known and i < max(full)}
        if not above:
            return 0, None
        keys = list(map(name_key, candidates[max(above, key=above.__getitem__)]))
        place = next(i for i, row in candidates.items() if list(map(name_key, row)) == keys)
        return place, self._titles(candidates[place])

    def _candidates(self, rows: dict[int, Row]) -> tuple[dict[int, Row], float]:
        """The `rows` that could be a header, and where the longest run of the others ends."""
        candidates: dict[int, Row] = {}
        longest, run, end = 0, 0, math.inf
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
        """Whether a `row` below a run of like rows is a header, rather than an odd row of data."""
        if self._known_count(row):
            return True
        cells, follows_data = self.kinds.compare(row), count_filled(previous) > min(2, len(row) - 1)
        if cells.agreeing or self.kinds.is_sparse(row):
            return False
        return cells.clashing >= (2 if follows_data else 1)

    def _titles(self, row: Row) -> Row:
        """A header's names, without the "# " that NumPy writes. "# of visits" keeps its own."""
        first, *others = map(tidy, row)
        is_name = first.casefold().startswith("# of ") or any(n.startswith("#") for n in others)
        return [first if is_name else first.removeprefix("# "), *others]

    def _widened(self, row: Row) -> Row | None:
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
        """Whether `row` is blank, or is a lone cell of words above a wider table."""
        most = 1 if len(self.columns) > 1 else 0
        return count_filled(row) <= most and not any(map(is_number, row))

    def _is_usual(self, index: int, cell: str) -> bool:
        """Whether a word among numbers, such as 3+, comes often enough to be a value."""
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
        # pandas writes 0, 1, 2 and so on above unnamed columns.
        counts_up = len(names) > 2 and names == [str(number) for number in range(len(names))]
        return counts_up or self._known_count(row) > 0

    def _merit(self, rows: list[Row], index: int, row: Row) -> _Merit:
        distinct = len({cell.strip() for cell in row} - {""})
        blanks = sum(not count_filled(above) for above in rows[:index]) if self.tests else 0
        return _Merit(2 * distinct > len(row), self._known_count(row), distinct, blanks)
