"""Random splits, and what the other kinds of split have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from xnn.errors import XnnError
from xnn.model.specialist import Familiar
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
        column: the name of the column by which the rows are split, if there is one.
    """

    is_unfamiliar: ClassVar[bool] = False
    is_forward: ClassVar[bool] = False

    labels: np.ndarray
    are_classes: bool
    seed: int
    _: KW_ONLY
    kind: str = "random"
    column: str = ""

    @property
    def sentence(self) -> str:
        """Tells the user which rows are held out and why, unless that is at random."""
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
        is_held = self._among(numbers)._is_held(fraction)
        return Split(numbers[~is_held], numbers[is_held])

    def cross_fits(self, numbers: np.ndarray) -> np.ndarray:
        """A fold for each of these rows, within which a target encoding is cross-fitted."""
        labels, units = self._among(numbers)._units()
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

    def _is_held(self, fraction: float) -> np.ndarray:
        labels, units = self._units()
        by_class = self.are_classes and not self.is_unfamiliar
        return held_out(labels, fraction, self.seed, by_class)[units]

    def _cross_fit_units(self, count: int) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(count) % CROSS_FITS

    def _among(self, numbers: np.ndarray) -> Self:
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

    def _is_held(self, fraction: float) -> np.ndarray:
        if (count := self.distinct_keys) < 2:
            self._refuse(1)
        return super()._is_held(min(max(fraction, 1 / count), 1 - 1 / count))

    def _among(self, numbers: np.ndarray) -> Self:
        return replace(self, labels=self.labels[numbers], keys=self.keys[numbers])

    def _units(self) -> tuple[np.ndarray, np.ndarray | slice]:
        """A unit is the rows of one key. Its label is its first row's class, or its mean target."""
        _, first, units, counts = np.unique_all(self.keys)
        if self.are_classes:
            return self.labels[first], units
        return np.bincount(units, self.labels.reshape(len(units), -1)[:, 0]) / counts, units


class Keys(NamedTuple):
    """The name of a `column`, and its `values` as numbers."""

    column: str
    values: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class ByColumn(Keyed, ABC):
    """Holds out rows whose value in a `column` is unfamiliar. They get members of their own.

    Attributes:
        usual_folds: the number of folds, if it does not depend on the recipe.
        relation: the words in "a row ... column" for such a row.
    """

    is_unfamiliar: ClassVar[bool] = True
    usual_folds: ClassVar[int | None] = None
    relation: ClassVar[str]

    @staticmethod
    @abstractmethod
    def find_keys(rows: Rows) -> Keys | None:
        """The keys in the column that is likeliest to be of this kind, if there is one."""

    @staticmethod
    @abstractmethod
    def read_keys(rows: Rows, wanted: Any) -> Keys:
        """The keys in a column that is given by name or position, or as an array."""

    def familiar(self, rows: Rows) -> Familiar | None:
        """How a model can tell familiar rows from others; None if its inputs do not show that."""
        problem = rows.problem
        if not (problem.encodes_table and (places := problem.columns_of(self.column))):
            return None
        place, kind = places[0], problem.inputs.columns[places[0]].kind
        if kind in ("term", "index"):
            return self._familiar_codes(place) if kind == "index" else None
        values = rows.x[:, place]
        is_varied = len(np.unique(values[~np.isnan(values)])) >= 2
        return self._familiar_numbers(place, values) if is_varied else None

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
            f"the {self.kind} column {self.column!r} {cause}: give {fewer}another --{self.kind}, "
            "or --split random"
        )
