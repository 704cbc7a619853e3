"""Splits by time, which hold out the latest rows to score a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from xnn.errors import XnnError
from xnn.model.specialist import Familiar
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters.base import CROSS_FITS, LONGEST_NAME, ByColumn, Exclusion, Keys
from xnn.workflows.prepare.splitters.columns import cells_of, field_of, table_columns
from xnn_data.schema import Column, kind_of
from xnn_data.tables.columns.calendar import DAY
from xnn_data.tables.columns.dates import DateColumn
from xnn_data.tables.columns.kinds import reader_for
from xnn_data.tables.names import is_birth_name
from xnn_data.tables.table import Text

LATEST_SHARE = 0.4  # of the rows, which the folds hold out between them
LEAST_TIMES = 8  # in a column that is found without being named
IN_ORDER = 0.99  # the share of steps from row to row that go one way
INDEPENDENT_PERIODS = 10  # of the held-out time


@dataclass(frozen=True, eq=False, kw_only=True)
class Time(ByColumn):
    """Each fold trains up to some time, and holds out the period up to the next fold's.

    The `keys` are times: days, for dates. Rows of one time stay together, and a row without a time
    is always trained on.
    """

    is_forward: ClassVar[bool] = True
    usual_folds: ClassVar[int | None] = 2
    relation: ClassVar[str] = "past the last"

    kind: str = "time"

    @staticmethod
    def find_keys(rows: Rows) -> Keys | None:
        """The date column that orders the rows, or else the only one."""
        dates = [
            Time.read_keys(rows, name)
            for name, column in _date_inputs(rows).items()
            if column.get("parts") != "time of day" and not is_birth_name(name)
        ]
        dates = [one for one in dates if len(np.unique(_known(one.values))) >= LEAST_TIMES]
        ordering = [one for one in dates if _is_in_order(one.values)]
        return ordering[0] if ordering else dates[0] if len(dates) == 1 else None

    @staticmethod
    def read_keys(rows: Rows, wanted: Any) -> Keys:
        name, cells = cells_of(rows, wanted, "time")
        inputs, times = rows.problem.inputs, None
        if name in _date_inputs(rows):
            place = rows.problem.columns_of(name)[0]
            origin = inputs.stages[0].arrays[0][place] if inputs.stages else 0.0
            times = rows.x[: len(rows.train), place].astype(np.float64) + origin
        elif isinstance(cells, Text):
            dates = DateColumn.infer(field_of(rows, name))
            times = None if dates is None or dates.values is None else dates.values / DAY
        elif cells.dtype.kind == "M":
            times = (cells - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        elif cells.dtype.kind in "biuf":
            times = cells
        if times is None:
            raise XnnError(f"the time column {name!r} holds neither dates nor numbers")
        return Keys(name, np.asarray(times, np.float64))

    def is_date(self, rows: Rows) -> bool:
        """Whether the column is one of the model's date inputs."""
        return self.column in _date_inputs(rows)

    @property
    def sentence(self) -> str:
        return (
            f"The rows are ordered in time by {self.column[:LONGEST_NAME]!r}, so the latest are "
            "held out to score a forecast."
        )

    @property
    def scored_on(self) -> str:
        return f"on later values of {self.column[:LONGEST_NAME]}"

    @property
    def most_folds(self) -> int:
        return self.distinct_keys - 1

    def drift(self, held: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The autocorrelation of the errors in time, which tells how one period drifted."""
        errors = errors[np.argsort(self.keys[held], kind="stable")]
        total = np.maximum(np.sum(errors**2, axis=0), np.finfo(float).tiny)
        return np.clip(np.sum(errors[1:] * errors[:-1], axis=0) / total, 0, 1)

    def independent_blocks(self, held: np.ndarray) -> np.ndarray:
        times = super().independent_blocks(held)
        return times * INDEPENDENT_PERIODS // (times.max() + 1)

    def exclusion(self, sample: Rows, splits: Sequence[Split]) -> Exclusion:
        """Marks the rows that are dated at or after a split's first held-out time."""
        column = _date_inputs(sample).get(self.column) or Column(name=self.column, role="input")
        field = field_of(sample, self.column)
        is_numeric = isinstance(field.cells, np.ndarray) and field.cells.dtype.kind == "f"
        if "kind" not in column and not is_numeric and (dates := DateColumn.infer(field)):
            column = dates.column
        times = _times_in(sample, column)
        return partial(_is_later, column, np.array([np.nanmin(times[one.held]) for one in splits]))

    def _folds(self, count: int, used: int | None) -> list[Split]:
        starts = self._starts([LATEST_SHARE * (count - n) / count for n in range(count)])
        return [
            Split(
                np.flatnonzero(~(self.keys >= start)),
                np.flatnonzero((self.keys >= start) & (self.keys < end)),
            )
            for start, end in pairwise([*starts, np.inf])
        ]

    def _is_held(self, fraction: float) -> np.ndarray:
        if self.distinct_keys < 2:
            self._refuse(1)
        return self.keys >= self._starts([fraction])[0]

    def _starts(self, shares: Sequence[float]) -> np.ndarray:
        """For each of the falling `shares`, the time from which that share of the rows is left."""
        times, counts = np.unique_counts(_known(self.keys))
        left = 1 - (np.cumsum(counts) - counts) / counts.sum()
        places = [0]
        for later, share in zip(range(len(shares), 0, -1), shares, strict=True):
            nearest = int(np.argmin(abs(left - share)))
            places.append(min(max(nearest, places[-1] + 1), len(times) - later))
        return times[places[1:]]

    def _cross_fit_units(self, count: int) -> np.ndarray:
        return np.arange(count) * CROSS_FITS // count  # stretches of time

    def _familiar_numbers(self, place: int, values: np.ndarray) -> Familiar:
        return Familiar.up_to(place, values)


def _date_inputs(rows: Rows) -> dict[str, Column]:
    inputs = (column for column in table_columns(rows) if column["role"] == "input")
    return {column["name"]: column for column in inputs if kind_of(column) == "date"}


def _known(times: np.ndarray) -> np.ndarray:
    return times[~np.isnan(times)]


def _is_in_order(times: np.ndarray) -> bool:
    steps = np.diff(_known(times))
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= IN_ORDER)


def _times_in(rows: Rows, column: Column) -> np.ndarray:
    return reader_for(column).read(field_of(rows, column["name"]), [])


def _is_later(column: Column, starts: np.ndarray, rows: Rows) -> np.ndarray:
    return _times_in(rows, column)[:, None] >= starts
