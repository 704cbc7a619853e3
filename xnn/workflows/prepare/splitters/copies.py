"""Random splits that keep the copies of a row together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from xnn.model.learnt import row_hashes
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters.base import Exclusion, Keyed
from xnn.workflows.prepare.splitters.columns import field_of, table_columns
from xnn_data.tables.cells import as_text

MULTIPLIER = np.uint64(1_000_003)  # by which hashes are combined
LEAST_DISTINCT = 8  # rows
PHOTOGRAPHS_AT_ONCE = 64
SAMPLE, QUERIES, MOST_SEARCHED = 1000, 32, 50_000  # rows
LEAST_MEASURED, MOST_MEASURED = 3, 16  # columns of measurements, by which near copies are found
MOST_NEAR = 16  # copies of one row
LEAST_JUMP = 25.0  # in squared distance, from a row's last near copy to the next row
LEAST_NEAR_SHARE = 0.2  # of the rows, which must have near copies


@dataclass(frozen=True, eq=False, kw_only=True)
class Copies(Keyed):
    """Rows with the same target and the same inputs, or nearly, share one of the `keys`.

    They may differ in the columns at the places `serials`, which number the rows.
    """

    kind: str = "copies"
    serials: tuple[int, ...] = ()

    @property
    def sentence(self) -> str:
        count = len(self.labels) - self.distinct_keys
        return f"Of the examples, {count:,} are copies of others, so copies are held out together"

    def exclusion(self, sample: Rows, splits: Sequence[Split]) -> Exclusion:
        """Marks the rows that equal one that a split holds out."""
        hashes = _example_hashes(sample, self.serials)
        return partial(_is_copy, [np.unique(hashes[split.held]) for split in splits], self.serials)


def find_copies(rows: Rows) -> Copies | None:
    """The splitter for the copies among the `rows`, if they have any."""
    inputs, count = rows.problem.inputs, len(rows.train)
    if inputs.photographs:  # whose embeddings may never be needed
        parts = (slice(n, n + PHOTOGRAPHS_AT_ONCE) for n in range(0, count, PHOTOGRAPHS_AT_ONCE))
        return _of(rows, np.concatenate([row_hashes(rows.train.rows[part]) for part in parts]))
    if inputs.image_shape:
        return _of(rows, rows.hashes[:count])
    ordered = np.sort(rows.x[: count : -(-count // SAMPLE)], axis=0)
    distinct = (1 + np.count_nonzero(np.diff(ordered, axis=0) > 0, axis=0)) / len(ordered)
    is_numeric = np.array([column.kind == "amount" for column in inputs.columns])
    is_whole = ~(ordered % 1 > 0).any(axis=0)
    serials = np.flatnonzero(is_numeric & is_whole & (distinct > 0.95)).tolist()
    measured = np.flatnonzero(is_numeric & ~is_whole & (distinct > 0.5))
    measured = measured[:: -(-len(measured) // MOST_MEASURED) or 1]
    return (
        _equal_rows(rows, serials)
        or (_equal_rows(rows, []) if serials else None)
        or (_near_rows(rows, measured) if len(measured) >= LEAST_MEASURED else None)
    )


def _of(rows: Rows, hashes: np.ndarray, serials: Sequence[int] = ()) -> Copies | None:
    if not (repeats := _repeats(hashes)) or len(hashes) - repeats < LEAST_DISTINCT:
        return None
    keys = np.unique(hashes, return_inverse=True)[1]
    return Copies.of_rows(rows, keys=keys, serials=tuple(serials))


def _equal_rows(rows: Rows, serials: list[int]) -> Copies | None:
    """The rows that are equal but for these columns, if they repeat more often than by chance.

    Chance is measured with the columns shuffled apart, so that a table of a few small categories,
    which repeats by nature, is not taken for copies.
    """
    y, sources = rows.filled_y, rows.problem.inputs.sources
    labels = np.unique(y, axis=0 if y.ndim > 1 else None, return_inverse=True)[1]
    hashes = _input_hashes(rows, serials) + (shuffled := _label_hashes(labels))
    if _repeats(hashes) <= (LEAST_NEAR_SHARE * len(y) if serials else 0):
        return None
    # Rare categories are all alike in the matrix, but their rows are no copies.
    rare = {one["name"] for one in table_columns(rows) if "rare" in one}
    random, kept = np.random.default_rng(0), [n for n in sources if sources[n][0] not in serials]
    for name in kept:
        own = row_hashes(rows.x[: len(y), sources[name]])
        if name in rare:
            own = row_hashes(as_text(field_of(rows, name).cells).codes[:, None].astype(np.float32))
            hashes = hashes * MULTIPLIER + own
        shuffled = shuffled * MULTIPLIER + random.permutation(own)
    # One column that decides the target also makes rows repeat, but is no sign of copies.
    if serials and len(kept) < LEAST_MEASURED:
        return None
    return _of(rows, hashes, serials) if _repeats(hashes) > 2 * _repeats(shuffled) else None


def _near_rows(rows: Rows, places: np.ndarray) -> Copies | None:
    """The rows that differ only by jitter in the measurements at these `places`, if many do.

    Such a row has a few neighbours that are far nearer than all the others.
    """
    count = len(rows.train)
    if not 2 * MOST_NEAR < count <= MOST_SEARCHED:
        return None
    x = np.nan_to_num(rows.x[:count, places].astype(np.float64))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    queries = x[np.random.default_rng(0).choice(count, QUERIES, replace=False)]
    squares = np.sum(queries**2, axis=1)[:, None] - 2 * queries @ x.T + np.sum(x**2, axis=1)
    nearest = np.sort(np.partition(squares, MOST_NEAR)[:, : MOST_NEAR + 1])[:, 1:].clip(1e-12)
    jumps = nearest[:, 1:] / nearest[:, :-1]
    if (has_copies := jumps.max(axis=1) > LEAST_JUMP).mean() < LEAST_NEAR_SHARE:
        return None
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    beyond = nearest[np.arange(QUERIES), jumps.argmax(axis=1) + 1][has_copies]
    radius = np.sqrt(np.median(beyond) / np.sqrt(LEAST_JUMP))
    _, near = KDTree(x).query(x, MOST_NEAR, distance_upper_bound=radius)
    own, rank = np.nonzero(near < count)
    links = coo_array((np.ones(len(own)), (own, near[own, rank])), (count, count))
    return _of(rows, csgraph.connected_components(links, directed=False)[1])


def _input_hashes(rows: Rows, without: Sequence[int]) -> np.ndarray:
    hashes = row_hashes(np.delete(rows.x, without, axis=1)) if without else rows.hashes
    return hashes[: len(rows.train)]


def _repeats(hashes: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def _label_hashes(labels: np.ndarray) -> np.ndarray:
    return row_hashes(labels.reshape(len(labels), -1).astype(np.float32)) * np.uint64(3)


def _example_hashes(rows: Rows, serials: Sequence[int]) -> np.ndarray:
    """A hash of each row's inputs and target, which is the same in every part of a table."""
    problem = rows.problem
    y = rows.y if problem.is_regression else problem.outputs.encode(rows.y, np.float32)
    return _input_hashes(rows, serials) + _label_hashes(y)


def _is_copy(held: list[np.ndarray], serials: Sequence[int], rows: Rows) -> np.ndarray:
    hashes = _example_hashes(rows, serials)
    nearest = (own[np.searchsorted(own, hashes) % len(own)] for own in held)
    return np.column_stack([own == hashes for own in nearest])
