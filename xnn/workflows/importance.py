"""Which columns matter: how much worse held-out predictions get when one is shuffled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xnn.model import Model
from xnn.model.metrics import METRICS
from xnn.model.predictions import Predictions, labels_only
from xnn.preprocessing import sources_after
from xnn_backends import Backend

MOST_COLUMNS = 300
MOST_ROWS, MOST_PREDICTIONS = 2000, 30_000


class HeldOut(NamedTuple):
    """A model, and some prepared inputs and labels that it did not train on."""

    model: Model
    x: np.ndarray
    y: np.ndarray


def importance_metric(is_regression: bool) -> str:
    return "r2" if is_regression else "log_loss"


def permutation_importance(
    parts: Sequence[HeldOut], seed: int, backend: Backend
) -> dict[str, float]:
    """How much the metric worsens for each column, the most first; empty for too many columns."""
    inputs, outputs = parts[0].model.inputs, parts[0].model.outputs
    sources = sources_after(inputs.stages, np.array([one.source for one in inputs.columns]))
    names = list(dict.fromkeys(sources.tolist()))
    if len(names) > MOST_COLUMNS:
        return {}
    random = np.random.default_rng(seed)
    most = max(min(MOST_ROWS, MOST_PREDICTIONS // len(names)) // len(parts), 2)
    results, labels = [], []
    for model, x, y in parts:
        rows = random.permutation(len(x))[:most]
        copies = np.repeat(x[rows][None], 1 + len(names), axis=0)  # the first stays as it is
        for copy, name in zip(copies[1:], names, strict=True):
            copy[:, sources == name] = np.roll(copy[:, sources == name], 1, axis=0)
        means = model.run(np, backend, copies.reshape(-1, x.shape[1]).astype(model.dtype), 1)[0]
        decoded = model.decode(np, model.activate(np, means))
        results.append(decoded.reshape(len(copies), len(rows), -1))
        labels.append(y[rows])
    data = labels_only(np.concatenate(labels))
    function, _, sign, _ = METRICS[importance_metric(outputs.classes is None)]
    usual, *others = (
        sign * function(Predictions.gather(data, outputs, [one])) for one in np.hstack(results)
    )
    losses = {name: usual - value for name, value in zip(names, others, strict=True)}
    return dict(sorted(losses.items(), key=lambda item: -item[1]))
