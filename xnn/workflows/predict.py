"""Ranking saved models on one labelled set."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.inputs import name_of
from xnn.model.metrics import METRICS, check_metric, score_name
from xnn.model.predictions import Predictions
from xnn.options import Data, File, ReadingOptions
from xnn.workflows.sources import noting_unknown
from xnn_data import Dataset, as_digits


def rank(
    models: dict[str, Model],
    source: Data,
    labels: File | None = None,
    metric: str | None = None,
    weight: str | int | None = None,
    **reading: Unpack[ReadingOptions],
) -> tuple[str, list[tuple[str, Predictions]]]:
    """The metric, and each model's name and predictions, the best first.

    Of a source with two parts, the test part is used.
    """
    (is_regression, *others) = {model.classes is None for model in models.values()}
    if others:
        raise XnnError("some of these models name classes and others predict values")
    heads = [model.outputs.head for model in models.values()]
    metric = check_metric(metric or score_name(is_regression), is_regression, heads)
    readings: dict[str, Dataset] = {}
    results = []
    for name, model in models.items():
        inputs = model.inputs
        key = repr(replace(inputs, stages=(), ranges=None, typical=None))
        if key not in readings:
            first, test = inputs.read_split(source, labels, weight, **reading)
            readings[key] = (
                test.noting(f"Using the test part of {source}.") if test and not labels else first
            )
        data = readings[key]
        if data.image_shape and np.array_equal(np.asarray(model.classes), range(10)):
            data = as_digits(data, name_of(source))
        results.append((name, model.predictions(noting_unknown(model.classes, data))))
    function, _, sign, _ = METRICS[metric]
    return metric, sorted(results, key=lambda result: -sign * function(result[1]))
