"""Words that recur among numbers or dates: SHIP among product codes, or "unknown" among prices."""

import numpy as np

from xnn_data.labels import tidy
from xnn_data.limits import MAX_CATEGORIES
from xnn_data.notes import Note
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.categories import SHORTEST_CODE
from xnn_data.tables.columns.useless import hardly_repeats
from xnn_data.tables.names import is_reference_name
from xnn_data.tables.spelling.durations import parse_duration
from xnn_data.tables.spelling.numbers import is_placeholder, is_plain
from xnn_data.tables.table import Field, OddCells

MOST_MARKS = 3  # different words, such as "unknown", that measurements may have among them
STORED_SHARE = 0.9


def are_codes_and_words(field: Field, error: OddCells, fewest: int) -> bool:
    """Whether a column with odd cells is one of categories, and not of measurements or dates.

    A few different numbers are categories if nearly all are in the `fewest` rows that one needs.
    """
    values, counts = error.text.values, error.text.counts
    used = np.flatnonzero(~error.odd & (counts > 0)).tolist()
    usual = {values[code]: counts[code] for code in used if not is_placeholder(values[code])}
    if hardly_repeats(len(usual), len(field.cells)) or not all(is_plain(v, ".") for v in usual):
        return False
    odd = [values[code] for code in np.flatnonzero(error.odd).tolist()]
    if all(value.islower() and parse_duration(value) for value in odd):  # 11m among ages
        return False
    widths = {len(value) if value.isdecimal() else 0 for value in usual}
    are_even = len(widths) == 1 and min(widths) >= SHORTEST_CODE
    if are_even or is_reference_name(field.name) or len(odd) > MOST_MARKS:
        return True
    stored = sum(count for count in usual.values() if count >= fewest)
    return len(usual) <= MAX_CATEGORIES and stored >= STORED_SHARE * sum(usual.values())


def without_words(field: Field, error: OddCells, notes: list[str]) -> Field:
    """`field` with its odd cells emptied. The `error` stands if any of them has a digit."""
    odd = {error.text.values[code] for code in np.flatnonzero(error.odd).tolist()}
    if slips := {value for value in odd if any(map(str.isdigit, value))}:
        faulty = [value in slips for value in error.text.values]
        raise (
            field.odd_value(error.text, np.array(faulty), "cannot be read")
            if odd - slips
            else error
        )
    text, words = as_text(field.cells), set(map(tidy, odd))
    rows = np.flatnonzero(np.array([value in words for value in text.values])[text.codes])
    before = f"Column {field.name!r} has a word, which counts as missing, in "
    after = (
        f" of its rows, first {text.at(rows[0])[:60]!r} in row {field.table.row_numbers[rows[0]]}."
    )
    notes.append(Note.counting(before, len(rows), after))
    return field._replace(cells=text.respelled(["" if v in words else v for v in text.values]))
