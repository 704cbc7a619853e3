"""Where a table lies in its file, judged from the first rows: its separator and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from xnn_data.errors import DataError, StrPath
from xnn_data.limits import MAX_COLUMNS
from xnn_data.tables.rows.header import HeaderSearch, without_repeated_words
from xnn_data.tables.rows.kinds import Row, RowKinds, count_filled
from xnn_data.tables.spelling.dates import parse_moment
from xnn_data.tables.spelling.numbers import is_missing, is_number
from xnn_data.tables.table import name_key

TARGET_NAMES = ("label", "target", "class", "labels")
# On a tie the earlier wins: a comma may be a decimal mark, and a tab hardly can.
SEPARATORS = "\t;,|"
SAMPLE_ROWS = 60
# The header is sought among so many rows.
LAYOUT_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """The data begins after `rows_above` rows. Without a header, there are no `titles`.

    Attributes:
        skipped: by their numbers from 1, the rows above the data, but for the header.
        kinds: judges any further row.
    """

    titles: Row | None
    width: int
    rows_above: int
    skipped: dict[int, Row]
    kinds: RowKinds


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


def choose_separator(path: StrPath, text: str, known_names: Collection[str] = ()) -> str:
    """The separator that splits the most of the first rows evenly."""
    lines = "".join(islice(io.StringIO(text, newline=""), LAYOUT_ROWS))
    name, *others = lines.strip().splitlines() or [""]
    is_lone = name_key(name) in map(name_key, known_names) and any("," in line for line in others)
    if is_lone and all(is_number(line) or is_missing(line.strip('"')) for line in others):
        return ";"  # One column, whose commas are inside its numbers.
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


def find_layout(
    path: StrPath,
    rows: list[Row],
    known_names: Collection[str],
    categories: Collection[str] = (),
    is_strict: bool = False,
) -> Layout:
    """The layout of a table with these first `rows`. A header likely has `known_names`.

    `categories` and `is_strict` are those of `RowKinds`.
    """
    if rows and sum(map(bool, rows[0])) == len(rows[-1]) > 1:
        # A full first row that has a known name leaves no need to look far.
        known = set(map(name_key, known_names))
        rows = rows[:SAMPLE_ROWS] if known.intersection(map(name_key, rows[0])) else rows
    width = _usual_width([row for row in rows if count_filled(row)])
    if width > MAX_COLUMNS:
        raise DataError(path, f"has {width:,} columns, over the limit of {MAX_COLUMNS:,}")
    full = [row for row in rows if len(row) == width and count_filled(row)]
    if not full:
        raise DataError(path, "has no rows")
    search = HeaderSearch(full, known_names, categories)
    place, titles = search.find_header(rows)
    if titles is None:
        start = next((index for index, row in enumerate(rows) if not search.is_title(row)), 0)
    else:
        start = place + 1
    body = [
        row
        for row in rows[start:]
        if len(row) == width and count_filled(row) and row != rows[place]
    ]
    body = without_repeated_words(body if titles else full)
    kinds = RowKinds(body or full, categories, is_strict)
    start = _below_headings(rows, start, kinds) if titles else start
    skipped = {
        index + 1: row
        for index, row in enumerate(rows[:start])
        if count_filled(row) and not (titles and index == place)
    }
    return Layout(titles, width, start, skipped, kinds)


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
