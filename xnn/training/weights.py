"""The weight of each class, and of each example, in the loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.errors import XnnError
from xnn.model.predictions import in_common

WEIGHT_RANGE = 1e-25, 1e25  # for the mean weight, so that float32 can sum and divide the weights


def class_weights(
    wanted: Any, classes: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """The weight of each of the sorted `classes`: "balanced" over `y`, or by name, else 1."""
    if wanted == "balanced":
        totals = np.bincount(np.searchsorted(classes, y), sample_weight, len(classes))
        return np.divide(totals[totals > 0].mean(), totals, np.ones(len(classes)), where=totals > 0)
    if not isinstance(wanted, Mapping):
        raise XnnError(f"class_weight takes balanced or a weight for each class, not {wanted!r}")
    weights = np.ones(len(classes))
    for name, weight in wanted.items():
        names, (asked,) = in_common(classes, np.array([name]))
        if asked not in names:
            raise XnnError(f"class_weight names {name!r}, which is not a class in the data")
        weights[names == asked] = weight
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise XnnError("class_weight needs finite weights of 0 or more, not all of them 0")
    return weights


def example_weights(weights: np.ndarray, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The weight of each label's class, or 1 if it is none of the `classes`."""
    classes, y = in_common(classes, y)
    by_name, (distinct, places) = dict(zip(classes, weights, strict=True)), np.unique_inverse(y)
    return np.array([by_name.get(name, 1.0) for name in distinct])[places]


def weight_column(weight: Any, count: int, dtype: Any) -> np.ndarray:
    """Examples' weights as `Examples` holds them."""
    column = on_host(weight).astype(np.float64).reshape(-1, 1)
    if len(column) != count or not column.sum() > 0:
        raise XnnError("there must be one weight an example, and their sum must be above zero")
    if dtype == np.float32 and not WEIGHT_RANGE[0] < column.mean() < WEIGHT_RANGE[1]:
        raise XnnError(
            f"weights of about {column.mean():g} are beyond float32: scale them to near 1"
        )
    return column.astype(dtype)
