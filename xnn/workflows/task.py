"""Choosing what is to be learnt: classes or values, and the scale on which values are learnt."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from xnn.errors import XnnError
from xnn.maths.losses import HEADS, Loss
from xnn.model import Outputs
from xnn.model.outputs import TargetScale
from xnn.model.predictions import find_classes, in_common, labels_of, numbers_of
from xnn.options import TaskOptions
from xnn.training.recipe import head_for
from xnn.training.weights import class_weights
from xnn.workflows.sources import Sets, noting_unknown
from xnn.workflows.targets import looks_like_regression, wild_rows
from xnn_data import Caution, Dataset

MAX_CLASSES = 10_000
LEAST_SKEW = 0.75


def choose_task(sets: Sets, options: TaskOptions, losses: Collection[str | Loss | None]) -> Sets:
    """The `sets` with their outputs. `losses` are those that will be tried."""
    regression = options.get("regression")
    if regression is None:
        regression = implies_regression(losses) or looks_like_regression(sets.train)
    if regression:
        sets = replace(sets, inputs=replace(sets.inputs, digits=False))
    classes = None if regression else _classes(sets.y)
    sets = with_outputs(sets, Outputs(classes, names=sets.train.targets))
    return with_class_weights(
        sets if options.get("keep_outliers") else without_wild_targets(sets), options
    )


def without_wild_targets(sets: Sets) -> Sets:
    """The `sets`, in which no split has the rows whose targets look mistyped, as a note says."""
    if not sets.is_regression or not len(rows := wild_rows(sets.y)):
        return sets
    named = ", ".join(f"{sets.train.names[row]} ({sets.y[row]})" for row in rows[:3].tolist())
    note = f"Left out, since the target lies far beyond all others: {named}"
    note += f" and {len(rows) - 3:,} more" * (len(rows) > 3) + ". To keep it, give --keep-outliers."
    return replace(sets, train=sets.train.noting(Caution(note)), left_out=rows)


def implies_regression(losses: Collection[str | Loss | None]) -> bool:
    return bool((HEADS["values"].keys() - HEADS["classes"].keys()) & set(losses))


def with_outputs(sets: Sets, outputs: Outputs) -> Sets:
    """The `sets` with their labels as these `outputs` take them."""
    train, others = sets.train, (sets.validation, sets.test)
    if outputs.classes is None:
        train = replace(train, y=numbers_of(train))
        validation, test = (one and replace(one, y=numbers_of(one)) for one in others)
    else:
        train = train if outputs.multilabel else _in_classes(outputs, outputs.classes, train)
        validation, test = (one and noting_unknown(outputs.classes, one) for one in others)
    return replace(sets, train=train, validation=validation, test=test, outputs=outputs)


def with_class_weights(sets: Sets, options: TaskOptions) -> Sets:
    if (wanted := options.get("class_weight")) is None:
        return sets
    if sets.outputs.classes is None:
        raise XnnError("--class-weight applies to classes, not to regression")
    return replace(sets, class_weights=class_weights(wanted, sets.outputs.classes, sets.y))


def fit_outputs(outputs: Outputs, y: np.ndarray, loss: str | Loss | None) -> Outputs:
    """The `outputs` with the head of this `loss`, and the scale that standardises targets `y`.

    A target that is never negative is never predicted so.
    """
    head = head_for(outputs.task, loss)
    if outputs.classes is not None or not head.takes_any_value:
        return replace(outputs, head=head)
    y, logged = y.reshape(len(y), -1), outputs.scale and outputs.scale.logged
    return replace(outputs, head=head, scale=TargetScale.fit(y, logged, floor_of(y)))


def floor_of(y: np.ndarray) -> np.ndarray:
    return np.where(y.reshape(len(y), -1).min(axis=0) >= 0, 0, -np.inf)


def with_logarithms(sets: Sets, rows: np.ndarray) -> Sets:
    """The `sets`, with each positive target learnt as its logarithm if that removes its skew."""

    def skew(values: np.ndarray) -> float:
        return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))

    def gains(y: np.ndarray) -> bool:
        own = skew(y[rows])
        return bool(y.min() > 0 and own > LEAST_SKEW and abs(skew(np.log(y[rows]))) < own / 2)

    y = sets.y.reshape(len(sets.y), -1)
    if not (logged := np.array([gains(column) for column in y.T])).any():
        return sets
    return replace(sets, outputs=replace(sets.outputs, scale=TargetScale.fit(y[rows], logged)))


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


def _in_classes(outputs: Outputs, classes: np.ndarray, data: Dataset) -> Dataset:
    """`data` with each label as one of the `classes`."""
    names, labels = in_common(classes, labels_of(data))
    places, is_known = find_classes(names, labels)
    if not is_known.all():
        row = int(is_known.argmin())
        raise XnnError(
            f"{data.names[row]}: the label {labels[row].item()!r} is new, but the model keeps its "
            f"{outputs}"
        )
    return replace(data, y=classes[places])
