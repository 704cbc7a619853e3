"""A table as a set of series: its calendar, its keys, and the history that a model keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.maths.past import Past
from xnn_data import Dataset, Table
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.categories import find_categories
from xnn_data.tables.table import Cells, Field, Text

MOST_CELLS = 2**24  # that a newer history may add, beyond ten for each of its rows


@dataclass(frozen=True)
class Calendar:
    """Numbers the periods of the time `column`. Period 0 is at the time `end`, training's last.

    Attributes:
        place: of the time in a prepared row, which holds it less the `origin`.
        step: the length of a period: in days for dates, and else in the column's own units.
        months: the months in a period, if dates go by those.
        unit: the name of a period, such as "week".
        closed: the places in a week of `week` periods that never have a row, such as Sundays.
        parts: if the time is a year, the cell of each further column in each period of a year.
    """

    column: str
    place: int
    origin: float
    end: float
    step: float
    is_date: bool
    months: int = 0
    unit: str = "period"
    week: int = 1
    closed: tuple[int, ...] = ()
    parts: dict[str, list[Any]] = field(default_factory=dict)

    def periods_of(self, rows: np.ndarray) -> np.ndarray:
        return self.periods(rows[:, self.place].astype(np.float64) + self.origin)

    def periods(self, times: np.ndarray) -> np.ndarray:
        """The period of each of the `times`, as a float that is NaN for a missing one."""
        if not self.months:
            return np.round((times - self.end) / self.step)
        months = (_months(np.nan_to_num(times) + 0.01) - _months(self.end)).astype(float)
        return np.where(np.isnan(times), np.nan, np.round(months / self.months))

    def times(self, periods: np.ndarray) -> np.ndarray:
        """The inverse of `periods`."""
        if not self.months:
            return self.end + periods * self.step
        month = _months(self.end)
        day = 31 if _months(self.end + 1) > month else self.end - _days(month)
        months = month + periods * self.months
        return np.minimum(_days(months) + day, _days(months + 1) - 1)

    def cells(self, periods: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that hold the times of some `periods`."""
        times = self.times(periods)
        if self.is_date:
            unit = "s" if (times % 1).any() else "D"
            moments = np.round(times * 86_400).astype("datetime64[s]")
            return {self.column: moments.astype(f"datetime64[{unit}]")}
        times = np.floor(times + self.step / 2) if self.parts else times
        parts = {name: np.array(own)[periods % len(own)] for name, own in self.parts.items()}
        return {self.column: times, **parts}


def _months(days: np.ndarray | float) -> np.ndarray:
    return np.floor(days).astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")


def _days(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[D]").astype(float)


def field_in(data: Dataset, name: str | int) -> Field:
    if not isinstance(table := data.values, Table):
        raise XnnError(
            f"this model forecasts series, and needs a table with the column {name!r}. For a "
            "model that takes a matrix, train with --horizon 0"
        )
    return table.field(table.header.find(name))


def keys_in(data: Dataset, names: Sequence[str]) -> list[Text]:
    return [as_text(field_in(data, name).cells) for name in names]


def cells_in(data: Dataset, name: str, rows: np.ndarray) -> list[Any]:
    """Some cells of a column, as floats or as text."""
    if not len(rows):
        return []
    cells = field_in(data, name).cells[rows]
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        return cells.tolist()
    text = as_text(cells)
    return [text.values[code] for code in text.codes.tolist()]


def as_cells(values: np.ndarray) -> Cells:
    """A column of numbers, dates or text, as a `Table` holds it."""
    if values.dtype.kind in "fM":
        return values if values.dtype.kind == "f" else values.astype("datetime64[us]")
    distinct, codes = np.unique_inverse(values)
    return Text(distinct.tolist(), codes.astype(np.int32))


@dataclass(frozen=True, eq=False)
class Keys:
    """The `columns` that name a series, their `values`, and a row of `codes` for each series."""

    columns: tuple[str, ...]
    values: tuple[list[str], ...]
    codes: np.ndarray

    @classmethod
    def none(cls, columns: Sequence[str]) -> "Keys":
        return cls(
            tuple(columns), tuple([] for _ in columns), np.empty((0, len(columns)), np.int32)
        )

    def including(self, data: Dataset) -> tuple["Keys", np.ndarray]:
        """These keys followed by any new ones in `data`, and the series of each of its rows."""
        values, columns = [], []
        for text, known in zip(keys_in(data, self.columns), self.values, strict=True):
            found = np.array(find_categories(text.values, known), np.int32)
            if "" in known and "" in text.values:
                found[list(text.values).index("")] = known.index("")
            new = np.flatnonzero(found < 0)
            found[new] = len(known) + np.arange(len(new))
            values.append([*known, *(text.values[place] for place in new.tolist())])
            columns.append(found[text.codes])
        own = np.array(columns, np.int32).reshape(-1, len(data)).T
        codes, count = np.concatenate([self.codes, own]), len(self.codes)
        sizes = [len(one) for one in values]
        numbers = np.ravel_multi_index(tuple(codes.T), sizes) if sizes else np.zeros(len(codes))
        _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
        series = np.argsort(np.argsort(firsts))[places[count:]]
        return Keys(self.columns, tuple(values), codes[np.sort(firsts)]), series

    def cells(self, series: np.ndarray) -> dict[str, np.ndarray]:
        """The key columns of some `series`, as text."""
        columns = zip(self.columns, self.values, self.codes[series].T, strict=True)
        return {name: np.array(values)[codes] for name, values, codes in columns}


@dataclass(frozen=True, eq=False)
class History:
    """The `values` of each series, a row each, from the period `start` on. A gap is NaN.

    `known` holds some standardised inputs for each of those values, on a third axis.
    """

    keys: Keys
    start: int
    values: np.ndarray
    known: np.ndarray

    @property
    def end(self) -> int:
        return self.start + self.values.shape[1] - 1

    @property
    def last(self) -> np.ndarray:
        """Each series' last period with a value; before the `start` if it has none."""
        is_there = ~np.isnan(self.values)
        last = self.end - is_there[:, ::-1].argmax(axis=1)
        return np.where(is_there.any(axis=1), last, self.start - 1)

    def adding(
        self, keys: Keys, series: np.ndarray, periods: np.ndarray, y: np.ndarray, known: np.ndarray
    ) -> "History":
        """The history with more rows. Those for one period of a series are averaged."""
        shape = len(keys.codes), max(self.end, int(periods.max())) - self.start + 1
        if shape[0] * (shape[1] - self.values.shape[1]) > MOST_CELLS + 10 * len(y):
            raise XnnError("the history has a time that lies far beyond all others")
        more = [(0, new - old) for new, old in zip(shape, self.values.shape, strict=True)]
        values = np.pad(self.values, more, constant_values=np.nan)
        columns, kept = np.pad(self.known, [*more, (0, 0)]), periods >= self.start
        places = series[kept], periods[kept] - self.start
        cells = np.ravel_multi_index(places, shape)
        values[places] = np.bincount(cells, y[kept])[cells] / np.bincount(cells)[cells]
        columns[places] = known[kept]
        return History(keys, self.start, values, columns)

    def tail(self, periods: int) -> "History":
        skipped = max(self.values.shape[1] - periods, 0)
        values, known = (one[:, skipped:].copy() for one in (self.values, self.known))
        return replace(self, start=self.start + skipped, values=values, known=known)

    def past(self, season: int) -> Past:
        """The history as the networks read it, in which period `start` has the place 1."""
        values = np.pad(self.values, [(0, 0), (1, 0)])
        places = np.where(np.isnan(values), 0, np.arange(values.shape[1], dtype=np.int32))
        places = np.maximum.accumulate(places, axis=1)
        known = np.pad(self.known, [(0, 0), (1, 0), (0, 0)])
        each = np.arange(len(values))[:, None], places
        return Past.of(np, values[each], known[each], (places == 0).sum(axis=1), season)
