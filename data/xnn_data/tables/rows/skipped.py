"""Taking out of a table the rows that are no data: blanks, notes, totals and the header again."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import count, islice

import numpy as np

from xnn_data.errors import DataError
from xnn_data.notes import Caution, Note, listed_rows
from xnn_data.request import Request
from xnn_data.tables.cells import spell
from xnn_data.tables.rows.kinds import Row
from xnn_data.tables.rows.layout import TableLayout
from xnn_data.tables.spelling.numbers import is_number
from xnn_data.tables.table import MANY_VALUES, Noted, Table, Text, name_key

# Notes are sought beside this many blank rows, and a block of notes has at most this many rows.
MOST_NOTES = 1000
# In a table of only text, closing notes may outnumber the rows of data if they are this few.
FEW_NOTES = 20
_COMMENT = re.compile(r"#\s*[^\W\d]|//")
# A total's label stands in one of the first columns of text.
LABEL_COLUMNS = 3
SENTENCE_WORDS = 3  # which a column of names does not exceed on average
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|totale?s?):?", re.IGNORECASE)
_AVERAGE = re.compile(r"(mean|average|median|std\.? ?dev\.?):?", re.IGNORECASE)
_WORD = r"\b((sub-?)?totals?|sum|(zwischen)?summe)\b"
_HAS_TOTAL = re.compile(rf"^\W*{_WORD}|{_WORD}\W*(\w+\W*)?$", re.IGNORECASE)


def without_filler(table: Table, request: Request, layout: TableLayout | None = None) -> Noted:
    """`table` with only its rows of data, and notes that name the other rows unless blank.

    Headings and notes are sought only in a text file or a sheet, which has a `layout`. When
    predicting, every row stays that can be read, even a total or a row of empty cells.
    """
    numbers, blank = table.row_numbers, _blank_rows(table)
    notes: list[str] = []
    skipped = np.zeros(len(table), bool)
    skipped[blank] = True
    outside = _Outside(table, layout).find(numbers[blank].tolist()) if layout else {}
    others = {**layout.skipped, **outside} if layout else {}
    if layout and (rows := {number: row for number, row in others.items() if any(row)}):
        notes.append(_skipped_note(rows, layout))
    if outside:
        skipped |= np.isin(numbers, list(outside))
    totals = _total_rows(table, skipped, request.saved_categories)
    if layout and request.wants_every_row:
        totals = [place for place in totals if not layout.kinds.fits(_cells(table, place))]
    if totals:
        verb = "are totals and were" if len(totals) > 1 else "is a total and was"
        note = f"{listed_rows(numbers[totals].tolist())} {verb} left out."
        notes.append(Note(note, about_rows=True))
        skipped[totals] = True
    if layout and request.wants_every_row and len(blank):
        answered, padding = _rows_to_answer(table, blank, skipped, outside, layout)
        skipped[answered] = False
        if len(padding):
            note = f"{listed_rows(numbers[padding].tolist())}: empty, and so left out."
            notes.append(Note(note, about_rows=True))
    kept = np.flatnonzero(~skipped)
    if not len(kept):
        raise DataError(table.header.source, "has a header but no rows")
    # A slice spares a copy in the usual case, where only the last rows go.
    return table[slice(len(kept)) if kept[-1] == len(kept) - 1 else kept], notes


def _skipped_note(rows: dict[int, Row], layout: TableLayout) -> str:
    """The note that names skipped `rows`. It is a caution if any of them may have been data."""
    numbers, kinds = sorted(rows), layout.kinds
    first = ", ".join(filter(None, map(str.strip, rows[numbers[0]])))
    shown = first if len(first) <= 40 else first[:40] + "…"
    if len(rows) > 1:
        note = f"{listed_rows(numbers)} were skipped as headings or notes, first {shown!r}."
    else:
        note = f"Row {numbers[0]} was skipped as a heading or a note: {shown!r}."
    like_data = (kinds.is_data(row) and not kinds.may_be_note(row) for row in rows.values())
    return (Caution if any(like_data) else Note)(note, about_rows=True)


def _rows_to_answer(
    table: Table,
    blank: np.ndarray,
    skipped: np.ndarray,
    outside: Collection[int],
    layout: TableLayout,
) -> tuple[np.ndarray, np.ndarray]:
    """The `blank` rows that are examples, and those that pad a spreadsheet at its end.

    Empty lines belong to neither group, nor do the blank rows that set notes apart.
    """
    last = np.flatnonzero(~skipped).max(initial=-1)
    lines, is_narrow = layout.empty_lines(), table.header.width == 1
    if is_narrow:  # In a table of one column, an empty line may be an empty cell.
        lines = [number for number in lines if last < 0 or number > table.row_numbers[last]]
    rows = blank[~np.isin(table.row_numbers[blank], [*lines, *outside])]
    closing = rows[rows > last]
    if is_narrow or last < 0 or closing.tolist() == [last + 1]:
        return rows, rows[:0]
    return rows[rows < last], closing


def _blank_rows(table: Table) -> np.ndarray:
    rows = np.arange(len(table))
    for cells in sorted(table.columns, key=lambda c: len(c.values) if isinstance(c, Text) else 0):
        if not len(rows):
            break
        left = cells if len(rows) == len(table) else cells[rows]
        rows = rows[_holds(left, "", str.strip) if isinstance(left, Text) else np.isnan(left)]
    return rows


def _holds(text: Text, value: str, spelling: Callable[[str], str]) -> np.ndarray:
    """Which rows hold `value`, once they are brought to this `spelling`."""
    used = np.flatnonzero(text.counts).tolist()
    return np.isin(text.codes, [code for code in used if spelling(text.values[code]) == value])


def _cells(table: Table, place: int) -> Row:
    return [c.at(place) if isinstance(c, Text) else spell(c[place]) for c in table.columns]


class _Outside:
    """The rows below the header that lie outside the table, by their numbers in the file.

    A row is judged only where the data is interrupted: at its end, beside a blank row and beside
    the header again. Anywhere else, a cell that does not fit is an error.
    """

    def __init__(self, table: Table, layout: TableLayout) -> None:
        self.table, self.kinds, self.uneven = table, layout.kinds, layout.uneven
        self.found: dict[int, Row] = {}

    def find(self, blanks: list[int]) -> dict[int, Row]:
        """The rows that are not data, and the `blanks` beside them. Other uneven rows raise."""
        kinds = self.kinds
        self._take_closing_rows()
        for number in self._headers():
            self.found[number] = self._row(number) or []
            self._take(self._stretch(number + 1, 1, kinds.is_heading), with_blanks=True)
            self._take(self._stretch(number - 1, -1, kinds.may_be_note), with_blanks=True)
        alone = set(blanks[:MOST_NOTES])
        for number in alone:
            if number + 1 not in alone or number - 1 not in alone:
                self._take(self._stretch(number, 1, kinds.is_note))
                self._take(self._stretch(number, -1, kinds.is_note))
        for number, row in self.uneven.items():
            is_remark = _COMMENT.match(row[0]) or (len(row) == 1 and kinds.width > 2)
            if number not in self.found and not (is_remark and kinds.is_note(row)):
                cause = f"row {number} has {len(row)} cells, but the others have {kinds.width}"
                raise DataError(self.table.header.source, cause)
            self.found[number] = row
        return self.found

    def _row(self, number: int) -> Row | None:
        """The cells of a row: an empty list for a blank row, and None beyond the table."""
        if number in self.uneven:
            return self.uneven[number]
        numbers = self.table.row_numbers
        place = int(np.searchsorted(numbers, number))
        if place == len(numbers) or numbers[place] != number:
            last = max(numbers[-1], *self.uneven, 0)
            return [] if numbers[0] < number < last else None
        row = _cells(self.table, place)
        return row if any(map(str.strip, row)) else []

    def _stretch(self, start: int, step: int, test: Callable[[Row], bool]) -> dict[int, Row]:
        """The rows from `start` on, as long as they are blank or pass the `test`."""
        rows = {}
        for number in islice(count(start, step), MOST_NOTES):
            row = self._row(number)
            if row is None or (row and not test(row)):
                break
            rows[number] = row
        return rows

    def _take(self, rows: dict[int, Row], with_blanks: bool = False) -> None:
        if self.kinds.predicting:  # A row that can be read gets its answer.
            rows = {n: row for n, row in rows.items() if not row or not self.kinds.fits(row)}
        if with_blanks or any(rows.values()):
            self.found |= rows

    def _take_closing_rows(self) -> None:
        """Take the notes at the end. Below a blank row, they may hold numbers or a second table."""
        kinds, last = self.kinds, max(int(self.table.row_numbers[-1]), *self.uneven, 0)
        block = self._stretch(
            last, -1, lambda row: len(row) != kinds.width or kinds.may_be_note(row)
        )
        top = min((number for number, row in block.items() if not row), default=last + 1)
        below = {number: row for number, row in block.items() if number >= top}
        filled = [row for row in below.values() if row]
        is_longest = len(filled) > max(top - self.table.row_numbers[0], FEW_NOTES)
        if filled and (not kinds.may_be_note(filled[-1]) or (is_longest and not any(kinds.tests))):
            return
        self._take(below | self._stretch(top - 1, -1, kinds.is_note))

    def _headers(self) -> Iterator[int]:
        """The rows that repeat the header."""
        table, titles = self.table, self.table.header.titles or ()
        named = [(i, title) for i, title in enumerate(titles) if title and not is_number(title)]
        texts = [
            (cells, title) for i, title in named if isinstance(cells := table.columns[i], Text)
        ]
        if not named or len(texts) < len(named):
            return
        rows = np.arange(len(table))
        for cells, title in sorted(texts, key=lambda each: len(each[0].values)):
            rows = rows[_holds(cells[rows], name_key(title), name_key)]
            if not len(rows):
                return
        if len(named) > 1 or self.kinds.tests[named[0][0]]:  # Alone, a word may be a value.
            yield from table.row_numbers[rows].tolist()


def _total_rows(table: Table, skipped: np.ndarray, categories: Collection[str]) -> list[int]:
    """The positions of the totals among the rows that are not `skipped`.

    A total at the end is known by its label, unless that is a saved category. A subtotal needs
    both a label and the sum of the rows before it.
    """
    kept = np.flatnonzero(~skipped)
    texts = [cells for cells in table.columns if isinstance(cells, Text)]
    numbers = [c for c in table.columns if isinstance(c, np.ndarray) and c.dtype.kind == "f"]
    end = len(kept)
    while end > 2 and any(_is_summary(text, kept[end - 1], categories) for text in texts):
        end -= 1
    return [*_subtotals(texts[:LABEL_COLUMNS], numbers, kept[:end]), *kept[end:].tolist()]


def _is_summary(text: Text, row: int, categories: Collection[str]) -> bool:
    label = text.at(row).strip()
    # Among reviews, "average" is one of them.
    is_label = _TOTAL.fullmatch(label) or (_AVERAGE.fullmatch(label) and not _are_sentences(text))
    return bool(is_label) and label not in categories and text.counts[text.codes[row]] == 1


def _are_sentences(text: Text) -> bool:
    first = [text.at(row) for row in range(min(len(text), FEW_NOTES))]
    return sum(len(value.split()) for value in first) > SENTENCE_WORDS * len(first)


def _is_sum(total: float, parts: np.ndarray) -> bool:
    """Whether `total` is the sum of several `parts`, to the cent or to six digits."""
    if not np.isfinite(total):
        return False
    is_close = abs(total - np.nansum(parts)) <= max(1e-6 * abs(total), 0.005 * (abs(total) > 1))
    return bool(is_close and total != 0 and np.count_nonzero(np.nan_to_num(parts)) > 1)


def _subtotals(texts: list[Text], numbers: list[np.ndarray], rows: np.ndarray) -> list[int]:
    is_labelled = np.zeros(len(rows), bool)
    for text in (text for text in texts if len(text.values) <= MANY_VALUES):
        labels = [code for code, value in enumerate(text.values) if _HAS_TOTAL.search(value)]
        if labels:
            is_labelled |= np.isin(text.codes[rows], labels)
    places = np.flatnonzero(is_labelled).tolist()
    if 3 * len(places) > len(rows):
        return []
    sums = [
        int(rows[place])
        for previous, place in zip([-1, *places], places, strict=False)
        if any(_is_sum(c[rows[place]], c[rows[previous + 1 : place]]) for c in numbers)
    ]
    # Among many rows of a brand called Total, one may be a sum by chance.
    return sums if 2 * len(sums) > len(places) else []
