"""A table as typed columns, whichever format it came from."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.labels import tidy
from xnn_data.schema import Schema

# Text with more distinct values than this is parsed in bulk where possible, not value by value.
MANY_VALUES = 10_000
# Up to this many different values can be the levels of a scale, such as 0, 1, 2 and 3+.
FEW_VALUES = 12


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


class Declared(NamedTuple):
    """What a file or frame says about a column, beyond its cells.

    Attributes:
        kind: "category" for a categorical or nominal type, "period" for pandas' periods, "weight"
            for the rows' weights, and "absent" for the stand-in for an index that a table lacks.
        unit: the unit that the numbers were written with, or `DURATION` for seconds.
        decimal: the decimal mark that numbers were written with.
        offsets: for times with a zone, each row's minutes from UTC.
    """

    kind: Literal["category", "period", "weight", "absent"] | None = None
    unit: str = ""
    decimal: str | None = None
    offsets: np.ndarray | None = None

    def for_rows(self, rows: slice | np.ndarray) -> "Declared":
        return self if self.offsets is None else self._replace(offsets=self.offsets[rows])


UNDECLARED = Declared()


class TypedColumn(NamedTuple):
    cells: Cells
    declared: Declared = UNDECLARED

    def of_kind(self, kind: Literal["category", "period"] | None) -> "TypedColumn":
        return TypedColumn(self.cells, self.declared._replace(kind=kind))


def name_key(name: str) -> str:
    """A column's name without case, padding, or the "# " that NumPy writes before a header."""
    return tidy(name).casefold().removeprefix("# ")


@dataclass(frozen=True)
class Header:
    """The column names of the table in `source`. Without `titles`, the names are 0, 1, ...

    `is_numbered` says that the names are the integer labels of a pandas frame. The last columns
    are those `added` by a reader, or the levels of a frame's `index`. Neither has a position.
    """

    source: StrPath
    titles: Sequence[str] | None
    width: int
    is_numbered: bool = False
    added: int = 0
    index: tuple[str, ...] = ()

    @cached_property
    def names(self) -> list[str]:
        """The names, with repeats numbered."""
        seen: Counter[str] = Counter()
        names = []
        for name in self.titles or (*map(str, range(self.width - len(self.index))), *self.index):
            seen[name] += 1
            names.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
        return names

    def find(self, wanted: str | int) -> int:
        """The position of a column that is given by name or by position."""
        text = str(wanted)
        if isinstance(wanted, str) or self.is_numbered:
            if text in self.names:
                return self.names.index(text)
            if name_key(text) in (keys := list(map(name_key, self.names))):
                return keys.index(name_key(text))
        count = self.width - self.added - len(self.index)
        if text.removeprefix("-").isdecimal() and -count <= int(text) < count:
            return int(text) % count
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
        declared: what the source declares about some columns, by their positions.
        has_fractions_for_percent: whether 15% is stored as the number 0.15, as in a workbook.
    """

    header: Header
    columns: Sequence[Cells]
    row_numbers: np.ndarray
    separator: str = ","
    decimal: str | None = None
    parsed: Parsed | None = None
    declared: Mapping[int, Declared] = dataclasses.field(default_factory=dict)
    has_fractions_for_percent: bool = False

    @classmethod
    def of(cls, header: Header, columns: Sequence[TypedColumn], row_numbers: np.ndarray) -> "Table":
        declared = {i: each for i, (_, each) in enumerate(columns) if each is not UNDECLARED}
        return cls(header, [each.cells for each in columns], row_numbers, declared=declared)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {listed(self.header.names)}>"

    def __getitem__(self, rows: slice | np.ndarray) -> "Table":
        taken = {id(cells): cells[rows] for cells in self.columns}
        parsed = self.parsed
        if parsed is not None:  # A numeric input's array is often the column itself.
            arrays = [taken[id(a)] if id(a) in taken else a[rows] for a in parsed.arrays]
            parsed = Parsed(parsed.schema, arrays)  # type: ignore[arg-type]
        columns = [taken[id(cells)] for cells in self.columns]
        declared = {index: each.for_rows(rows) for index, each in self.declared.items()}
        numbers = self.row_numbers[rows]
        return replace(self, columns=columns, row_numbers=numbers, parsed=parsed, declared=declared)

    def field(self, index: int) -> "Field":
        declared = self.declared.get(index, UNDECLARED)
        return Field(self, self.header.names[index], self.columns[index], declared)


# A table, and the notes about what its reader left out.
Noted = tuple[Table, list[str]]


def make_table(
    source: StrPath,
    titles: Sequence[Any] | None,
    columns: list[TypedColumn],
    is_numbered: bool = False,
) -> Table:
    """A table whose rows are numbered from 0."""
    names = None if titles is None else [tidy(str(title)) for title in titles]
    header = Header(source, names, len(columns), is_numbered)
    return Table.of(header, columns, np.arange(len(columns[0].cells)))


def check_shape(source: StrPath, shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise DataError(source, "has no rows" if shape[1] else "has no columns")


class OddCells(DataError):
    """Some cells do not fit their column: those whose value, among those of `text`, is `odd`."""

    text: Text
    odd: np.ndarray


class Field(NamedTuple):
    """One column of a table, with what an error needs to name a cell."""

    table: Table
    name: str
    cells: Cells
    declared: Declared = UNDECLARED

    def error(self, faulty: np.ndarray, cause: str) -> DataError:
        """An error about the first row where `faulty` is true."""
        row = self.table.row_numbers[faulty.argmax()]
        return DataError(self.table.header.source, f"row {row}, column {self.name!r}: {cause}")

    def bad_value(self, text: Text, faulty: Sequence[bool] | np.ndarray, cause: str) -> DataError:
        """An error that quotes the first cell whose value, among those of `text`, is `faulty`."""
        rows = np.asarray(faulty, bool)[text.codes]
        return self.error(rows, f"{text.at(int(rows.argmax()))[:60]!r} {cause}")

    def unread_value(self, text: Text, odd: np.ndarray, cause: str) -> OddCells:
        """As `bad_value`, for cells that are not of the column's kind at all."""
        error = OddCells(*self.bad_value(text, odd, cause).args)
        error.text, error.odd = text, odd & (text.counts > 0)
        return error

    def odd_value(self, text: Text, odd: np.ndarray, cause: str) -> OddCells:
        """As `unread_value`, for a cell that is unlike most of its column, with advice."""
        advice = "correct or empty the cell, or name the column with --categorical or --ignore"
        return self.unread_value(text, odd, f"{cause}, unlike most of its column; {advice}")
