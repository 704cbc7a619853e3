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
    truth, probability = (
        np.concatenate([np.stack([getattr(d, name) for d in p.decisions()], axis=1) for p in held])
        for name in ("truth", "probability")
    )
    weight = np.concatenate([np.ones(len(p.data)) if p.weight is None else p.weight for p in held])

    def best(chosen: np.ndarray | slice) -> list[float]:
        columns = zip(truth[chosen].T, probability[chosen].T, strict=True)
        return [Decision("", y, y, p, weight[chosen]).best_threshold(metric) for y, p in columns]

    every, overall = np.concatenate(rows), np.array(best(slice(None)))
    parts = np.random.default_rng(0).permutation(every.max() + 1) % PARTS
    others = (parts[every] != part for part in range(PARTS))
    by_part = np.array([best(one) if weight[one].any() else overall for one in others])
    decided = []
    for p, own in zip(held, rows, strict=True):
        outputs = replace(p.outputs, threshold=by_part[parts[own]])
        anew = Predictions.gather(p.data, outputs, [np.asarray(p.probabilities)], p.weight)
        decided.append(replace(anew, outputs=replace(outputs, threshold=overall)))
    return overall, decided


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
