"""Validation data: splitting it off, and measuring each epoch on it."""

from dataclasses import replace

import numpy as np

from xnn.errors import XnnError
from xnn.estimators.inputs import Labelled
from xnn.maths.network import Layer
from xnn.maths.step import Objective
from xnn.model import Model, on_host
from xnn.training.fit import encode


def split(
    data: Labelled, classes: np.ndarray | None, fraction: float, random: np.random.RandomState
) -> tuple[Labelled, Labelled]:
    """The examples to train on and to hold out: the same ones as scikit-learn's MLPs choose."""
    from sklearn.model_selection import train_test_split

    strata = None
    if classes is not None and len(classes) <= 2 and data.y.ndim == 1:
        strata = (data.y != classes[0])[:, None]
    kept, held = train_test_split(
        np.arange(len(data.y)), test_size=fraction, random_state=random, stratify=strata
    )
    if len(held) < 2:
        raise XnnError(
            "The validation set is too small. Raise validation_fraction, or use more examples."
        )
    return data.rows(kept), data.rows(held)


def measure(
    model: Model, objective: Objective, layers: tuple[Layer, ...], data: Labelled
) -> tuple[float, float]:
    """The score of `layers` on `data`, and their mean loss, without the penalty or dropout."""
    outputs = on_host(replace(model, layers=layers).outputs(data.x))
    _, targets, _ = encode(data.y, model.classes, model.dtype)
    score = model.merit(model.answers(outputs), data.y, data.weight)
    with np.errstate(all="ignore"):
        losses = objective.loss.value(np, outputs, objective.targets(np, targets, outputs))
        return score, float(np.average(losses.sum(axis=1), weights=data.weight))
