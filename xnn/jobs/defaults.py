"""What `xnn train` decides when it is not told: the task, the recipe and the examples' weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.jobs.answers import in_common, labels_of
from xnn.jobs.sources import target_name
from xnn.training import Recipe
from xnn.training.recipe import HEADS
from xnn_data import Dataset

FEW_CLASSES = 20
SMALL = 5_000  # examples


def looks_like_regression(data: Dataset, loss: str | None = None) -> bool:
    """Whether the labels are amounts rather than the names of classes.

    Whole numbers name classes if they label images, or if they repeat and are few, are in a column
    that says so, or run on from 0 or 1 with none rare.
    """
    labels = labels_of(data)
    if labels.dtype.kind == "f" or loss in HEADS["values"].keys() - HEADS["classes"].keys():
        return True
    values, counts = np.unique(labels, return_counts=True)
    if labels.dtype.kind != "i" or data.image_shape:
        return False
    if counts.mean() < 2:
        return bool(values[-1] > FEW_CLASSES)
    if len(values) <= FEW_CLASSES or (target_name(data) or "").casefold() in ("label", "class"):
        return False
    numbered = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    return not (numbered and 4 * counts.min() >= counts.mean())


def default_recipe(data: Dataset, regression: bool, given: Mapping[str, Any]) -> Recipe:
    """Settings that suit the kind and number of examples, around those that were `given`."""
    images, small = data.image_shape is not None, len(data) < SMALL
    solver = given.get("solver", "adam")
    settings: dict[str, Any] = {
        "hidden": (256,) if images else (128, 128),
        "activation": "silu" if regression else "relu",
    }
    if solver == "lbfgs":
        return Recipe(**{**settings, "epochs": 500, "alpha": 1e-2, **given})
    epochs = min(max((300_000 if images else 1_000_000) // len(data), 20), 150)
    settings |= {
        "rate": 2e-2 if solver == "sgd" else 3e-3,
        "schedule": "cosine",
        "epochs": epochs,
        "patience": max(given.get("epochs", epochs) // 3, 10),
        "tolerance": 0.0,
        "batch_size": 32 if small else 128,
        "dropout": 0.0 if regression else 0.2 if images else 0.1,
    }
    if images and not regression:
        settings["label_smoothing"] = 0.05
    if not images and solver == "adam":
        settings["weight_decay"] = 0.3 if small else 0.05
    return Recipe(**{**settings, **given})


def class_weights(labels: np.ndarray, wanted: str | Mapping[str, float]) -> np.ndarray:
    """A weight for each of the sorted classes: "balanced", or by name with 1 for the rest."""
    classes, counts = np.unique(labels, return_counts=True)
    if isinstance(wanted, str):
        return counts.mean() / counts
    names, asked = in_common(classes, np.array(list(wanted)))
    weights = np.ones(len(classes))
    for name, weight in zip(asked.tolist(), wanted.values(), strict=True):
        if name not in names:
            raise XnnError(f"--class-weight names {name!r}, which is not a class in the data")
        weights[names == name] = weight
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise XnnError("--class-weight needs finite weights of 0 or more, not all of them 0")
    return weights
