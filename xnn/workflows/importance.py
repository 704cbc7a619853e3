"""Which columns matter: how much worse held-out predictions get when one is shuffled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xnn.arrays import on_host
from xnn.model import Inputs, Model
from xnn.model.metrics import METRICS
from xnn.model.predictions import Predictions, labels_only
from xnn_data import input_columns

MOST_COLUMNS = 300
MOST_ROWS, MOST_PREDICTIONS = 2000, 30_000


class HeldOut(NamedTuple):
    """A model, and some prepared inputs and labels that it did not train on."""

    model: Model
    x: np.ndarray
    y: np.ndarray


def importance_metric(is_regression: bool) -> str:
    return "r2" if is_regression else "log_loss"


def permutation_importance(parts: Sequence[HeldOut], seed: int) -> dict[str, float]:
    """How much the metric worsens for each column, the most first; empty for too many columns."""
    outputs, sources = parts[0].model.outputs, _sources(parts[0].model.inputs)
    names = list(dict.fromkeys(sources.tolist()))
    if len(names) > MOST_COLUMNS:
        return {}
    random = np.random.default_rng(seed)
    most = max(min(MOST_ROWS, MOST_PREDICTIONS // len(names)) // len(parts), 2)
    results, labels = [], []
    for model, x, y in parts:
        rows = random.permutation(len(x))[:most]
        copies = np.repeat(
            on_host(x[rows])[None], 1 + len(names), axis=0
        )  # the first stays as it is
        for copy, name in zip(copies[1:], names, strict=True):
            copy[:, sources == name] = np.roll(copy[:, sources == name], 1, axis=0)
        bare = replace(model, inputs=Inputs(x.shape[1]))
        decoded = np.concatenate(list(bare.decoded(copies.reshape(-1, x.shape[1]))))
        results.append(decoded.reshape(len(copies), len(rows), -1))
        labels.append(y[rows])
    data = labels_only(np.concatenate(labels))
    function, _, sign, _ = METRICS[importance_metric(outputs.classes is None)]
    usual, *others = (
        sign * function(Predictions.gather(data, outputs, [one])) for one in np.hstack(results)
    )
    losses = {name: usual - value for name, value in zip(names, others, strict=True)}
    return dict(sorted(losses.items(), key=lambda item: -item[1]))


def _sources(inputs: Inputs) -> np.ndarray:
    """The name of the table's column behind each column of the prepared matrix."""
    names = [f"input {place}" for place in range(inputs.width)]
    if inputs.schema:
        names = [column.source for column in input_columns(inputs.schema)]
    looked_up = [names[one.column] for one in inputs.lookups for _ in range(one.table.shape[1])]
    return np.array(names + looked_up)
