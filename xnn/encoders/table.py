"""Encoding a table: each column by its kind."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from xnn.encoders.categorical import (
    Indicators,
    fit_indicator,
    is_irregular,
    repeats_like_categories,
)
from xnn.encoders.numeric import LINEAR_LIMIT, ColumnSummary, Ramp, fit_numeric, ramps_stage
from xnn.preprocessing import Stage
from xnn_data import InputColumn

SAMPLE_ROWS, SAMPLE_ENTRIES = 50_000, 2**23  # from which quantiles are taken
# In a target-encoded column, a value needs this many rows to have an indicator too. With fewer,
# the indicator and a row's cross-fitted mean would together give away the row's own target.
LEAST_INDICATED = 100


class TableStatistics:
    """What some `rows` of the matrix `x` hold. No target is read, so folds may share it."""

    def __init__(
        self,
        x: np.ndarray,
        rows: np.ndarray,
        columns: Sequence[InputColumn],
        least_indicated: int = LEAST_INDICATED,
    ) -> None:
        self._x, self._columns = x, columns
        sample = np.sort(x[sample_of(rows, x.shape[1])].T)
        chosen = np.zeros((len(x), 1), bool)
        chosen[rows] = True
        lowest = np.fmin.reduce(x, where=chosen, initial=np.inf).tolist()
        highest = np.fmax.reduce(x, where=chosen, initial=-np.inf).tolist()
        has_missing = np.isnan(np.maximum.reduce(x, where=chosen, initial=0)).tolist()
        self._summaries = [
            ColumnSummary(place, values[~np.isnan(values)], *others)
            for place, (values, *others) in enumerate(
                zip(sample, lowest, highest, has_missing, strict=True)
            )
        ]
        self._least_ones = least_indicated * sample.shape[1] / len(rows)
        self._ramps: dict[tuple[int, bool], list[Ramp]] = {}

    def stage(
        self, bins: int, linear: bool, appended: int = 0, without: Collection[int] = ()
    ) -> Stage:
        """The stage that encodes every column but those `without`, with up to `bins` bins each.

        So many more columns, `appended` by a target encoding, pass through as they are.
        """
        if (bins, linear) not in self._ramps:
            self._ramps[bins, linear] = self._fit(bins, linear)
        width = len(self._columns)
        kept = [ramp for ramp in self._ramps[bins, linear] if ramp.source not in without]
        passed = (Ramp(width + n, 0.0, 1.0, -LINEAR_LIMIT, LINEAR_LIMIT) for n in range(appended))
        return ramps_stage([*kept, *passed])

    def _fit(self, bins: int, linear: bool) -> list[Ramp]:
        target_encoded = {column.source for column in self._columns if column.kind == "index"}
        ramps = []
        for column, summary in zip(self._columns, self._summaries, strict=True):
            if column.kind == "amount":
                ramps += fit_numeric(summary, bins, linear)
            elif column.kind == "indicator" and (
                column.source not in target_encoded or summary.sample.sum() >= self._least_ones
            ):
                ramps += fit_indicator(summary)
        return ramps

    def complete_columns(self, stage: Stage) -> tuple[Indicators, ...]:
        """The `stage`'s indicators, for each column of which every row has exactly one set."""
        by_source: dict[str, list[tuple[int, float]]] = {}
        for result, place in enumerate(stage.arrays[0].tolist()):
            if place < len(self._columns) and self._columns[place].kind == "indicator":
                summary = self._summaries[place]
                share = 0.0 if summary.has_missing else float(summary.sample.mean(dtype=np.float64))
                by_source.setdefault(self._columns[place].source, []).append((result, share))
        each = (Indicators(*map(np.array, zip(*own, strict=True))) for own in by_source.values())
        return tuple(one for one in each if abs(one.shares.sum() - 1) < 1e-9)

    def to_target_encode(self, rows: np.ndarray, targets: np.ndarray) -> list[int]:
        """The columns of many categories, and the numeric ones that act so in these `rows`."""
        sample = sample_of(np.arange(len(rows)), len(self._columns))
        irregular = [
            place
            for place in (self._repeating if targets.shape[1] <= 2 else ())
            if is_irregular(self._x[rows[sample], place], targets[sample, 0])
        ]
        many = [place for place, column in enumerate(self._columns) if column.kind == "index"]
        return sorted(many + irregular)

    @cached_property
    def _repeating(self) -> list[int]:
        return [
            summary.place
            for column, summary in zip(self._columns, self._summaries, strict=True)
            if column.kind == "amount" and repeats_like_categories(summary.sample)
        ]


def sample_of(rows: np.ndarray, width: int) -> np.ndarray:
    """Enough of the `rows` of a matrix with `width` columns to take quantiles from."""
    size = min(SAMPLE_ROWS, max(SAMPLE_ENTRIES // width, 100))
    if len(rows) <= size:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, size, False))
