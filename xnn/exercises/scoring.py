"""Testing several models that differ only in their weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xnn.model import Model
from xnn.model.predictions import Predictions
from xnn.preprocessing import chain
from xnn_backends import Backend
from xnn_data import Dataset


def predictions_of(models: Sequence[Model], data: Dataset, backend: Backend) -> list[Predictions]:
    """Each model's `predictions`, with every member's features computed once for all of them."""
    first = models[0]
    x = first.inputs.prepare(np, data.x, first.dtype)
    outputs: list[list[tuple[np.ndarray]]] = [[] for _ in models]
    for number, member in enumerate(first.members):
        stages = member.preprocessing
        features = backend.get(backend.map(*chain(stages), x)) if stages else x
        for model, own in zip(models, outputs, strict=True):
            bare = replace(model, members=(replace(model.members[number], preprocessing=()),))
            own.append((np.concatenate(list(bare.forward(features))),))
    written = x.any(axis=1, keepdims=True) if first.inputs.digits else True
    decoded = (first.decode(np, *first.mean(iter(own))) * written for own in outputs)
    return [Predictions.gather(data, first.outputs, [each]) for each in decoded]
