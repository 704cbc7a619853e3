"""Copies of one row, which count once when a value must be in enough rows to be stored."""

from collections.abc import Sequence

import numpy as np

from xnn_data.tables.table import FEW_VALUES, Cells, Text

# A row that occurs more often than this is a common case, such as a day without sales.
MOST_COPIES = 50
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def counted_rows(inputs: Sequence[Cells], targets: Sequence[Cells]) -> np.ndarray | None:
    """The mask of the rows whose `inputs` are no copy of an earlier row's; None if that is all.

    A table in which most rows repeat usually does so by nature, as one of a few categories does,
    and then has no copies. It has only if equal inputs have equal `targets` too, and several
    columns have many values.
    """
    keys = _hashed(inputs, np.zeros(len(inputs[0]), np.uint64))
    if (distinct := _count_distinct(keys)) == len(keys):
        return None
    if 2 * distinct <= len(keys):
        if not targets or _count_distinct(_hashed(targets, keys)) > 1.01 * distinct:
            return None
        if sum(_count_distinct(_bits(cells)) > FEW_VALUES for cells in (*inputs, *targets)) < 2:
            return None
    _, firsts, groups, sizes = np.unique_all(keys)
    is_counted = (sizes > MOST_COPIES)[groups]
    is_counted[firsts] = True
    return is_counted


def _bits(cells: Cells) -> np.ndarray:
    return cells.codes.astype(np.uint64) if isinstance(cells, Text) else cells.view(np.uint64)


def _hashed(columns: Sequence[Cells], keys: np.ndarray) -> np.ndarray:
    for cells in columns:
        keys = keys ^ _bits(cells)
        keys *= _MIXER
        keys ^= keys >> np.uint64(32)
    return keys


def _count_distinct(keys: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(keys))))
