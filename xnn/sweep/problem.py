"""What a sweep is to do: its examples, their folds, and the trials."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xnn.errors import XnnError
from xnn.jobs.answers import labels_of, numbers_of
from xnn.jobs.defaults import default_recipe
from xnn.jobs.plan import Plan, check_inputs_suit
from xnn.jobs.sources import held_rows, label_order
from xnn.sweep.space import Settings, check_count
from xnn.sweep.subsets import check_sizes
from xnn.training import Recipe


@dataclass(frozen=True, eq=False)
class Trial:
    """One run. It leaves out a `fold` and is scored on it, or with None is the model to keep."""

    settings: Settings
    recipe: Recipe
    seed: int
    fold: int | None

    @property
    def size(self) -> int | None:
        return self.settings.get("size")


@dataclass(frozen=True, eq=False)
class Problem:
    """`fold_of` has the fold of each example in `plan.train`, or -1 if it is never left out.

    If the plan has a validation set, that is the only fold. The plan's recipe is not used.
    """

    plan: Plan
    fold_of: np.ndarray

    @classmethod
    def split(cls, plan: Plan, folds: int | None, fraction: float) -> "Problem":
        """Deal the examples into `folds`, or hold out a `fraction`, evenly along the labels."""
        labels, is_regression = labels_of(plan.train), plan.classes is None
        fold_of, least = np.full(len(labels), -1, np.int32), 2 if is_regression else 1  # for R²
        if plan.validation is not None:
            if is_regression:
                numbers_of(plan.validation)
        elif folds is not None:
            if not 2 <= folds <= len(labels) // least:
                raise XnnError(f"--folds must lie between 2 and {len(labels) // least:,}")
            fold_of[label_order(labels, plan.seed)] = np.arange(len(labels)) % folds
        else:
            fold_of[held_rows(labels, fraction, plan.seed, by_class=not is_regression)] = 0
            if not least <= np.sum(fold_of == 0) < len(labels):
                raise XnnError(
                    f"holding out {fraction:g} of {len(labels):,} examples leaves too few to train "
                    "or score on: change --validation-fraction, or give --folds or --validation"
                )
        return cls(plan, fold_of)

    @property
    def folds(self) -> int:
        return max(int(self.fold_of.max()) + 1, 1)

    def training_rows(self, fold: int | None) -> np.ndarray:
        return np.arange(len(self.fold_of)) if fold is None else np.where(self.fold_of != fold)[0]

    def trials(self, settings: list[Settings], seeds: int) -> list[Trial]:
        """Fold by fold, so that few folds are in use at once. Any bad setting shows now."""
        if seeds < 1:
            raise XnnError(f"--seeds must be at least 1, not {seeds}")
        check_count(len(settings) * seeds * self.folds)
        if sizes := [one["size"] for one in settings if one.get("size") is not None]:
            check_sizes(sizes, len(self.training_rows(0)))  # no fold is larger than the first
        recipes = [self._recipe(one) for one in settings]
        return [
            Trial(one, recipe, (self.plan.seed + number) % 2**32, fold)
            for fold in range(self.folds)
            for one, recipe in zip(settings, recipes, strict=True)
            for number in range(seeds)
        ]

    def key(self, trial: Trial) -> str:
        """A digest of everything that decides the trial's result."""
        parts = self._fingerprint, trial.recipe, trial.size, trial.seed, trial.fold
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]

    @cached_property
    def _fingerprint(self) -> str:
        return repr(self.plan.fingerprint()) + hashlib.sha256(self.fold_of.data).hexdigest()

    def _recipe(self, settings: Settings) -> Recipe:
        """The defaults of `xnn train`, but no early stop: the fold must not choose the epoch."""
        given = {name: value for name, value in settings.items() if name != "size"}
        recipe = default_recipe(self.plan.train, self.plan.classes is None, given)
        recipe.step("values" if self.plan.classes is None else "classes")
        check_inputs_suit(recipe, self.plan.train, self.plan.standardise)
        return replace(recipe, patience=given.get("patience"))
