"""Splits by group, which hold out all the rows of some patients, customers or the like."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xnn.model.specialist import Familiar
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters.base import LONGEST_NAME, ByColumn, Exclusion, Keys
from xnn.workflows.prepare.splitters.columns import cells_of, field_of, table_columns
from xnn_data.schema import WEIGHTS, kind_of
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.categories import UNKNOWN, find_categories
from xnn_data.tables.names import is_identifier_name, is_subject_name
from xnn_data.tables.table import Text

# The fewest groups in a column that is named like a subject, that comes in runs, or is an id.
LEAST_SUBJECTS, LEAST_RUNS, LEAST_IDS = 5, 8, 20
LEAST_REPEATS = 0.2  # the share of rows that have the group of an earlier row
LEAST_RUN_LENGTH = 3  # on average


@dataclass(frozen=True, eq=False, kw_only=True)
class Groups(ByColumn):
    """Deals whole groups into the folds. The `keys` number the groups."""

    relation: ClassVar[str] = "with a new"

    kind: str = "group"

    @staticmethod
    def find_keys(rows: Rows) -> Keys | None:
        """The likeliest column of many repeating values: a subject, then one in runs, or an id."""
        ranked = []
        for name, cells in _possible_groups(rows):
            is_subject, is_id = is_subject_name(name), name and is_identifier_name(name)
            values = cells.codes if isinstance(cells, Text) else cells
            runs = 1 + np.count_nonzero(values[1:] != values[:-1])
            if not (is_subject or is_id or LEAST_RUNS <= runs <= len(values) / LEAST_RUN_LENGTH):
                continue
            groups = _group_numbers(cells)
            sizes = np.bincount(groups)
            count, repeats = len(sizes), _repeated_share(sizes, rows.problem.size)
            if repeats < LEAST_REPEATS or 2 * sizes.max() > len(groups):
                continue
            in_runs = bool(count >= LEAST_RUNS and runs <= 1.1 * count)
            if in_runs and not (is_subject or is_id or isinstance(cells, Text)):
                in_runs = not _acts_smoothly(groups, rows)
            reasons = is_subject and count >= LEAST_SUBJECTS, in_runs, is_id and count >= LEAST_IDS
            if any(reasons):
                ranked.append(((*map(bool, reasons), count), Keys(name, groups)))
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None

    @staticmethod
    def read_keys(rows: Rows, wanted: Any) -> Keys:
        name, cells = cells_of(rows, wanted, "group")
        return Keys(name, _group_numbers(cells))

    @property
    def sentence(self) -> str:
        return (
            f"The rows come in {self.distinct_keys:,} groups by {self.column[:LONGEST_NAME]!r}, so "
            "whole groups are held out to score the model on new groups."
        )

    @property
    def scored_on(self) -> str:
        return f"on new values of {self.column[:LONGEST_NAME]}"

    @property
    def groups(self) -> np.ndarray:
        return self.keys

    def exclusion(self, sample: Rows, splits: Sequence[Split]) -> Exclusion:
        return InHeldGroup(sample, self.column, splits)

    def _familiar_numbers(self, place: int, values: np.ndarray) -> Familiar:
        return Familiar.among(place, values)

    def _familiar_codes(self, place: int) -> Familiar:
        return Familiar(place, np.array([-0.5]))  # every stored category has a code of 0 or more


class InHeldGroup:
    """Marks the rows of the groups that each split of a sample holds out."""

    def __init__(self, sample: Rows, name: str, splits: Sequence[Split]) -> None:
        cells = field_of(sample, name).cells
        text = as_text(cells)
        self._name, self._is_text = name, isinstance(cells, Text)
        self._places = {value: place for place, value in enumerate(text.values)}
        self._is_held = np.zeros((len(text.values) + 1, len(splits)), bool)  # the last is unknown
        for place, split in enumerate(splits):
            self._is_held[text.codes[split.held], place] = True

    def __call__(self, rows: Rows) -> np.ndarray:
        cells = field_of(rows, self._name).cells
        text = as_text(cells)
        places = np.array([self._places.get(value, UNKNOWN) for value in text.values])
        if isinstance(cells, Text) != self._is_text:  # so 7.0 may stand for 7
            loose = np.array(find_categories(text.values, list(self._places)))
            places = np.where(places >= 0, places, np.maximum(loose, UNKNOWN))
        return self._is_held[places[text.codes]]


def _possible_groups(rows: Rows) -> Iterator[tuple[str, Any]]:
    """The columns of text or whole numbers, ignored ones included; no target, date or weight."""
    for column in table_columns(rows):
        may_group = column["role"] == "input" or column.get("reason", WEIGHTS) != WEIGHTS
        if may_group and kind_of(column) not in ("date", "sparse"):
            name, cells = cells_of(rows, column["name"], "group")
            if isinstance(cells, Text) or (
                cells.dtype.kind == "f" and not (cells[:100] % 1 > 0).any()
            ):
                yield name, cells


def _group_numbers(cells: Any) -> np.ndarray:
    """A number for each row's value. Rows that have none make one group."""
    if isinstance(cells, Text):
        return cells.tidied.codes.astype(np.int64)
    return np.unique(cells.astype(str) if cells.dtype == object else cells, return_inverse=True)[1]


def _repeated_share(sizes: np.ndarray, rows: int) -> float:
    """The share of a table's `rows` that repeat a value, from the `sizes` of a sample's groups.

    A sample of a fraction p of the rows has both rows of a pair with a chance of only p², so small
    groups mostly show as single rows. Each pair that it does have counts 1 / p times to make up.
    """
    sampled, pairs = sizes.sum(), np.count_nonzero(sizes == 2)
    repeats = sampled - np.count_nonzero(sizes)
    return float((repeats + pairs * (rows / sampled - 1)) / sampled)


def _acts_smoothly(groups: np.ndarray, rows: Rows) -> bool:
    """Whether neighbouring values have like targets, as in a table that is sorted by age.

    Unrelated groups differ from their neighbours as much as from any others.
    """
    if rows.problem.is_regression or rows.problem.outputs.multilabel:
        columns = rows.filled_y.reshape(len(groups), -1).T
    else:
        labels = np.unique(rows.y, return_inverse=True)[1]
        columns = labels == np.argsort(-np.bincount(labels))[:8, None]
    means = np.stack([np.bincount(groups, own) / np.bincount(groups) for own in columns])
    return bool(np.mean(np.diff(means) ** 2) < means.var(axis=1).mean())
