"""Columns of free text, and categories whose values are read as text too."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from xnn_data.notes import Note
from xnn_data.schema import Column, InputColumn, TextBackbone
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.base import ColumnReader, Inference, Inferred, new_input
from xnn_data.tables.columns.categories import CategoryColumn
from xnn_data.tables.columns.terms import TermsColumn, count_terms, padded, places_of, record_terms
from xnn_data.tables.spelling.ngrams import (
    LONGEST_CELL,
    Occurrences,
    distinct_terms,
    hashed,
    words_of,
)
from xnn_data.tables.spelling.numbers import is_missing
from xnn_data.tables.table import Cells, Field, Text

LEAST_ROWS = 50  # of a table in which text is looked for
# Text is recognised by the first characters of a sample of the values.
SAMPLE_VALUES, SAMPLE_LENGTH = 200, 100
LEAST_PHRASES = 0.25  # the share of those values that must have several words
SAMPLE_CHARACTERS = 10_000_000  # of the text in which the terms are counted
LONGEST_SPELLED = 160  # the median length of cells up to which character n-grams are learnt too
WHOLE_SHARE = 0.95  # the share of the cells for all of whose terms a row has room
MOST_A_CELL = 512  # terms


class TextColumn(TermsColumn):
    """Reads each cell as the places of its words and n-grams among the column's `terms`.

    Any `backbone`'s embedding follows them. It comes from `embed`, which the importer provides.
    """

    embed: ClassVar[Callable[[TextBackbone, list[str]], np.ndarray]]

    @staticmethod
    def infer(field: Field, how: Inference) -> Inferred | None:
        """The column as text, or None if none of its n-grams is in enough rows."""
        counted = how.counted()
        values, _, counts = _distinct(field.cells if counted is None else field.cells[counted])
        lengths = np.array(list(map(len, values))).clip(max=LONGEST_CELL)
        stride = int(lengths.sum()) // SAMPLE_CHARACTERS + 1
        characters = bool(np.median(lengths) <= LONGEST_SPELLED)
        parts, counts = list(hashed(values[::stride], characters)), counts[::stride]
        firsts = np.cumsum([0, *(part.size for part in parts)])
        rows = [counts[first + part.owners] for first, part in zip(firsts, parts, strict=False)]
        column, terms = new_input(field, "text"), np.concatenate([part.terms for part in parts])
        record_terms(column, terms, np.concatenate(rows), how.fewest_for_text or 1)
        if not column["terms"]:
            return None
        known = (_known(column, part) for part in parts)
        sizes = np.concatenate([np.bincount(part.owners, minlength=part.size) for part in known])
        length = min(int(np.quantile(sizes[sizes > 0], WHOLE_SHARE, method="higher")), MOST_A_CELL)
        if how.backbone:
            column["backbone"] = how.backbone()
        return Inferred(column | {"length": length, "characters": characters})

    def matrix_columns(self) -> list[InputColumn]:
        name, backbone = self.name, self.column.get("backbone")
        slots = range(1, backbone["width"] + 1) if backbone else ()
        embedding = [InputColumn(f"{name} (embedding {n})", name, "embedding") for n in slots]
        return super().matrix_columns() + embedding

    def describe(self) -> str:
        embedded = " and an embedding" if "backbone" in self.column else ""
        return f"text, {count_terms(self.column):,} n-grams{embedded}"

    def read(self, field: Field, notes: list[str]) -> np.ndarray:
        values, codes, _ = _distinct(field.cells)
        if (is_long := np.array(list(map(len, values)))[codes] > LONGEST_CELL).any():
            before = (
                f"Column {field.name!r}: only the first {LONGEST_CELL:,} characters of a cell are "
                "read. That cut "
            )
            after = f" of its rows, first row {field.table.row_numbers[is_long.argmax()]}."
            notes.append(Note.counting(before, int(is_long.sum()), after))
        rows = self.read_strings(values)
        return rows if np.array_equal(codes, np.arange(len(rows))) else rows[codes]

    def read_one(self, value: Any, row: np.ndarray, first: int) -> None:
        if type(value) is not str or len(value) > LONGEST_CELL:
            raise ValueError(value)
        row[first : first + self.width] = self.read_strings([value])[0]

    def read_strings(self, texts: list[str]) -> np.ndarray:
        """A row of terms, and of any embedding, for each of the `texts`."""
        texts = ["" if len(text) < SAMPLE_LENGTH and is_missing(text) else text for text in texts]
        column, length = self.column, self.column["length"]
        rows, first = np.full((len(texts), self.width), np.nan, np.float32), 0
        for part in hashed(texts, column["characters"]):
            rows[first : first + part.size, :length] = padded(_known(column, part), length)
            first += part.size
        if "backbone" in column and (filled := [n for n, text in enumerate(texts) if text]):
            cut = [texts[n][:LONGEST_CELL] for n in filled]
            rows[filled, length:] = TextColumn.embed(column["backbone"], cut)
        return rows


class CategoryAndTextColumn(ColumnReader):
    """Reads each cell as the code of a category, followed by the terms of its text."""

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self._category, self._text = CategoryColumn(column), TextColumn(column)

    def matrix_columns(self) -> list[InputColumn]:
        return self._category.matrix_columns() + self._text.matrix_columns()

    def describe(self) -> str:
        return f"category and text, {self._category.describe_values()}"

    def read(self, field: Field, notes: list[str]) -> np.ndarray:
        codes = self._category.read(field, notes)
        return np.hstack([codes[:, None], self._text.read(field, notes)], dtype=np.float32)

    def fill(self, values: np.ndarray, out: np.ndarray) -> None:
        length = self._text.width
        self._category.fill(values[:, 0].astype(np.int32), out[:, :-length])
        self._text.fill(values[:, 1:], out[:, -length:])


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


def _known(column: Column, found: Occurrences) -> Occurrences:
    """The terms among those `found` that the column lists, as their places in its list."""
    places = places_of(column, found.terms)
    return distinct_terms(found.size, found.owners[places >= 0], places[places >= 0])


def _distinct(cells: Cells) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The values that occur, each row's place among them, and how many rows each has."""
    text = cells if isinstance(cells, Text) else as_text(cells)
    used = np.flatnonzero(text.counts)
    codes = (np.cumsum(text.counts > 0) - 1)[text.codes]
    return [text.values[code] for code in used.tolist()], codes, text.counts[used]
