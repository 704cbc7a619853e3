"""A table as typed columns, whichever format it came from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.labels import tidy
from xnn_data.schema import Schema

# Text with more distinct values than this is not read one value at a time, if that can be avoided.
MANY_VALUES = 10_000
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Text:
    """Dictionary-coded text: row `i` holds `values[codes[i]]`, and "" is an empty cell."""

    values: Sequence[str]
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> "Text":
        return Text(self.values, self.codes[rows])

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    @cached_property
    def tidied(self) -> "Text":
        """The column with only the values that occur, each tidy and distinct."""
        return self.respelled([tidy(value) for value in self.values])

    def respelled(self, spellings: Sequence[str]) -> "Text":
        """The column with `spellings[i]` for `values[i]`, merging the values that now agree."""
        positions: dict[str, int] = {}
        used = np.flatnonzero(self.counts)
        codes = np.zeros(len(spellings), np.int32)
        codes[used] = [positions.setdefault(spellings[i], len(positions)) for i in used.tolist()]
        if len(positions) < len(spellings):
            return Text(list(positions), codes[self.codes])
        same_rows = Text(list(positions), self.codes)
        vars(same_rows)["counts"] = self.counts
        return same_rows

    def at(self, position: int) -> str:
        return self.values[int(self.codes[position])]


# Numbers are float64 with NaN. Times are datetime64[us] in UTC, or timedelta64[us] since midnight.
Cells = np.ndarray | Text


def name_key(name: str) -> str:
    """What two spellings of one column's name share."""
    return tidy(name).casefold()


@dataclass(frozen=True)
class Header:
    """The column names of the table in `source`. Without `titles`, they are the positions."""

    source: StrPath
    titles: Sequence[str] | None
    width: int

    @cached_property
    def names(self) -> list[str]:
        """The names, with repeats numbered."""
        seen: Counter[str] = Counter()
        names = []
        for name in self.titles or map(str, range(self.width)):
            seen[name] += 1
            names.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
        return names

    def find(self, wanted: str | int) -> int:
        """The position of a column that is given by name or by position."""
        text = str(wanted)
        if isinstance(wanted, str):
            if text in self.names:
                return self.names.index(text)
            if name_key(text) in (keys := list(map(name_key, self.names))):
                return keys.index(name_key(text))
        if text.removeprefix("-").isdecimal() and -self.width <= int(text) < self.width:
            return int(text) % self.width
        raise self.error(f"has no column {wanted!r}")

    def error(self, cause: str) -> DataError:
        return DataError(self.source, f"{cause}; its columns are {listed(self.names)}")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more


class Parsed(NamedTuple):
    """A table's input columns as `schema` reads them, one array each."""

    schema: Schema
    arrays: list[np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Every column of a table: float64 numbers, dictionary-coded `Text`, or times.

    Attributes:
        row_numbers: what messages call each row.
        separator: between the cells in the file; it bears on how `1,234` is read.
        decimal: the decimal mark, if the file's first rows prove one.
        parsed: the last reading under a schema, kept so that a subset need not repeat it.
    """

    header: Header
    columns: Sequence[Cells]
    row_numbers: np.ndarray
    separator: str = ","
    decimal: str | None = None
    parsed: Parsed | None = None

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {listed(self.header.names)}>"

    def __getitem__(self, rows: slice | np.ndarray) -> "Table":
        taken = {id(cells): cells[rows] for cells in self.columns}
        parsed = self.parsed
        if parsed is not None:  # An amount's array is often the column itself.
            arrays = [taken[id(a)] if id(a) in taken else a[rows] for a in parsed.arrays]
            parsed = Parsed(parsed.schema, arrays)  # type: ignore[arg-type]
        columns = [taken[id(cells)] for cells in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows], parsed=parsed)

    def field(self, index: int) -> "Field":
        return Field(self, self.header.names[index], self.columns[index])


class Field(NamedTuple):
    """One column of a table, with what an error needs to name a cell."""

    table: Table
    name: str
    cells: Cells

    def error(self, faulty: np.ndarray, cause: str) -> DataError:
        """An error about the first row where `faulty` is true."""
        row = self.table.row_numbers[faulty.argmax()]
        return DataError(self.table.header.source, f"row {row}, column {self.name!r}: {cause}")

    def bad_value(self, text: Text, faulty: Sequence[bool] | np.ndarray, cause: str) -> DataError:
        """An error that quotes the first cell whose value, among those of `text`, is `faulty`."""
        rows = np.asarray(faulty, bool)[text.codes]
        return self.error(rows, f"{text.at(int(rows.argmax()))[:60]!r} {cause}")


def without_filler(table: Table, schema: Schema | None = None) -> tuple[Table, list[str]]:
    """`table` without blank rows and a closing total, and a note about the total.

    A row whose "Total" is one of the `schema`'s categories stays.
    """
    saved = schema["columns"] if schema else []
    known = {value for column in saved for value in column.get("categories", ())}
    kept, notes = np.delete(np.arange(len(table)), _blank_rows(table)), []
    if len(kept) > 2 and any(_is_total(cells, kept[-1], known) for cells in table.columns):
        notes.append(f"Row {table.row_numbers[kept[-1]]} is a total and was left out.")
        kept = kept[:-1]
    if not len(kept):
        raise DataError(table.header.source, "has a header but no rows")
    # A slice spares a copy in the usual case, where only the last rows go.
    return table[slice(len(kept)) if kept[-1] == len(kept) - 1 else kept], notes


def _blank_rows(table: Table) -> np.ndarray:
    rows = np.arange(len(table))
    for cells in sorted(table.columns, key=lambda cells: isinstance(cells, Text)):
        if not len(rows):
            break
        left = cells if len(rows) == len(table) else cells[rows]
        if isinstance(left, Text):
            used = np.flatnonzero(left.counts).tolist()
            rows = rows[np.isin(left.codes, [i for i in used if not left.values[i].strip()])]
        else:
            rows = rows[np.isnan(left)]
    return rows


def _is_total(cells: Cells, position: int, known: set[str]) -> bool:
    if not isinstance(cells, Text) or not _TOTAL.fullmatch(cells.at(position).strip()):
        return False
    return cells.counts[cells.codes[position]] == 1 and cells.at(position).strip() not in known
