"""Encoding a table: each column by its kind."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from xnn.encoders import grids
from xnn.encoders.bags import bag_places
from xnn.encoders.categorical import (
    Indicators,
    bin_numbers,
    fit_indicator,
    is_irregular,
    repeats_like_categories,
)
from xnn.encoders.inputs import TableInputs, table_stage
from xnn.encoders.numeric import LINEAR_LIMIT, ColumnSummary, Ramp, fit_numeric
from xnn.encoders.sentences import embedding_ramps
from xnn.preprocessing import Stage
from xnn_data import InputColumn
from xnn_data.limits import MAX_CATEGORIES

SAMPLE_ROWS, SAMPLE_ENTRIES = 50_000, 2**23  # the limits of the sample for quantiles
# In a target-encoded column, a value needs this many rows to have a learnt row of weights too. With
# fewer, that row and an example's cross-fitted mean would together give away its own target.
LEAST_INDICATED = 100
MOST_INDICATED = 4096  # the most values of one column that have such a row


class TableStatistics:
    """What some `rows` of the matrix `x` hold. No target is read, so folds may share it.

    The rows may be a sample of a table of `count` rows. `shares` then gives, by a column's name,
    each category's share of that whole table.
    """

    def __init__(
        self,
        x: np.ndarray,
        rows: np.ndarray,
        columns: Sequence[InputColumn],
        count: int | None = None,
        shares: Mapping[str, np.ndarray] = {},
    ) -> None:
        self._x, self._columns = x, columns
        places = np.setdiff1d(np.arange(x.shape[1]), bag_places(columns)).tolist()
        chosen = x if len(places) == x.shape[1] else x[:, places]
        chosen = chosen if len(rows) == len(x) else chosen[rows]
        sample = np.sort(chosen[sample_of(np.arange(len(rows)), len(places) or 1)].T)
        lowest = np.fmin.reduce(chosen, initial=np.inf).tolist()
        highest = np.fmax.reduce(chosen, initial=-np.inf).tolist()
        has_missing = np.isnan(np.maximum.reduce(chosen, initial=0)).tolist()
        each = zip(places, sample, lowest, highest, has_missing, strict=True)
        self._summaries = [
            ColumnSummary(place, values[~np.isnan(values)], *others)
            for place, values, *others in each
        ]
        self._shares = {}  # by the place of a column of codes, each code's share of the rows
        for place, column in enumerate(columns):
            if column.kind == "index" and column.source in shares:
                self._shares[place] = shares[column.source]
            elif column.kind == "index":
                codes = np.nan_to_num(x[rows, place], nan=column.size).astype(np.intp)
                self._shares[place] = np.bincount(codes, minlength=column.size + 1)[:-1] / len(rows)
        self._least_share = LEAST_INDICATED / (count or len(rows))
        self._embeddings = embedding_ramps(x, rows, columns)
        self._ramps: dict[tuple[int, bool], list[Ramp]] = {}

    def stage(
        self, bins: int, linear: bool, appended: int = 0, without: Collection[int] = ()
    ) -> Stage:
        """The stage that encodes every column but those `without`, with up to `bins` bins each.

        The `appended` columns that a target encoding adds are only clipped.
        """
        ramps = [ramp for ramp in self.ramps(bins, linear, appended) if ramp.source not in without]
        return table_stage(
            ramps, {p: own for p, own in self._indicated.items() if p not in without}
        )

    def ramps(self, bins: int, linear: bool, appended: int) -> list[Ramp]:
        """The inputs that are made of the numeric, indicator and `appended` columns."""
        if (bins, linear) not in self._ramps:
            self._ramps[bins, linear] = [
                ramp
                for summary in self._summaries
                if self._columns[summary.place].kind != "index"
                for ramp in (
                    fit_numeric(summary, bins, linear)
                    if self._columns[summary.place].kind == "amount"
                    else fit_indicator(summary)
                )
            ] + self._embeddings
        places = range(len(self._columns), len(self._columns) + appended)
        return self._ramps[bins, linear] + [
            Ramp(p, 0.0, 1.0, -LINEAR_LIMIT, LINEAR_LIMIT) for p in places
        ]

    @cached_property
    def _indicated(self) -> dict[int, np.ndarray]:
        """The codes that get an indicator input of their own, for each categorical column."""
        indicated = {}
        for place, shares in self._shares.items():
            least = self._least_share if len(shares) > MAX_CATEGORIES else 1e-12
            commonest = np.argsort(-shares, kind="stable")[:MOST_INDICATED]
            codes = np.sort(commonest[shares[commonest] >= least])
            if len(codes) and shares.max() < 1:  # a column that never varied can have no effect
                indicated[place] = codes
        return indicated

    def complete_columns(self, stage: Stage) -> tuple[Indicators, ...]:
        """The `stage`'s indicators of each column in which every row has exactly one of them."""
        if not isinstance(stage.transform, TableInputs):
            return ()
        first, (*_, sources, codes) = len(stage.arrays[0]), stage.arrays
        found = []
        for place in np.unique(sources).tolist():
            inputs = np.flatnonzero(sources == place)
            found.append(Indicators(first + inputs, self._shares[place][codes[inputs]]))
        return tuple(one for one in found if abs(one.shares.sum() - 1) < 1e-9)

    def to_target_encode(self, rows: np.ndarray, targets: np.ndarray) -> list[int]:
        """The columns with many categories, and numeric ones whose values act like categories."""
        sample = sample_of(np.arange(len(rows)), len(self._columns))
        irregular = [
            place
            for place in (self._repeating if targets.shape[1] <= 2 else ())
            if is_irregular(self._ranks[place][rows[sample]], targets[sample, 0])
        ]
        return sorted(
            irregular + [p for p, own in self._shares.items() if len(own) > MAX_CATEGORIES]
        )

    def grids(
        self,
        rows: np.ndarray,
        targets: np.ndarray,
        folds: np.ndarray,
        without: Collection[int],
        weight: np.ndarray | None = None,
    ) -> tuple[Stage, np.ndarray] | None:
        """Any grids on pairs of columns that the `targets` of these `rows` call for."""
        if len(rows) < grids.LEAST_ROWS or targets.shape[1] > 1 or len(self._edges) < 2:
            return None
        bins = {place: own[rows] for place, own in self._bins.items() if place not in without}
        return grids.fit_grids(bins, self._edges, targets[:, 0], folds, weight)

    @cached_property
    def _repeating(self) -> list[int]:
        return [one.place for one in self._numeric if repeats_like_categories(one.sample)]

    @cached_property
    def _ranks(self) -> dict[int, np.ndarray]:
        """For each numeric column whose values repeat, each row's place among those values."""
        return {p: np.unique(self._x[:, p], return_inverse=True)[1] for p in self._repeating}

    @cached_property
    def _edges(self) -> dict[int, np.ndarray]:
        varied = (one for one in self._numeric if len(one.sample) >= grids.LEAST_ROWS // 2)
        edges = {one.place: grids.finest_edges(one.sample) for one in varied}
        return {p: own for p, own in edges.items() if len(np.unique(own)) >= grids.LEAST_VALUES}

    @cached_property
    def _bins(self) -> dict[int, np.ndarray]:
        return {
            p: bin_numbers(np, own, self._x[:, p]).astype(np.uint8)
            for p, own in self._edges.items()
        }

    @cached_property
    def _numeric(self) -> list[ColumnSummary]:
        return [one for one in self._summaries if self._columns[one.place].kind == "amount"]


def sample_of(rows: np.ndarray, width: int) -> np.ndarray:
    """Enough of the `rows` of a matrix with `width` columns to take quantiles from."""
    size = min(SAMPLE_ROWS, max(SAMPLE_ENTRIES // width, 100))
    if len(rows) <= size:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, size, False))
