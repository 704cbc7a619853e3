"""Pairs of numeric columns, such as latitude with longitude, as mean targets on fine grids.

A network learns how two columns act together at a coarse scale. A grid adds the local detail.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from xnn.encoders.categorical import LEAST_ENCODED, AppendsMeans, bin_numbers, cross_fitted_means
from xnn.maths import Array, Namespace
from xnn.preprocessing import Arrays, Stage

FINEST = 192  # quantile bins of a column
MERGED = 1, 2, 4, 8  # for each of a pair's grids, the bins that are merged along a cell's side
# The bins that are merged along a side of the fine and the coarse grid that test a pair.
TESTED, COARSE = 4, 16
LEAST_ROWS, LEAST_VALUES = 3000, 40
MOST_COLUMNS, MOST_PAIRS, MOST_TESTED_ROWS = 8, 2, 20_000
LEAST_GAIN = 0.03  # the share of the residual variance that a pair's grid must explain
LEAST_ERRORS = 6.0  # the standard errors by which that must exceed chance


@dataclass(frozen=True)
class GridEncoding(AppendsMeans):
    """Appends, for each pair among the `columns`, the mean residual of its cell on several grids.

    The first two columns are a pair, and so on. Each pair has the edges of the finest bins of its
    two columns, then a table for each number of bins that is `merged` along a cell's side.
    """

    columns: tuple[int, ...]
    merged: tuple[int, ...]

    def means(self, xp: Namespace, arrays: Arrays, x: Array) -> list[Array]:
        means, each = [], 2 + len(self.merged)
        for pair in range(len(self.columns) // 2):
            own, columns = arrays[pair * each : (pair + 1) * each], self.columns[2 * pair :]
            down, across = (bin_numbers(xp, own[n], x[:, columns[n]]) for n in (0, 1))
            for merged, table in zip(self.merged, own[2:], strict=True):
                means.append(xp.take(xp.asarray(table), _cells(down, across, merged), axis=0))
        return means

    def sources(self, arrays: Arrays, names: np.ndarray) -> np.ndarray:
        """Each grid counts as made from the first column of its pair."""
        return np.append(names, np.repeat(names[list(self.columns[::2])], len(self.merged)))


def finest_edges(sorted_values: np.ndarray) -> np.ndarray:
    return sorted_values[np.arange(1, FINEST) * len(sorted_values) // FINEST]


def _side(merged: int) -> int:
    return FINEST // merged + 1


def _cells(down: Array, across: Array, merged: int) -> Array:
    return down // merged * _side(merged) + across // merged


def fit_grids(
    bins: Mapping[int, np.ndarray],
    edges: Mapping[int, np.ndarray],
    target: np.ndarray,
    folds: np.ndarray,
    weight: np.ndarray | None = None,
) -> tuple[Stage, np.ndarray] | None:
    """The stage for the pairs that earn a grid, and the training rows' cross-fitted means.

    `bins` has each column's `bin_numbers` in those rows, by its `edges`.
    """
    rows = slice(None, None, -(-len(target) // MOST_TESTED_ROWS))
    tested = {column: (own[rows] // TESTED).astype(np.intp) for column, own in bins.items()}
    sample, effects = _additive_fit(tested, target[rows])
    leading = sorted(effects, key=lambda column: -effects[column])[:MOST_COLUMNS]
    gains = {(a, b): _gain(tested[a], tested[b], sample) for a, b in combinations(leading, 2)}
    pairs = sorted((pair for pair in gains if gains[pair] > 0), key=lambda pair: -gains[pair])
    if not pairs:
        return None
    pairs = [pairs[0], *(pair for pair in pairs if not {*pair} & {*pairs[0]})]
    residuals = sample
    if len(sample) < len(target):
        residuals = _additive_fit({c: own // TESTED for c, own in bins.items()}, target)[0]
    arrays, cross_fitted, residuals = [], [], residuals[:, None] / residuals.std()
    for a, b in pairs[:MOST_PAIRS]:
        arrays += [edges[a], edges[b]]
        for merged in MERGED:
            cell_of = _cells(bins[a].astype(np.intp), bins[b], merged)
            is_used = np.bincount(cell_of) >= LEAST_ENCODED
            cells = np.flatnonzero(is_used)
            places = np.where(is_used, np.cumsum(is_used) - 1, len(cells))[cell_of]
            means, outside = cross_fitted_means(places, len(cells), residuals, folds, weight=weight)
            table = np.zeros((_side(merged) ** 2, 1), np.float32)
            table[cells] = means[:-1]
            arrays.append(table)
            cross_fitted.append(outside)
    columns = tuple(column for pair in pairs[:MOST_PAIRS] for column in pair)
    return Stage(GridEncoding(columns, MERGED), tuple(arrays)), np.hstack(cross_fitted)


def _additive_fit(
    bins: Mapping[int, np.ndarray], target: np.ndarray
) -> tuple[np.ndarray, dict[int, float]]:
    """The residual of an additive model of step functions, and each function's variance."""
    residuals, effects = target.astype(np.float64), {}
    counts = {column: np.maximum(np.bincount(own), 1) for column, own in bins.items()}
    steps = {column: np.zeros(len(count)) for column, count in counts.items()}
    for _ in range(2):
        for column, own in bins.items():
            change = np.bincount(own, residuals) / counts[column]
            residuals -= change[own]
            steps[column] += change
            effects[column] = float(counts[column] @ steps[column] ** 2)
    return residuals, effects


def _gain(down: np.ndarray, across: np.ndarray, residuals: np.ndarray) -> float:
    """The share of the residual variance that fine cells explain beyond coarse ones and chance.

    This is a nested analysis of variance, and gives 0 unless that share is large and sure.
    """
    ratio = COARSE // TESTED
    side = -(-_side(TESTED) // ratio) * ratio
    cells = down * side + across
    fine = [np.bincount(cells, own, side**2) for own in (None, residuals)]
    coarse = [one.reshape(side // ratio, ratio, -1, ratio).sum(axis=(1, 3)).ravel() for one in fine]
    (many, by_fine), (few, by_coarse) = (
        (np.count_nonzero(counts), float(np.sum(sums**2 / np.maximum(counts, 1))))
        for counts, sums in (fine, coarse)
    )
    total = float(np.einsum("i,i", residuals, residuals))
    if many <= few or 2 * many > len(residuals) or total <= by_fine:
        return 0.0
    by_chance = (total - by_fine) / (len(residuals) - many) * (many - few)
    if by_fine - by_coarse - by_chance > LEAST_GAIN * total:
        # Sparse cells may be noisier than the rest, so measure chance by each cell's own squares.
        squares = np.bincount(cells, residuals**2, side**2) / np.maximum(fine[0], 1)
        by_chance = max(by_chance, (squares.sum() / many - by_fine / len(residuals)) * (many - few))
    excess = by_fine - by_coarse - by_chance
    is_sure = excess > LEAST_ERRORS * by_chance * np.sqrt(2 / (many - few))
    return excess / total if is_sure and excess > LEAST_GAIN * total else 0.0
