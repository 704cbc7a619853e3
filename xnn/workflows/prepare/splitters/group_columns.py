"""Finding the columns whose values may be groups: names or numbers that repeat."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.encoders.keys import known_values
from xnn.options import TaskOptions
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters.columns import (
    cells_of,
    field_of,
    given_columns,
    is_sorted,
    table_columns,
    whole_inputs,
)
from xnn.workflows.prepare.splitters.groups import REPLICATE, Groups, group_names
from xnn.workflows.prepare.task import target_columns
from xnn_data.from_tables import SMALL_TABLE_SHARE
from xnn_data.request import Request
from xnn_data.schema import WEIGHTS, kind_of
from xnn_data.tables.names import is_identifier_name, is_subject_name
from xnn_data.tables.table import Text

# The fewest groups in a column that is named like a subject, that comes in runs, that holds numbers
# or ids, and that holds mere words.
LEAST_SUBJECTS, LEAST_RUNS, LEAST_IDS, LEAST_WORDS = 5, 8, 20, 100
LEAST_REPEATS = 0.2  # the share of rows that have the group of an earlier row
LARGEST_SHARE = 0.15  # of the rows, in one group of a column that only its values suggest
LEAST_IRREGULAR = 0.2  # the share of the variance of a target or an input, that such groups explain
FIRST_ROWS = 50  # by which a column's spelling is judged
MOST_WITNESSES, MOST_JUDGED = 6, 20_000  # the inputs and the rows that show whether groups differ


def group_candidates(rows: Rows, options: TaskOptions) -> list[Groups]:
    """The group that is given; or else the columns that could be it, the likeliest first.

    They are sure to be groups, if they matter, when their name or the order of the rows says so.
    """
    if (given := options.get("group")) is not None:
        wanted = given_columns(given, len(rows.train))
        columns, cells = zip(*(cells_of(rows, one, "group") for one in wanted), strict=True)
        keys = _numbers(cells[0]) if len(cells) == 1 else group_names(cells).codes
        return [Groups.of_rows(rows, columns=columns, keys=keys)]
    ranked, witnesses = [], None
    for name, cells, by_stem in _repeating_columns(rows):
        keys, is_subject = _numbers(cells), is_subject_name(name)
        sizes = np.bincount(keys)
        if 2 * sizes.max() > len(keys) or _repeated_share(sizes, rows.problem.size) < LEAST_REPEATS:
            continue
        are_words = isinstance(cells, Text) and not (is_identifier_name(name) or _has_digits(cells))
        in_runs = len(sizes) >= LEAST_RUNS and _come_in_runs(rows, keys, sizes, are_words)
        is_sure = in_runs or (is_subject and len(sizes) >= LEAST_SUBJECTS)
        are_many = len(sizes) >= (LEAST_WORDS if are_words else LEAST_IDS)
        if not (is_sure or (are_many and _have_sizes_of_groups(sizes))):
            continue
        witnesses = witnesses or _witnesses(rows)
        share = _irregular_share(keys, [x for other, x in witnesses if other != name])
        if (is_subject and is_sure) or share > (0 if in_runs else LEAST_IRREGULAR):
            fields = {"by_stem": by_stem, "are_words": are_words, "is_sure": is_sure}
            group = Groups.of_rows(rows, columns=(name,), keys=keys, **fields)
            ranked.append(((is_subject, in_runs, share), group))
    return [group for _, group in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def without_rare_names(rows: Rows, group: Groups | None, options: Any) -> Rows:
    """The `rows`, with the rare values missing in each numeric input that names someone.

    A model stores values of its numeric inputs. As with a category, a value must therefore be in
    some number of rows, and the copies of a row count once.
    """
    inputs, count = rows.problem.inputs, len(rows.train)
    if not rows.problem.encodes_table:
        return rows
    wanted = options.get("min_category_rows", Request.min_category_rows)
    fewest, stages = min(wanted, math.ceil(count / SMALL_TABLE_SHARE)), inputs.stages
    named = {one.source for one in inputs.columns if is_subject_name(one.source)}
    if rows.problem.sampled is not None:  # a value may have many more rows in the whole table
        fewest = max(fewest * count // rows.problem.size, min(fewest, 2))
    for name in whole_inputs(rows, sorted({*named, *(group.columns if group else ())})):
        [place] = rows.problem.columns_of(name)
        values = rows.x[np.unique(rows.hashes[:count], return_index=True)[1], place]
        values, counts = np.unique_counts(values[~np.isnan(values)])
        is_name = len(values) >= LEAST_IDS or (group and name in group.columns)
        if is_name and counts.min() < fewest:
            stages += (known_values(place, values[counts >= fewest]),)
    if stages is inputs.stages:
        return rows
    return rows.with_problem(inputs=replace(inputs, stages=stages))


def _repeating_columns(rows: Rows) -> Iterator[tuple[str, Any, bool]]:
    """The columns of text or whole numbers, ignored ones included; no target, date or weight.

    Each comes with its cells, and with whether those are the stems of ids that all differ.
    """
    for column in table_columns(rows):
        may_group = column["role"] == "input" or column.get("reason", WEIGHTS) != WEIGHTS
        if not may_group or kind_of(column) in ("date", "sparse"):
            continue
        cells = field_of(rows, name := column["name"]).cells
        if not isinstance(cells, Text):
            are_whole = cells.dtype.kind == "f" and not (cells[:FIRST_ROWS] % 1 > 0).any()
            if are_whole and np.fmax.reduce(cells) - np.fmin.reduce(cells) >= LEAST_SUBJECTS - 1:
                yield name, cells, False
        elif cells.counts.max() > 1:
            yield name, cells, False
        elif all(REPLICATE.search(cells.at(row)) for row in range(min(len(cells), FIRST_ROWS))):
            yield name, group_names([cells], by_stem=True), True


def _numbers(cells: Any) -> np.ndarray:
    """A number for each row's value, in the order of any numbers. Empty cells make one group."""
    if isinstance(cells, Text):
        return cells.tidied.codes.astype(np.int64)
    if cells.dtype.kind == "f" and np.ptp(cells) < len(cells) and not (cells % 1).any():
        offsets = (cells - cells.min()).astype(np.int64)  # so that they need no sorting
        return (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]
    return np.unique(cells.astype(str) if cells.dtype == object else cells, return_inverse=True)[1]


def _has_digits(cells: Text) -> bool:
    first = [cells.at(row) for row in range(min(len(cells), FIRST_ROWS))]
    return 2 * sum(any(map(str.isdigit, value)) for value in first) > len(first)


def _repeated_share(sizes: np.ndarray, rows: int) -> float:
    """The share of a table's `rows` that repeat a value, from the `sizes` of a sample's groups.

    A sample of a fraction p of the rows has both rows of a pair with a chance of only p², so small
    groups mostly show as single rows. Each pair that it does have counts 1 / p times to make up.
    """
    sampled, pairs = sizes.sum(), np.count_nonzero(sizes == 2)
    repeats = sampled - np.count_nonzero(sizes)
    return float((repeats + pairs * (rows / sampled - 1)) / sampled)


def _have_sizes_of_groups(sizes: np.ndarray) -> bool:
    """Whether no value is common, and the sizes draw no smooth histogram, as those of ages do."""
    logs = np.log(sizes) - np.log(sizes).mean()
    is_smooth = logs[1:] @ logs[:-1] > logs @ logs / 2
    return bool(sizes.max() < LARGEST_SHARE * sizes.sum() and not is_smooth)


def _come_in_runs(rows: Rows, keys: np.ndarray, sizes: np.ndarray, are_words: bool) -> bool:
    """Whether each group's rows come together, for another reason than that the table is sorted.

    Sorting does not explain why ids have equally many rows, as the subjects of a study do.
    """
    if 1 + np.count_nonzero(keys[1:] != keys[:-1]) > 1.1 * len(sizes):
        return False
    are_equal = not are_words and sizes.var() < 0.1 * sizes.mean()
    return bool(are_equal or not is_sorted(rows, np.arange(len(keys))))


def _witnesses(rows: Rows) -> list[tuple[str, np.ndarray]]:
    """The targets and a few numeric inputs of the first rows, standardised, each with its name."""
    numbers, columns = np.arange(min(len(rows.train), MOST_JUDGED)), rows.problem.inputs.columns
    found = [("", target) for target in np.nan_to_num(target_columns(rows, numbers)).T[:2]]
    places = [place for place, one in enumerate(columns) if one.kind == "amount"]
    for place in places[:: -(-len(places) // MOST_WITNESSES) or 1]:
        found.append((columns[place].source, np.nan_to_num(rows.x[: len(numbers), place])))
    centred = ((name, x - x.mean(dtype=np.float64)) for name, x in found)
    clipped = ((name, np.clip(x, -3 * x.std(), 3 * x.std())) for name, x in centred)
    return [(name, x / (x.std() or 1)) for name, x in clipped]


def _irregular_share(keys: np.ndarray, witnesses: list[np.ndarray]) -> float:
    """The largest share of a witness's variance that lies between neighbouring groups.

    Neighbouring values of a quantity, such as an age, have like means. Neighbouring names differ as
    much as any others do. A witness that shows otherwise, or no more than chance, counts as 0. If
    the first, the target, follows the values smoothly, so do they all.
    """
    keys = keys[: len(witnesses[0])]
    counts = np.bincount(keys)
    if (groups := np.count_nonzero(is_met := counts > 1)) < LEAST_SUBJECTS:
        return 0.0
    sizes, shares = counts[is_met], [0.0]
    precisions = 1 / (1 / sizes[1:] + 1 / sizes[:-1])  # of the steps from group to group
    for witness in witnesses:
        means = np.bincount(keys, witness)[is_met] / sizes
        squares = np.bincount(keys, witness**2)[is_met].sum()
        within = (squares - sizes @ means**2) / (sizes.sum() - groups)
        steps = np.mean(precisions * np.diff(means) ** 2)
        irregular = (steps - within) / (2 * precisions.mean())
        between = (np.mean(sizes * means**2) - within) / sizes.mean()
        is_smooth = 2 * irregular < between
        if is_smooth and between > LEAST_IRREGULAR and witness is witnesses[0]:
            return 0.0
        if steps > within * (1 + 4 * np.sqrt(3 / groups)) and not is_smooth:
            shares.append(min(irregular, between))
    return float(max(shares))
