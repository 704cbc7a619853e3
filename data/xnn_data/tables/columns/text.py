"""Reading a column as free text, or a category's values as text too."""

from collections.abc import Iterable

import numpy as np

from xnn_data.notes import Note
from xnn_data.schema import Column
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.terms import padded, places_of, record_terms
from xnn_data.tables.spelling.ngrams import LONGEST_CELL, Bags, distinct_terms, hashed, words_of
from xnn_data.tables.spelling.numbers import is_missing
from xnn_data.tables.table import Cells, Field, Text

LEAST_ROWS = 50  # of a table in which text is looked for
SAMPLE_VALUES, SAMPLE_LENGTH = 200, 100  # by which it is recognised
LEAST_PHRASES = 0.25  # the share of those values that must have several words
SAMPLE_CHARACTERS = 10_000_000  # in which the terms are counted
LONGEST_SPELLED = 160  # characters; a column whose median is longer has words enough
MOST_A_CELL, WHOLE_SHARE = 512, 0.95  # terms; and the share of the cells that keep all theirs


def has_phrases(cells: Cells) -> bool:
    """Whether many of a column's values have several words of letters, as ids and codes do not."""
    if not isinstance(cells, Text) or len(cells) < LEAST_ROWS:
        return False
    used = np.flatnonzero(cells.counts)
    sample = [cells.values[code] for code in used[:: -(-len(used) // SAMPLE_VALUES)].tolist()]
    return bool(np.mean([_is_phrase(value[:SAMPLE_LENGTH]) for value in sample]) >= LEAST_PHRASES)


def _is_phrase(value: str) -> bool:
    if value.isascii() and " " not in value.strip():
        return False
    return (
        sum(word[0].isalpha() and not any(map(str.isdigit, word)) for word in words_of(value)) > 1
    )


def record_text(column: Column, cells: Cells, fewest: int) -> bool:
    """Record the n-grams that are in the `fewest` rows or more. False if there are none."""
    values, _, counts = _distinct(cells)
    lengths = np.array(list(map(len, values))).clip(max=LONGEST_CELL)
    stride = int(lengths.sum()) // SAMPLE_CHARACTERS + 1
    characters = bool(np.median(lengths) <= LONGEST_SPELLED)
    parts, counts = list(hashed(values[::stride], characters)), counts[::stride]
    firsts = np.cumsum([0, *(part.size for part in parts)])
    rows = [counts[first + part.owners] for first, part in zip(firsts, parts, strict=False)]
    record_terms(column, np.concatenate([p.terms for p in parts]), np.concatenate(rows), fewest)
    if not column["terms"]:
        del column["terms"]
        return False
    known = (_known(column, part) for part in parts)
    sizes = np.concatenate([np.bincount(part.owners, minlength=part.size) for part in known])
    length = np.quantile(sizes[sizes > 0], WHOLE_SHARE, method="higher")
    column.update({"length": min(int(length), MOST_A_CELL), "characters": characters})
    return True


def read_text(field: Field, column: Column, notes: list[str]) -> np.ndarray:
    """A row of terms for each cell. Each distinct value is hashed once."""
    values, codes, _ = _distinct(field.cells)
    if (is_long := np.array(list(map(len, values)))[codes] > LONGEST_CELL).any():
        before = (
            f"Column {field.name!r}: only the first {LONGEST_CELL:,} characters of a cell are "
            "read. That cut "
        )
        after = f" of its rows, first row {field.table.row_numbers[is_long.argmax()]}."
        notes.append(Note.counting(before, int(is_long.sum()), after))
    rows = term_rows(column, values)
    return rows if np.array_equal(codes, np.arange(len(rows))) else rows[codes]


def term_rows(column: Column, values: list[str]) -> np.ndarray:
    """The matrix rows of some texts."""
    values = ["" if len(value) < SAMPLE_LENGTH and is_missing(value) else value for value in values]
    parts: Iterable[Bags] = hashed(values, column["characters"])
    rows, first = np.empty((len(values), column["length"]), np.float32), 0
    for part in parts:
        rows[first : first + part.size] = padded(_known(column, part), column["length"])
        first += part.size
    return rows


def _known(column: Column, bags: Bags) -> Bags:
    """The places of the terms that the column lists."""
    places = places_of(column, bags.terms)
    return distinct_terms(bags.size, bags.owners[places >= 0], places[places >= 0])


def _distinct(cells: Cells) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The values that occur, each row's place among them, and how many rows each has."""
    text = cells if isinstance(cells, Text) else as_text(cells)
    used = np.flatnonzero(text.counts)
    codes = (np.cumsum(text.counts > 0) - 1)[text.codes]
    return [text.values[code] for code in used.tolist()], codes, text.counts[used]
