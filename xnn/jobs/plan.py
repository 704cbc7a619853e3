"""Everything that decides the outcome of `xnn train`, settled before training starts."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.jobs.answers import labels_of, numbers_of
from xnn.jobs.defaults import class_weights, default_recipe, looks_like_regression
from xnn.jobs.sources import hold_out
from xnn.jobs.view import choose_features
from xnn.training import Recipe
from xnn_data import Dataset

MAX_CLASSES = 10_000
# With fewer examples than this the held-out ones would be missed, and training twice is cheap.
REFIT_BELOW = 10_000


@dataclass(frozen=True, eq=False)
class Plan:
    """`everything` is `train` with the examples held out of it, if a second run is to use them."""

    recipe: Recipe
    train: Dataset
    validation: Dataset | None
    everything: Dataset | None
    classes: np.ndarray | None  # None for regression
    class_weights: np.ndarray | None
    standardise: bool
    seed: int

    def weights(self, labels: np.ndarray) -> np.ndarray | None:
        """Each example's weight in the loss."""
        if self.classes is None or self.class_weights is None:
            return None
        by_name = dict(zip(self.classes.astype(str), self.class_weights, strict=True))
        return np.array([by_name.get(name, 1.0) for name in labels.astype(str)])

    def fingerprint(self) -> dict[str, str]:
        """Text for each part of the plan, by which a checkpoint knows its own run."""
        parts: dict[str, Any] = {
            "task": "regression" if self.classes is None else "classes",
            "seed": self.seed,
            "data": _checksum(self.train),
            "validation set": self.validation and _checksum(self.validation),
            "refit": self.everything is not None,
            "class weights": None if self.class_weights is None else self.class_weights.tolist(),
            "standardise": self.standardise,
        }
        return {name: str(value) for name, value in (parts | vars(self.recipe)).items()}


def make_plan(
    data: Dataset,
    settings: Mapping[str, Any],
    *,
    regression: bool | None = None,
    validation: Dataset | float = 0.1,
    refit: bool | None = None,
    class_weight: str | Mapping[str, float] | None = None,
    standardise: bool | None = None,
    seed: int = 0,
) -> Plan:
    """Fill in whatever is None, and the fields of `Recipe` that are not in `settings`.

    `validation` is a set of examples, or the fraction of `data` to hold out.
    """
    if regression is None:
        regression = looks_like_regression(data, settings.get("loss"))
    if regression and class_weight is not None:
        raise XnnError("--class-weight applies to classes, not to regression")
    data = replace(data, y=numbers_of(data)) if regression else data
    classes = None if regression else _classes(data)
    train, held, everything = data, None, None
    if isinstance(validation, Dataset):
        held = validation
    else:
        train, held = hold_out(data, validation, seed, by_class=not regression)
        if held is not None and (len(data) < REFIT_BELOW if refit is None else refit):
            everything = data
    if not (regression or standardise or "features" in settings):
        settings = {**settings, "features": choose_features(train, seed)}
    recipe = default_recipe(data, regression, settings)
    if held is None and "patience" not in settings:
        recipe = replace(recipe, patience=None)
    weights = None if class_weight is None else class_weights(labels_of(data), class_weight)
    standardise = data.image_shape is None if standardise is None else standardise
    check_inputs_suit(recipe, data, standardise)
    if (
        not standardise
        and data.image_shape is None
        and (gaps := np.isnan(data.x).any(axis=1)).any()
    ):
        raise XnnError(
            f"{data.names[gaps.argmax()]} has an empty cell, which only --standardise fills"
        )
    return Plan(recipe, train, held, everything, classes, weights, standardise, seed)


def check_inputs_suit(recipe: Recipe, data: Dataset, standardise: bool) -> None:
    recipe.check_images(data.image_shape)
    if standardise and recipe.needs_images:
        raise XnnError("--features and --distort take images as they are, without --standardise")


def _classes(data: Dataset) -> np.ndarray:
    classes = np.unique(labels_of(data))
    if len(classes) == 1:
        raise XnnError(
            f"every example has the label {classes.item()!r}: training needs two classes"
        )
    if len(classes) > MAX_CLASSES:
        raise XnnError(f"there are {len(classes):,} different labels; the limit is {MAX_CLASSES:,}")
    return classes


def _checksum(data: Dataset) -> str:
    labels = labels_of(data).tobytes()
    return f"{len(data):,} examples with checksum {zlib.crc32(labels, zlib.crc32(data.x.data)):08x}"
