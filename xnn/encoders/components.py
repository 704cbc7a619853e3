"""Whitened principal components, for tables that have many columns for their rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xnn.maths import Array, Namespace
from xnn.preprocessing import Arrays, Stage
from xnn_backends.blas import one_blas_thread

LEAST_SPREAD = 1e-5  # as a share of the first component's; a component with less is rounding
LIMIT = 10.0  # in standard deviations


@dataclass(frozen=True)
class Components:
    """(x − mean) @ directions, clipped to ± `LIMIT`."""

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        mean, directions = arrays
        return xp.minimum(xp.maximum((x - mean) @ directions, -LIMIT), LIMIT)

    def backward(self, xp: Namespace, arrays: Arrays, x: Array, gradient: Array) -> Array:
        mean, directions = arrays
        return xp.where(xp.abs((x - mean) @ directions) < LIMIT, gradient, 0.0) @ directions.mT


class Reduction(NamedTuple):
    """How many `components` to keep, and of which inputs: all, or the `screened` best.

    With `discriminants`, they are reduced further, to that many directions that part the classes.
    """

    components: int
    screened: int | None = None
    discriminants: int | None = None

    @property
    def reads_targets(self) -> bool:
        return bool(self.screened or self.discriminants)


def fit_components(x: np.ndarray, targets: np.ndarray, reduction: Reduction) -> Stage:
    """The stage that gives the leading components of the rows `x`, each with a variance of 1.

    Screening keeps the inputs that correlate most with the standardised `targets`, and so makes
    them supervised principal components (Bair and others, 2006).
    """
    mean, kept = x.mean(axis=0), np.arange(x.shape[1])
    centred, targets = (x - mean).astype(np.float64), np.nan_to_num(targets)
    with one_blas_thread():
        if reduction.screened:
            strength = abs(centred.T @ targets) / np.maximum(centred.std(axis=0), 1e-9)[:, None]
            kept = np.unique(np.argsort(-strength, axis=0, kind="stable")[: reduction.screened])
        _, spreads, axes = np.linalg.svd(centred[:, kept], full_matrices=False)
        count = np.count_nonzero(spreads[: reduction.components] > LEAST_SPREAD * spreads[0])
        directions = np.zeros((x.shape[1], reduction.components))
        directions[kept, :count] = axes[:count].T * (np.sqrt(len(x)) / spreads[:count])
        if reduction.discriminants:
            parting = np.linalg.svd((centred @ directions).T @ targets, full_matrices=False)[0]
            directions = directions @ parting[:, : reduction.discriminants]
    return Stage(Components(), (mean, directions.astype(np.float32)))
