"""The part of a model that answers a row from the past of its own series."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.maths.lookup import SparseInputs
from xnn.maths.network import Network, Parameters
from xnn.maths.past import LARGEST_INPUT, RIVALS, Differences, Lags, Past, View
from xnn.maths.rows import Lookups
from xnn.model.inputs import Inputs, warn_of
from xnn.model.intervals import margins
from xnn.model.predictions import numbers_of
from xnn.model.series import Calendar, History, as_cells, cells_in
from xnn_backends.blas import one_blas_thread
from xnn_data import Caution, Dataset
from xnn_data.dataset import NumberedNames
from xnn_data.tables.cells import are_whole
from xnn_data.tables.table import TypedColumn, listed, make_table

_WHOLE = re.compile(r"0|[1-9]\d{0,14}", re.ASCII)
PART_ROWS = 2048  # of which the inputs stay in the processor's cache


class Questions(NamedTuple):
    """Forecasts to make: of a `series`, from its period `last` in a `Past`, so many `steps` on.

    `amounts` and `codes` are the target row's own, as `Columns` gives them.
    """

    series: Array
    last: Array
    steps: Array
    amounts: Array
    codes: Array

    def take(self, rows: slice | np.ndarray) -> "Questions":
        return Questions(*(one[rows] for one in self))

    def parts(self) -> Iterator["Questions"]:
        starts = range(0, self.series.shape[0], PART_ROWS)
        return (self.take(slice(start, start + PART_ROWS)) for start in starts)


@dataclass(frozen=True, eq=False)
class Columns:
    """The places of the prepared columns that the networks read.

    The `amounts` are standardised, and the first `tracked` of them are kept in the history too.
    Each of the `categories` is a code below its one of the `sizes`. So is the place in each of the
    `cycles`. A code is a row of the networks' embedding.
    """

    amounts: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    tracked: int
    categories: np.ndarray
    sizes: np.ndarray
    cycles: np.ndarray

    @property
    def embedded(self) -> int:
        return int(self.sizes.sum() + self.cycles.sum())

    def of(self, rows: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The amounts and the codes of some prepared `rows`. An unknown category is -1."""
        amounts = np.nan_to_num((rows[:, self.amounts] - self.mean) / self.deviation).clip(-6, 6)
        codes = np.hstack([rows[:, self.categories], periods[:, None] % self.cycles])
        sizes = np.append(self.sizes, self.cycles)
        codes = np.where(codes >= 0, codes + np.cumsum(sizes) - sizes, -1)
        return amounts.astype(np.float32), codes.astype(np.int32)


class Reader(NamedTuple):
    """A network that reads the past in some `form`."""

    form: Differences
    network: Network
    parameters: Parameters


def view_of(xp: Namespace, lags: Lags, past: Past, asked: Questions) -> View:
    return lags.view(xp, past, *asked[:3], asked.amounts[:, : past.known.shape[1]])


def inputs_of(xp: Namespace, form: Differences, view: View, asked: Questions) -> SparseInputs:
    values = form.inputs(xp, view._replace(context=xp.concat([view.context, asked.amounts.T])))
    weights = xp.astype(asked.codes >= 0, xp.float32)
    return SparseInputs(values, embedded=Lookups(xp.maximum(asked.codes, 0), weights))


class Answers(NamedTuple):
    """Each candidate's forecasts as a column, and what its view says of each row's errors."""

    candidates: np.ndarray
    scale: np.ndarray
    sizes: np.ndarray
    zeros: np.ndarray


def answers_to(asked: Questions, lags: Lags, past: Past, readers: tuple[Reader, ...]) -> Answers:
    """The forecasts of the `readers`, and then those of the simple rivals."""

    def part(some: Questions) -> Answers:
        view, deviations = view_of(np, lags, past, some), []
        inputs = {form: inputs_of(np, form, view, some) for form in {one.form for one in readers}}
        # No network may go far beyond all that it was shown.
        limit = 2 * abs(view.deviations).max(axis=0) + LARGEST_INPUT * view.scale
        for form, network, parameters in readers:
            with np.errstate(over="ignore"):
                outputs = network.forward(np, parameters, inputs[form])[-1].a
            deviations.append(form.decode(np, view, outputs.T).clip(-limit, limit))
        candidates = view.level + np.vstack([*deviations, view.rivals])
        return Answers(candidates.T, view.unit[0], view.sizes.T, view.zeros[0])

    with one_blas_thread():  # more would mostly wait
        return Answers(*map(np.concatenate, zip(*map(part, asked.parts()), strict=True)))


def error_terms(answers: Answers, predicted: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The terms in which the logarithm of an error's size, over the scale, is taken as linear."""
    size = np.arcsinh(abs(predicted) / answers.scale)
    discord = np.log(answers.candidates.std(axis=1) / answers.scale + 0.1)
    return np.column_stack([np.ones(len(steps)), np.log(steps), answers.sizes, size, discord])


@dataclass(frozen=True, eq=False)
class Blend:
    """How the candidates are averaged, and how far off that was in the backtests.

    Attributes:
        bands: the most steps ahead of each row of `weights` but the last.
        weights: of the readers, the rivals and lastly the model's other members.
        spread: the factors of the `error_terms`, whose sum lies within the `limits`.
        residuals: quantiles of the errors, each divided by its spread.
        shift: in those units, which turns the mean into the quantile that is wanted.
    """

    bands: np.ndarray
    weights: np.ndarray
    spread: np.ndarray
    limits: np.ndarray
    residuals: np.ndarray
    floor: float | None
    shift: float = 0.0

    def mean(self, answers: Answers, others: np.ndarray, steps: np.ndarray) -> np.ndarray:
        weights = self.weights[np.searchsorted(self.bands, steps)]
        return self.floored(np.vecdot(np.column_stack([answers.candidates, others]), weights))

    def widths(self, answers: Answers, mean: np.ndarray, steps: np.ndarray) -> np.ndarray:
        logarithm = np.clip(error_terms(answers, mean, steps) @ self.spread, *self.limits)
        return answers.scale * np.exp(logarithm)

    def floored(self, values: np.ndarray) -> np.ndarray:
        return values if self.floor is None else np.maximum(values, self.floor)

    def __call__(
        self, answers: Answers, others: np.ndarray, steps: np.ndarray, coverage: float = 0.9
    ) -> np.ndarray:
        """Three columns: the forecasts, and the lower and upper ends of their intervals."""
        mean = self.mean(answers, others, steps)
        low, high = margins(self.residuals, coverage)[:, 0]
        offsets = np.array([self.shift, min(low, self.shift), max(high, self.shift)])
        found = mean[:, None] + self.widths(answers, mean, steps)[:, None] * offsets
        rivals = answers.candidates[:, -len(RIVALS) :]
        kept = np.where(np.ptp(rivals, axis=1) == 0, rivals[:, 0], found[:, 0])  # by a flat series
        found[:, 1], found[:, 2] = np.minimum(found[:, 1], kept), np.maximum(found[:, 2], kept)
        has_zeros = answers.zeros > 1 - coverage  # too many for an interval to leave out
        found[has_zeros, 1] = np.minimum(found[has_zeros, 1], 0)
        return self.floored(found)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Forecasts the series of a `history`, by default for `horizon` periods.

    Attributes:
        answers_past: whether it also answers rows of the training period, from the values before.
        fixed: the inputs that never change within a series, and each series' cell of them.
    """

    calendar: Calendar
    horizon: int
    history: History
    lags: Lags
    columns: Columns
    readers: tuple[Reader, ...]
    blend: Blend
    answers_past: bool
    fixed: dict[str, list[Any]]

    @cached_property
    def _past(self) -> tuple[Past, np.ndarray]:
        return self.history.past(self.lags.season), self.history.last

    def including(self, data: Dataset, inputs: Inputs) -> "Forecaster":
        """The forecaster whose history has the labelled `data` too."""
        rows = inputs.prepare_all(data)
        if np.isnan(periods := self.calendar.periods_of(rows)).any():
            row = data.names[int(np.isnan(periods).argmax())]
            raise XnnError(f"{row}: a row of the history needs a {self.calendar.column!r}")
        keys, series = self.history.keys.including(data)
        periods = periods.astype(np.int64)
        known = self.columns.of(rows, periods)[0][:, : self.columns.tracked]
        history = self.history.adding(keys, series, periods, numbers_of(data), known)
        return replace(self, history=history, fixed=fixed_cells(data, series, self.fixed))

    def locate(self, series: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of those prepared `rows` that it answers, and their periods."""
        (past, ends), periods = self._past, self.calendar.periods_of(rows)
        numbers = np.flatnonzero((series < len(ends)) & ~np.isnan(periods))
        series, periods = series[numbers], periods[numbers].astype(np.int64)
        last = np.minimum(periods - 1, ends[series])
        is_own = last - self.history.start + 1 >= past.first[series]
        if not self.answers_past:
            is_own &= periods > np.minimum(ends[series], 0)
        return numbers[is_own], periods[is_own]

    def revised(
        self, series: np.ndarray, rows: np.ndarray, others: np.ndarray, coverage: float = 0.9
    ) -> np.ndarray:
        """The `others` members' answers for some prepared `rows`, with its own where it has any.

        They have one column, or also the ends of an interval.
        """
        (numbers, periods), (past, ends) = self.locate(series, rows), self._past
        answers, series = others.astype(np.float64), series[numbers]
        if len(numbers):
            last, own = (
                np.minimum(periods - 1, ends[series]),
                self.columns.of(rows[numbers], periods),
            )
            asked = Questions(series, last - self.history.start + 1, periods - last, *own)
            found = answers_to(asked, self.lags, past, self.readers)
            blended = self.blend(found, answers[numbers, 0], asked.steps, coverage)
            answers[numbers] = blended[:, : answers.shape[1]]
        return answers

    @property
    def have_ended(self) -> np.ndarray:
        """Whether each series has had no value for a whole horizon, or a week."""
        return self._past[1] <= self.history.end - max(self.horizon, self.calendar.week)

    def unknown_ahead(self, inputs: Inputs) -> list[str]:
        """The inputs whose future values only the user can give."""
        own = {self.calendar.column, *self.calendar.parts, *self.history.keys.columns, *self.fixed}
        return [name for name in inputs.sources if name not in own]

    def future(
        self, inputs: Inputs, horizon: int, chosen: np.ndarray | None = None
    ) -> tuple[dict[str, np.ndarray], Dataset]:
        """The keys and times of the next periods of each series that goes on, and their rows."""
        if needed := self.unknown_ahead(inputs):
            raise XnnError(
                f"the model needs the future values of {listed(needed)}: give predict the rows "
                "to forecast, or train with --ignore for those columns"
            )
        calendar, history = self.calendar, self.history
        if chosen is None:
            if count := np.count_nonzero(self.have_ended):
                warn_of([Caution(f"No forecast is made for {count:,} series that have ended.")])
            chosen = np.flatnonzero(~self.have_ended)
        ahead = history.end + 1 + np.arange(horizon)
        ahead = ahead[~np.isin(ahead % calendar.week, calendar.closed)]
        if not len(ahead):
            raise XnnError(f"no series has rows in the next {horizon} {calendar.unit}s")
        series, periods = np.repeat(chosen, len(ahead)), np.tile(ahead, len(chosen))
        shown = history.keys.cells(series) | calendar.cells(periods)
        columns = shown | {name: np.array(own)[series] for name, own in self.fixed.items()}
        typed = [TypedColumn(as_cells(one)) for one in columns.values()]
        table = make_table("the forecast", list(columns), typed)
        names = NumberedNames("row ", table.row_numbers)
        return {n: _typed(x) for n, x in shown.items()}, Dataset(
            table, None, names, schema=inputs.schema
        )


def _typed(values: np.ndarray) -> np.ndarray:
    """A column as integers if it holds such, but not if it spells them otherwise, as 007 does."""
    if values.dtype.kind == "f":
        return values.astype(np.int64) if are_whole(values) else values
    is_whole = values.dtype.kind == "U" and all(map(_WHOLE.fullmatch, set(values.tolist())))
    return values.astype(np.int64) if is_whole else values


def fixed_cells(
    data: Dataset, series: np.ndarray, before: dict[str, list[Any]]
) -> dict[str, list[Any]]:
    """The cells `before`, followed by those of each new series in `data`."""
    numbers, rows = np.unique(series, return_index=True)
    return {n: [*x, *cells_in(data, n, rows[numbers >= len(x)])] for n, x in before.items()}
