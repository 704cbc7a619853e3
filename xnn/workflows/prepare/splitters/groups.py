"""Splits by group, which hold out all the rows of some patients, customers or the like."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xnn.model.specialist import Familiar
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters.base import ByColumn, Exclusion
from xnn.workflows.prepare.splitters.columns import field_of
from xnn_data.tables.cells import as_text
from xnn_data.tables.columns.categories import UNKNOWN, find_categories
from xnn_data.tables.names import is_subject_name
from xnn_data.tables.table import Text

# The end of an id that numbers the replicates of a subject, as in 309_1.
REPLICATE = re.compile(r"[-_./# ]\w{1,4}$")
SAMPLED_GROUPS = 16  # at least, however large they are


@dataclass(frozen=True, eq=False, kw_only=True)
class Groups(ByColumn):
    """Deals whole groups into the folds. The `keys` number the groups.

    With `by_stem`, a group is the rows whose ids differ only in their last part. Values that
    `are_words`, and no ids, are likelier to be kinds of thing than subjects.
    """

    option: ClassVar[str] = "group"

    kind: str = "group"
    by_stem: bool = False
    are_words: bool = False

    @property
    def are_subjects(self) -> bool:
        return any(map(is_subject_name, self.columns))

    @property
    def sentence(self) -> str:
        return (
            f"The rows come in {self.distinct_keys:,} groups by {self.named}, so whole groups are "
            "held out to score the model on new ones"
        )

    @property
    def scored_on(self) -> str:
        return f"on new values of {self.shown}"

    @property
    def groups(self) -> np.ndarray:
        return self.keys

    def familiar(self, rows: Rows) -> Familiar | None:
        return super().familiar(rows) if len(self.columns) == 1 else None

    def sample(self, numbers: np.ndarray, most: int) -> np.ndarray:
        """Whole groups, drawn at random; or a part of each, if they are large."""
        random = np.random.default_rng(0)
        turns = random.permutation(int(self.keys.max()) + 1)[self.keys[numbers]]
        order = np.argsort(turns + random.random(len(numbers)))
        within = np.arange(len(order)) - np.searchsorted(turns[order], turns[order])
        largest = max(most // min(SAMPLED_GROUPS, self.distinct_keys), 2)
        return numbers[order[within < largest][:most]]

    def means_nearby(self, split: Split, values: np.ndarray) -> list[np.ndarray]:
        """The mean in the row's group, shrunk as if one more row had had 0."""
        groups = np.unique_inverse(self.keys).inverse_indices
        sums = np.zeros((len(groups), values.shape[1]))
        np.add.at(sums, groups[split.train], values[split.train])
        counts = np.bincount(groups[split.train], minlength=len(groups))
        return [(sums / (counts[:, None] + 1))[groups[split.held]]]

    def exclusion(self, sample: Rows, splits: Sequence[Split]) -> Exclusion:
        return InHeldGroup(sample, self.columns, self.by_stem, splits)

    def _familiar_numbers(self, place: int, values: np.ndarray) -> Familiar:
        return Familiar.among(place, values)

    def _familiar_codes(self, place: int) -> Familiar:
        return Familiar(place, np.array([-0.5]))  # every stored category has a code of 0 or more


def group_names(columns: Sequence[Any], by_stem: bool = False) -> Text:
    """The group of each row, from the cells of some `columns`. Empty cells make one group."""
    names, *others = map(as_text, columns)
    for other in others:
        pairs, codes = np.unique_inverse(names.codes * np.int64(len(other.values)) + other.codes)
        both = (divmod(pair, len(other.values)) for pair in pairs.tolist())
        names = Text([f"{names.values[a]}\n{other.values[b]}" for a, b in both], codes)
    return names.respelled([REPLICATE.sub("", one) for one in names.values]) if by_stem else names


class InHeldGroup:
    """Marks the rows of the groups that each split of a sample holds out."""

    def __init__(
        self, sample: Rows, columns: Sequence[str], by_stem: bool, splits: Sequence[Split]
    ) -> None:
        self._columns, self._by_stem = columns, by_stem
        text, self._is_text = self._groups(sample)
        self._places = {value: place for place, value in enumerate(text.values)}
        self._is_held = np.zeros((len(text.values) + 1, len(splits)), bool)  # the last is unknown
        for place, split in enumerate(splits):
            self._is_held[text.codes[split.held], place] = True

    def __call__(self, rows: Rows) -> np.ndarray:
        text, is_text = self._groups(rows)
        places = np.array([self._places.get(value, UNKNOWN) for value in text.values])
        if is_text != self._is_text:  # so 7.0 may stand for 7
            loose = np.array(find_categories(text.values, list(self._places)))
            places = np.where(places >= 0, places, np.maximum(loose, UNKNOWN))
        return self._is_held[places[text.codes]]

    def _groups(self, rows: Rows) -> tuple[Text, bool]:
        cells = [field_of(rows, name).cells for name in self._columns]
        return group_names(cells, self._by_stem), isinstance(cells[0], Text)
