"""Words that recur among numbers or dates: SHIP among product codes, or "unknown" among prices."""

import numpy as np

from xnn_data.labels import tidy
from xnn_data.limits import MAX_CATEGORIES
from xnn_data.notes import Note
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.useless import hardly_repeats
from xnn_data.tables.names import is_reference_name
from xnn_data.tables.spelling.numbers import is_placeholder, is_plain
from xnn_data.tables.table import Field, OddCells

MOST_MARKS = 3  # different words, such as "unknown", that measurements may have among them


def are_codes_and_words(field: Field, error: OddCells) -> bool:
    """Whether a column with odd cells is one of categories, and not of measurements or dates."""
    values, counts = error.text.values, error.text.counts
    usual = [values[code] for code in np.flatnonzero(~error.odd & (counts > 0)).tolist()]
    usual = [value for value in usual if not is_placeholder(value)]
    if hardly_repeats(len(usual), len(field.cells)) or not all(is_plain(v, ".") for v in usual):
        return False
    are_even = all(map(str.isdecimal, usual)) and len(set(map(len, usual))) == 1
    are_codes = are_even or is_reference_name(field.name) or error.odd.sum() > MOST_MARKS
    return are_codes or len(usual) <= MAX_CATEGORIES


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
