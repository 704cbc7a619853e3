"""How good some predictions are. They and the labels `y` have an entry or a row an example."""

import numpy as np


def accuracy(predicted: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The fraction of examples that are wholly right."""
    return float(np.average((predicted == y).reshape(len(y), -1).all(axis=1), weights=weight))


def r_squared(predicted: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> float:
    """1 − squared error / variance, as a mean over the outputs."""
    predicted, y = predicted.reshape(len(y), -1), y.reshape(len(y), -1).astype(np.float64)
    with np.errstate(over="ignore"):
        error, spread = (
            np.average((guess - y) ** 2, axis=0, weights=weight)
            for guess in (predicted, np.average(y, axis=0, weights=weight))
        )
        return float(1 - np.divide(error, spread, out=np.sign(error), where=spread > 0).mean())
