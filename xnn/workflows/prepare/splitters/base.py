"""Random splits, and what the other kinds of split have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from xnn.errors import XnnError
from xnn.model.specialist import Familiar
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split, held_out, k_folds

CROSS_FITS = 10
LONGEST_NAME = 40  # of a column, as a sentence shows it

# Called with further rows of a large table, it gives a column for each of the sample's splits,
# which is true for the rows that the split must not train on. Dask must be able to pickle it.
Exclusion = Callable[[Rows], np.ndarray]


@dataclass(frozen=True, eq=False)
class Splitter:
    """Holds rows out at random, evenly along their `labels`. Subclasses do it in other ways.

    Attributes:
        is_unfamiliar: whether the held-out rows are unlike the training rows.
        is_forward: whether they all come after the training rows.
        kind: the name of the class in summaries and in saved plans.
        columns: the names of any columns by which the rows are split.
    """

    is_unfamiliar: ClassVar[bool] = False
    is_forward: ClassVar[bool] = False

    labels: np.ndarray
    are_classes: bool
    seed: int
    _: KW_ONLY
    kind: str = "random"
    columns: tuple[str, ...] = ()

    @classmethod
    def of_rows(cls, rows: Rows, **fields: Any) -> Self:
        problem = rows.problem
        are_classes = not (problem.is_regression or problem.outputs.multilabel)
        return cls(rows.filled_y, are_classes, problem.seed, **fields)

    @property
    def column(self) -> str:
        return " and ".join(self.columns)

    @property
    def parts(self) -> tuple["ByColumn", ...]:
        """The splitter of each way in which the held-out rows are unfamiliar."""
        return ()

    @property
    def sentence(self) -> str:
        """Tells the user which rows are held out and why, unless at random. It has no full stop."""
        return ""

    @property
    def scored_on(self) -> str:
        """Names unfamiliar rows after a score, as in "on new values of patient"."""
        return ""

    @property
    def groups(self) -> np.ndarray | None:
        """The group of each row, if whole groups are held out."""
        return None

    @property
    def for_encoders(self) -> "Splitter":
        """The splitter within whose folds target encodings are cross-fitted."""
        return self

    @property
    def most_folds(self) -> int:
        return len(self.labels) // (1 if self.are_classes else 2)  # R² needs two rows

    def folds(self, count: int, used: int | None = None) -> list[Split]:
        """Splits that hold each row out once. With `used`, only the first so many are made."""
        if not 2 <= count <= self.most_folds:
            self._refuse(count)
        return self._folds(count, used)

    def hold_out(self, fraction: float, numbers: np.ndarray | None = None) -> Split:
        """A split that holds out about that `fraction` of the rows, or of some of them."""
        numbers = np.arange(len(self.labels)) if numbers is None else numbers
        if not fraction:
            return Split(numbers)
        split = self.among(numbers)._hold_out(fraction)
        return Split(numbers[split.train], numbers[split.held])

    def cross_fits(self, numbers: np.ndarray) -> np.ndarray:
        """A fold for each of these rows, within which a target encoding is cross-fitted."""
        labels, units = self.among(numbers)._units()
        return self._cross_fit_units(len(labels))[units]

    def error_folds(self, held: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """Likewise for the rows `held[sample]`, from whose errors intervals are calibrated."""
        return self.cross_fits(held[sample])

    def drift(self, held: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The share of each output's squared error that neighbouring `held` rows have in common."""
        return np.zeros(errors.shape[1])

    def exclusion(self, sample: Rows, splits: Sequence[Split]) -> Exclusion | None:
        """Carries the `splits` of a `sample` over to its table; None if any row may be learnt."""
        return None

    def _folds(self, count: int, used: int | None) -> list[Split]:
        numbers, (labels, units) = np.arange(len(self.labels), dtype=np.int32), self._units()
        fold_of = k_folds(labels, count, self.seed)[units]
        return [Split(numbers[fold_of != n], numbers[fold_of == n]) for n in range(count)[:used]]

    def _hold_out(self, fraction: float) -> Split:
        labels, units = self._units()
        by_class = self.are_classes and not self.is_unfamiliar
        is_held = held_out(labels, fraction, self.seed, by_class)[units]
        return Split(np.flatnonzero(~is_held), np.flatnonzero(is_held))

    def _cross_fit_units(self, count: int) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(count) % CROSS_FITS

    def among(self, numbers: np.ndarray) -> Self:
        """The splitter of just these rows."""
        return replace(self, labels=self.labels[numbers])

    def _units(self) -> tuple[np.ndarray, np.ndarray | slice]:
        """A label for each unit that is dealt into folds, and the unit of each row."""
        return self.labels, slice(None)

    def _refuse(self, folds: int) -> NoReturn:
        """Refuse so many `folds`, where 1 stands for a single held-out set."""
        raise XnnError(f"--folds must lie between 2 and {self.most_folds:,}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Given(Splitter):
    """Stands for the user's own folds or validation set, which overrule the splitter `found`."""

    found: Splitter
    kind: str = "given"

    @classmethod
    def overruling(cls, found: Splitter) -> "Given":
        return cls(found.labels, found.are_classes, found.seed, found=found)

    @property
    def for_encoders(self) -> Splitter:
        return self.found

    def error_folds(self, held: np.ndarray, sample: np.ndarray) -> np.ndarray:
        return sample % CROSS_FITS


@dataclass(frozen=True, eq=False, kw_only=True)
class Keyed(Splitter):
    """Keeps rows with equal `keys` together."""

    keys: np.ndarray

    @property
    def distinct_keys(self) -> int:
        return len(np.unique(self.keys[~np.isnan(self.keys)]))

    @property
    def most_folds(self) -> int:
        return self.distinct_keys

    def _hold_out(self, fraction: float) -> Split:
        if (count := self.distinct_keys) < 2:
            self._refuse(1)
        return super()._hold_out(min(max(fraction, 1 / count), 1 - 1 / count))

    def among(self, numbers: np.ndarray) -> Self:
        return replace(self, labels=self.labels[numbers], keys=self.keys[numbers])

    def _units(self) -> tuple[np.ndarray, np.ndarray | slice]:
        """A unit is the rows of one key. Its label is its first row's class, or its mean target."""
        _, first, units, counts = np.unique_all(self.keys)
        if self.are_classes:
            return self.labels[first], units
        return np.bincount(units, self.labels.reshape(len(units), -1)[:, 0]) / counts, units


@dataclass(frozen=True, eq=False, kw_only=True)
class ByColumn(Keyed, ABC):
    """Holds out rows whose values in some `columns` are unfamiliar.

    Attributes:
        usual_folds: the number of folds, if it does not depend on the recipe.
        option: the name of the option that gives the columns.
        is_sure: whether the model will surely be asked about such rows.
    """

    is_unfamiliar: ClassVar[bool] = True
    usual_folds: ClassVar[int | None] = None
    option: ClassVar[str]

    is_sure: bool = True

    @property
    def parts(self) -> tuple["ByColumn", ...]:
        return (self,)

    @property
    def shown(self) -> str:
        return " and ".join(name[:LONGEST_NAME] for name in self.columns)

    @property
    def named(self) -> str:
        """The columns' names, each in quotes."""
        return " and ".join(repr(name[:LONGEST_NAME]) for name in self.columns)

    def places(self, problem: Problem) -> list[int]:
        """The places in the matrix of the columns that are unfamiliar in a held-out row."""
        return [place for name in self.columns for place in problem.columns_of(name)]

    def familiar(self, rows: Rows) -> Familiar | None:
        """How a model can tell familiar rows from others; None if its inputs do not show that."""
        problem = rows.problem
        if not (problem.encodes_table and (places := self.places(problem))):
            return None
        place, kind = places[0], problem.inputs.columns[places[0]].kind
        values = rows.x[rows.whole.train, place]
        if kind == "term" or len(np.unique(values[~np.isnan(values)])) < 2:
            return None
        if kind == "index":
            return self._familiar_codes(place)
        return self._familiar_numbers(place, values)

    @abstractmethod
    def sample(self, numbers: np.ndarray, most: int) -> np.ndarray:
        """At `most` so many of these rows, which depend on each other as all of them do."""

    @abstractmethod
    def means_nearby(self, split: Split, values: np.ndarray) -> list[np.ndarray]:
        """For each held-out row, some means of the `values` of training rows with like keys."""

    def independent_blocks(self, held: np.ndarray) -> np.ndarray:
        """A block for each `held` row, such that the errors of different blocks are independent."""
        return np.unique(self.keys[held], return_inverse=True)[1]

    @abstractmethod
    def _familiar_numbers(self, place: int, values: np.ndarray) -> Familiar:
        """The familiar values of the numeric input at this `place`, from its training `values`."""

    def _familiar_codes(self, place: int) -> Familiar | None:
        """The familiar values of the categorical input at this `place`."""
        return None

    def _refuse(self, folds: int) -> NoReturn:
        has_folds, count = self.most_folds >= 2, self.distinct_keys
        if folds < (2 if has_folds else 1):  # the number is at fault, and not the column
            super()._refuse(folds)
        wanted = "holding some out" if folds == 1 else f"{folds} folds"
        causes = {0: "has no values", 1: "is constant"}
        cause = causes.get(count, f"has only {count} values, too few for {wanted}")
        fewer = "fewer --folds, " if has_folds else ""
        raise XnnError(
            f"the {self.option} column {self.named} {cause}: give {fewer}another --{self.option}, "
            "or --split random"
        )
