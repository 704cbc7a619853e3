"""Finding the inputs that give the target away: its twins, and columns that nearly decide it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xnn.model.predictions import labels_of
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters import Splitter
from xnn.workflows.prepare.splitters.base import Keyed
from xnn.workflows.prepare.splitters.columns import table_columns
from xnn.workflows.prepare.task import target_columns
from xnn_data import Caution
from xnn_data.request import as_list

IS_TWIN = "it is the target under another name"
LEAST_ROWS = 40
MOST_RECODED = 20  # numbers, beyond which a target is a quantity that a column may truly decide
SAMPLE_ROWS, SAMPLE_ENTRIES, FIRST_ROWS = 2000, 2**17, 64
# The share of the target's variance that a nearly perfect answer leaves, for classes and values.
NEARLY_PERFECT = 0.05, 0.01


def without_twins(read: Callable[[Any], Rows], options: Any) -> Rows:
    """The rows that `read` gives for the `options`, read again without any twins of the target.

    A column that is named as numeric or categorical is kept, and so is a table's only input.
    """
    rows = read(options)
    kept = {*as_list(options.get("numeric")), *as_list(options.get("categorical"))}
    twins = [name for name in _twins(rows) if name not in kept]
    if not twins or len(twins) == len(rows.problem.inputs.sources):
        return rows
    rows = read(options | {"ignore": [*as_list(options.get("ignore")), *twins]})
    for column in table_columns(rows):
        if column["name"] in twins and column["role"] == "ignored":
            column["reason"] = IS_TWIN
            rows = rows.noting(Caution(f"Column {column['name']!r} was left out: {IS_TWIN}."))
    return rows


def _twins(rows: Rows) -> list[str]:
    """The inputs that equal a target, or whose values match its classes one to one."""
    inputs, labels = rows.problem.inputs, labels_of(rows.train)
    if not (table_columns(rows) and rows.problem.encodes_table and len(labels) >= LEAST_ROWS):
        return []
    first = np.linspace(0, len(labels) - 1, FIRST_ROWS).astype(int)
    x, found = inputs.prepare_all(rows.train.take(first)), []
    for target in labels.reshape(len(labels), -1).T:
        # In a twin, two rows are equal just where their targets are. A few rows rule most out.
        order = np.argsort(target[first], kind="stable")
        is_step = target[first][order][1:] != target[first][order][:-1]
        steps = np.diff(x[order], axis=0)
        may_be = (((steps != 0) == is_step[:, None]) | np.isnan(steps)).all(axis=0)
        for name, places in inputs.sources.items() if may_be.any() else ():
            if len(places) == 1 and may_be[places[0]] and _is_twin(rows, places[0], target):
                found.append(name)
    return list(dict.fromkeys(found))


def _is_twin(rows: Rows, place: int, target: np.ndarray) -> bool:
    values = rows.input(place)
    if (is_known := ~np.isnan(values)).mean() < 0.9:
        return False
    values, target = values[is_known], target[is_known]
    are_numbers = target.dtype.kind in "iuf" and rows.problem.inputs.columns[place].kind == "amount"
    if are_numbers and np.allclose(values, target, rtol=1e-6, atol=0):
        return True
    classes, codes = (np.unique_inverse(one).inverse_indices for one in (target, values))
    count, most = classes.max() + 1, MOST_RECODED if are_numbers else len(target) // 5
    return bool(
        count <= most and count == codes.max() + 1 == len({*zip(classes, codes, strict=True)})
    )


def telling_columns(rows: Rows, splitter: Splitter) -> dict[str, float]:
    """The inputs that alone give a nearly perfect answer, each with the variance that it leaves.

    Each row is answered by the next one in the order of the column, in which missing values come
    last. The columns of the `splitter` do not count, and each of its groups counts once.
    """
    problem, numbers = rows.problem, np.random.default_rng(0).permutation(rows.whole.train)
    if not (table_columns(rows) and problem.encodes_table and len(problem.inputs.sources) > 1):
        return {}
    if isinstance(splitter, Keyed) and not splitter.is_forward:
        numbers = numbers[np.sort(np.unique(splitter.keys[numbers], return_index=True)[1])]
    keys = {name for part in splitter.parts for name in part.columns}
    firsts = {n: places[0] for n, places in problem.inputs.sources.items() if n not in keys}
    firsts = {n: at for n, at in firsts.items() if problem.inputs.columns[at].kind != "term"}
    numbers = numbers[: min(SAMPLE_ROWS, max(SAMPLE_ENTRIES // max(len(firsts), 1), 200))]
    if len(numbers) < LEAST_ROWS or not firsts:
        return {}
    y = np.nan_to_num(target_columns(rows, numbers))
    if problem.is_regression:  # as ranks, so that the gaps in a long tail do not count
        y = np.stack([np.searchsorted(np.sort(one), one) for one in y.T], axis=1) / len(y)
    orders = np.argsort(rows.x[numbers][:, list(firsts.values())].T)
    left = np.sum([np.mean(np.diff(one[orders]) ** 2, axis=1) for one in y.T], axis=0) / 2
    left = left / max(y.var(axis=0).sum(), 1e-12)
    most = NEARLY_PERFECT[problem.is_regression] if y.var(axis=0).any() else 0
    return {name: float(own) for name, own in zip(firsts, left, strict=True) if own < most}
