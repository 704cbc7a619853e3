"""Splits by time, which hold out the latest rows to score a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from xnn.model.serialization import UNSAVED
from xnn.model.specialist import Familiar
from xnn.preprocessing import Stage
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters.base import CROSS_FITS, ByColumn, Exclusion
from xnn.workflows.prepare.splitters.columns import date_inputs, field_of, numbers_in
from xnn.workflows.prepare.splitters.groups import Groups
from xnn_data.schema import Column
from xnn_data.tables.columns.dates import DateColumn
from xnn_data.tables.columns.kinds import reader_for

LATEST_SHARE = 0.4  # of the rows, which the folds hold out between them
INDEPENDENT_PERIODS = 10  # of the held-out time
SAMPLED_TOGETHER = 4  # successive rows, so that a sample shows how neighbours resemble each other
WINDOWS = (1, 8, 64)  # of rows on each side, whose mean tells the level at a time
LEAST_NEW, HELD_EVERY = 0.3, 3  # if fewer of a period's rows are of new groups, every third is held


@dataclass(frozen=True, eq=False, kw_only=True)
class Time(ByColumn):
    """Each fold trains up to some time, and holds out the period up to the next fold's.

    Rows of one time stay together, and a row without a time is always trained on.

    Attributes:
        keys: the times, in the units of the first of the `columns`.
        day: the length of a day in those units, if it is known: 1 for dates.
        stage: makes a year's column hold the whole time, if other columns have its parts.
        strays: the rows whose dates lie far from all others. They have no key.
    """

    is_forward: ClassVar[bool] = True
    usual_folds: ClassVar[int | None] = 2
    option: ClassVar[str] = "time"

    kind: str = "time"
    day: float | None = None
    stage: Stage | None = field(default=None, metadata=UNSAVED)
    strays: tuple[int, ...] = field(default=(), metadata=UNSAVED)

    @property
    def sentence(self) -> str:
        return f"Time runs by {self.named}, so the latest rows are held out to score a forecast"

    @property
    def scored_on(self) -> str:
        return f"on later values of {self.shown}"

    @property
    def most_folds(self) -> int:
        return self.distinct_keys - 1

    def places(self, problem: Problem) -> list[int]:
        """The place of the time itself. Its weekday and its season recur."""
        return problem.columns_of(self.columns[0])[:1]

    def share_of_new(self, groups: np.ndarray) -> float:
        """The share of the held-out rows whose `groups` have no row before their period."""
        splits = self.folds(2) if self.most_folds >= 2 else []
        is_new = [~np.isin(groups[split.held], groups[split.train]) for split in splits]
        return float(np.concatenate(is_new).mean()) if splits else 0.0

    def sample(self, numbers: np.ndarray, most: int) -> np.ndarray:
        """Short runs of successive rows, evenly spread. Rows of one time come in a random order."""
        numbers = np.random.default_rng(0).permutation(numbers[~np.isnan(self.keys[numbers])])
        numbers = numbers[np.argsort(self.keys[numbers], kind="stable")]
        stride = -(-len(numbers) // most)
        return numbers[np.arange(len(numbers)) // SAMPLED_TOGETHER % stride == 0]

    def means_nearby(self, split: Split, values: np.ndarray) -> list[np.ndarray]:
        """The means of narrow and wide windows. The rows must be in order, as a sample's are."""
        sums = np.cumsum(np.vstack([0 * values[:1], values[split.train]]), axis=0)
        places, means = np.searchsorted(split.train, split.held), []
        for width in WINDOWS:
            first, end = np.maximum(places - width, 0), np.minimum(places + width, len(split.train))
            means.append((sums[end] - sums[first]) / (end - first)[:, None])
        return means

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
        name = self.columns[0]
        column = date_inputs(sample).get(name)
        if column is None and not sample.problem.columns_of(name):
            dates = DateColumn.infer(field_of(sample, name))
            column = dates.column if dates else None
        times = _times_in(sample, name, column)
        starts = np.array([np.nanmin(times[split.held]) for split in splits])
        return partial(_is_later, name, column, starts)

    def _folds(self, count: int, used: int | None) -> list[Split]:
        starts = self._starts([LATEST_SHARE * (count - n) / count for n in range(count)])
        return [self._period(start, end) for start, end in pairwise([*starts, np.inf])]

    def _hold_out(self, fraction: float) -> Split:
        if self.distinct_keys < 2:
            self._refuse(1)
        return self._period(self._starts([fraction])[0], np.inf)

    def _period(self, start: float, end: float) -> Split:
        is_later = self.keys >= start
        return Split(np.flatnonzero(~is_later), np.flatnonzero(is_later & (self.keys < end)))

    def _starts(self, shares: Sequence[float]) -> np.ndarray:
        """For each of the falling `shares`, the time from which that share of the rows is left."""
        times, counts = np.unique_counts(self.keys[~np.isnan(self.keys)])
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


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeAndGroups(Time):
    """Holds out rows that are both later and of new groups.

    Those are the groups that arrive in a period. If few do, some others lose their earlier rows.
    """

    kind: str = "time and group"
    by_group: Groups
    by_time: Time

    @classmethod
    def of(cls, time: Time, group: Groups) -> Self:
        fields: dict[str, Any] = vars(time) | {"kind": cls.kind}
        return cls(**fields, by_time=time, by_group=group)

    @property
    def parts(self) -> tuple[ByColumn, ...]:
        return self.by_time, self.by_group

    @property
    def sentence(self) -> str:
        return (
            f"Time runs by {self.named} and new groups by {self.by_group.named} arrive, so the "
            "latest rows of new groups are held out"
        )

    @property
    def scored_on(self) -> str:
        return f"{super().scored_on} and new values of {self.by_group.shown}"

    def among(self, numbers: np.ndarray) -> Self:
        return replace(super().among(numbers), by_group=self.by_group.among(numbers))

    def cross_fits(self, numbers: np.ndarray) -> np.ndarray:
        return self.by_group.cross_fits(numbers)

    def exclusion(self, sample: Rows, splits: Sequence[Split]) -> Exclusion:
        later, same = super().exclusion(sample, splits), self.by_group.exclusion(sample, splits)
        return partial(_either, later, same)

    def _period(self, start: float, end: float) -> Split:
        split, groups = super()._period(start, end), self.by_group.keys
        earlier, later = groups[split.train], groups[split.held]
        is_held = ~np.isin(later, earlier)
        if is_held.mean() < LEAST_NEW:
            known = np.random.default_rng(self.seed).permutation(np.unique(later[~is_held]))
            turn = np.count_nonzero(np.isinf(end))  # the last period takes other groups
            is_held |= np.isin(later, known[turn::HELD_EVERY])
        return Split(split.train[~np.isin(earlier, later[is_held])], split.held[is_held])


def _times_in(rows: Rows, name: str, dates: Column | None) -> np.ndarray:
    """The times of any part of a table, which are `dates`, a numeric input, or other numbers."""
    if dates:
        return reader_for(dates).read(field_of(rows, name), [])
    places = rows.problem.columns_of(name)
    return rows.x[: len(rows.train), places[0]] if places else numbers_in(field_of(rows, name))


def _is_later(name: str, dates: Column | None, starts: np.ndarray, rows: Rows) -> np.ndarray:
    return _times_in(rows, name, dates)[:, None] >= starts


def _either(first: Exclusion, second: Exclusion, rows: Rows) -> np.ndarray:
    return first(rows) | second(rows)
