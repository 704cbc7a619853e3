"""Choosing the probability from which a class is predicted, on rows that were held out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.model import Outputs
from xnn.model.decisions import Decision
from xnn.model.predictions import Predictions

PARTS = 5


def best_thresholds(
    held: Sequence[Predictions], rows: Sequence[np.ndarray], metric: str
) -> tuple[np.ndarray, list[Predictions]]:
    """The best threshold of each decision over all the `held` predictions, and those made anew.

    A threshold is learnt from labels too. So the `rows` are dealt into parts, and each part is
    decided by the threshold that is best for the others.
    """
    truth, probability = map(np.concatenate, zip(*map(_columns, held), strict=True))
    weight = np.concatenate([np.ones(len(p.data)) if p.weight is None else p.weight for p in held])

    def best(chosen: np.ndarray | bool) -> list[float]:
        thresholds = []
        for y, p in zip(truth.T, probability.T, strict=True):
            own = chosen & ~np.isnan(y)
            is_true = y[own] == 1
            thresholds.append(
                Decision("", is_true, is_true, p[own], weight[own]).best_threshold(metric)
            )
        return thresholds

    every, overall = np.concatenate(rows), np.array(best(True))
    parts = np.random.default_rng(0).permutation(every.max() + 1) % PARTS
    others = (parts[every] != part for part in range(PARTS))
    by_part = np.array([best(one) if weight[one].any() else overall for one in others])
    decided = []
    for p, own in zip(held, rows, strict=True):
        outputs = replace(p.outputs, threshold=by_part[parts[own]])
        anew = Predictions.gather(p.data, outputs, [np.asarray(p.probabilities)], p.weight)
        decided.append(replace(anew, outputs=replace(outputs, threshold=overall)))
    return overall, decided


def _columns(p: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """The truth, which is NaN if it is missing, and the probability: a column for each decision."""
    if p.outputs.multilabel:
        return p.labels, np.asarray(p.probabilities)
    [decision] = p.decisions()
    return decision.truth[:, None], np.asarray(decision.probability)[:, None]


def decision_summary(outputs: Outputs) -> dict[str, Any]:
    """The `positive` one of two classes, and the `threshold`: one number, or one for each label."""
    classes, threshold = outputs.classes, outputs.threshold
    positive = (
        classes.tolist()[outputs.positive] if classes is not None and outputs.is_binary else None
    )
    if threshold is None:
        return {"positive": positive, "threshold": None}
    return {
        "positive": positive,
        "threshold": threshold.tolist() if outputs.multilabel else threshold.item(),
    }
