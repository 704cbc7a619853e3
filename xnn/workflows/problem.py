"""What is to be learnt: the examples, the task, the folds, and the trials that train on them."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from xnn.errors import XnnError
from xnn.maths.losses import HEADS
from xnn.model import Inputs, Model, Outputs
from xnn.model.metrics import check_metric
from xnn.model.predictions import find_classes, in_common, labels_of, numbers_of
from xnn.training import Recipe
from xnn.training.splits import NEVER_HELD_OUT, hold_out, k_folds
from xnn.training.weights import class_weights, example_weights
from xnn.workflows.sources import Sets, noting_unknown
from xnn_data import Dataset

FEW_CLASSES, MAX_CLASSES = 20, 10_000
CHECKSUM_ENTRIES = 2**20

# How inputs reach the networks: as they are, standardised, or through a table's own encoding.
Scaling = Literal["none", "standard", "table"]


@dataclass(frozen=True, eq=False)
class Trial:
    """One network to train, on all examples but those of a `fold`.

    A `monitored` trial keeps its best epoch on that fold; any other is only scored on it. `size`
    takes a random subset of the examples, and `last_epoch` cuts the schedule short.
    """

    recipe: Recipe
    seed: int
    fold: int | None
    monitored: bool = False
    size: int | None = None
    last_epoch: int | None = None
    member: int | None = None  # of the problem's `start`, from which it trains on
    settings: dict[str, Any] = field(default_factory=dict)  # those that a sweep varies


@dataclass(frozen=True, eq=False)
class Problem:
    """`fold_of` has the fold of each example in `data`. A `validation` set is the only fold.

    The members of an `ensemble` share inputs and outputs that are fitted on all of `data`.
    """

    inputs: Inputs
    outputs: Outputs
    data: Dataset
    validation: Dataset | None
    test: Dataset | None
    class_weights: np.ndarray | None
    scaling: Scaling
    metric: str
    seed: int
    fold_of: np.ndarray
    ensemble: bool = False
    start: Model | None = None  # whose inputs and outputs are kept

    @property
    def is_regression(self) -> bool:
        return self.outputs.classes is None

    @property
    def folds(self) -> int:
        """0 if nothing is held out."""
        return 1 if self.validation else int(self.fold_of.max()) + 1

    @property
    def notes(self) -> list[str]:
        """What the readers left out or changed."""
        sets = filter(None, (self.data, self.validation, self.test))
        return list(dict.fromkeys(note for data in sets for note in data.notes))

    def with_folds(self, folds: int) -> "Problem":
        most = len(self.data) // (2 if self.is_regression else 1)  # R² needs two examples
        if not 2 <= folds <= most:
            raise XnnError(f"--folds must lie between 2 and {most:,}")
        return replace(self, fold_of=k_folds(labels_of(self.data), folds, self.seed))

    def holding_out(self, fraction: float) -> "Problem":
        if self.validation:
            return self
        labels = labels_of(self.data)
        return replace(self, fold_of=hold_out(labels, fraction, self.seed, not self.is_regression))

    def training_rows(self, fold: int | None) -> np.ndarray:
        return np.arange(len(self.data)) if fold is None else np.flatnonzero(self.fold_of != fold)

    def held_rows(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.fold_of == fold)

    def held_out(self, fold: int) -> Dataset:
        return self.validation or self.data.take(self.held_rows(fold))

    def weights(self, labels: np.ndarray) -> np.ndarray | None:
        """Each example's weight in the loss."""
        if self.outputs.classes is None or self.class_weights is None:
            return None
        return example_weights(self.class_weights, self.outputs.classes, labels)

    def check(self, recipe: Recipe) -> Recipe:
        """`recipe`, if it suits these examples."""
        recipe.step(self.outputs.task)
        if recipe.needs_images:
            recipe.image_stages(self.inputs.layout)
            if self.scaling != "none":
                raise XnnError("--features and --distort take images without --standardise")
        if recipe.bins and self.scaling != "table":
            raise XnnError("--bins applies to a table that is standardised")
        return recipe

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """Text for all but the recipe, by which a checkpoint or a journal knows its own run."""
        held = self.validation and _checksum(self.validation, np.arange(len(self.validation)))
        if self.folds == 1 and not self.validation:
            held = _checksum(self.data, self.held_rows(0))
        parts = {
            "task": "regression" if self.is_regression else "classes",
            "seed": self.seed,
            "data": _checksum(self.data, self.training_rows(0 if self.folds == 1 else None)),
            "validation set": held,
            "class weights": None if self.class_weights is None else self.class_weights.tolist(),
            "standardise": self.scaling != "none",
            "number of folds": self.folds,
            "starting model": self.start and f"{zlib.crc32(self.start.to_bytes()):08x}",
        }
        return {name: str(value) for name, value in parts.items()}


def make_problem(sets: Sets, options: Any, losses: set[Any], metric: str) -> Problem:
    """The problem that the `TaskOptions` state, with nothing held out yet.

    `losses` are those that will be tried, and `metric` is the default for classes.
    """
    inputs, data, validation, test, start = sets
    regression, wanted = options.get("regression"), options.get("class_weight")
    if start is not None:
        regression = start.classes is None
    elif regression is None:
        regression = bool(losses & (HEADS["values"].keys() - HEADS["classes"].keys()))
        regression = regression or looks_like_regression(data)
    outputs, weights = start.outputs if start else Outputs(names=data.targets), None
    if regression:
        if wanted is not None:
            raise XnnError("--class-weight applies to classes, not to regression")
        inputs = replace(inputs, digits=False)
        data = replace(data, y=numbers_of(data))
        validation, test = (one and replace(one, y=numbers_of(one)) for one in (validation, test))
    else:
        data = data if start is None else _in_classes_of(start, data)
        classes = _classes(labels_of(data)) if outputs.classes is None else outputs.classes
        outputs = replace(outputs, classes=classes)
        validation, test = (one and noting_unknown(classes, one) for one in (validation, test))
        weights = None if wanted is None else class_weights(wanted, classes, labels_of(data))
    scaling: Scaling = "none"
    if options.get("standardise", inputs.image_shape is None):
        scaling = "table" if inputs.image_shape is None else "standard"
    metric = check_metric(options.get("metric", "r2" if regression else metric), regression)
    fold_of = np.full(len(data), NEVER_HELD_OUT, np.int32)
    seed = options.get("seed", 0)
    return Problem(
        inputs,
        outputs,
        data,
        validation,
        test,
        weights,
        scaling,
        metric,
        seed,
        fold_of,
        start=start,
    )


def looks_like_regression(data: Dataset) -> bool:
    """Whether the labels are amounts rather than the names of classes.

    Whole numbers name classes if they label images, or if they repeat and are few, are in a column
    that says so, or run on from 0 or 1 with none rare.
    """
    labels = labels_of(data)
    if labels.dtype.kind == "f" or labels.ndim > 1:
        return True
    if labels.dtype.kind not in "iu" or data.image_shape:
        return False
    values, counts = np.unique(labels, return_counts=True)
    if counts.mean() < 2:
        return bool(values[-1] > FEW_CLASSES)
    if len(values) <= FEW_CLASSES or "".join(data.targets).casefold() in ("label", "class"):
        return False
    numbered = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    return not (numbered and 4 * counts.min() >= counts.mean())


def _classes(labels: np.ndarray) -> np.ndarray:
    if labels.ndim > 1:
        raise XnnError("several targets are learnt as a regression: train a model for each class")
    classes = np.unique(labels)
    if len(classes) == 1:
        raise XnnError(
            f"every example has the label {classes.item()!r}: training needs more than one class"
        )
    if len(classes) > MAX_CLASSES:
        raise XnnError(f"there are {len(classes):,} different labels; the limit is {MAX_CLASSES:,}")
    return classes


def _in_classes_of(model: Model, data: Dataset) -> Dataset:
    """`data` with each label as the model's own class."""
    if model.classes is None or model.outputs.multilabel:
        return data
    names, labels = in_common(model.classes, labels_of(data))
    places, is_known = find_classes(names, labels)
    if not is_known.all():
        row = int(is_known.argmin())
        raise XnnError(
            f"{data.names[row]}: the label {labels[row].item()!r} is new, but a model that is "
            f"trained on keeps its {model.outputs}"
        )
    return replace(data, y=model.classes[places])


def _checksum(data: Dataset, rows: np.ndarray) -> str:
    crc, length = 0, max(CHECKSUM_ENTRIES // data.rows.shape[1], 1)
    for start in range(0, len(rows), length):
        with np.errstate(over="ignore"):
            part = np.ascontiguousarray(data.rows[rows[start : start + length]], np.float32)
        crc = zlib.crc32(part.data, crc)
    crc = zlib.crc32(labels_of(data)[rows].tobytes(), crc)
    return f"{len(rows):,} examples with checksum {crc:08x}"
