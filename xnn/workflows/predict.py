"""Using saved models: records of their predictions, and a ranking on one labelled set."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.inputs import name_of
from xnn.model.metrics import METRICS, check_metric, score_name
from xnn.model.predictions import Predictions
from xnn.options import Data, File, ReadingOptions
from xnn.workflows.sources import noting_unknown
from xnn_data import Dataset, as_digits

FORMULA_STARTS = ("=", "+", "-", "@")


def records_of(
    model: Model, predictions: Predictions, probabilities: bool, coverage: float | None
) -> list[dict[str, Any]]:
    """One JSON object an example, with every class's probability or an interval if asked."""
    records, columns = predictions.records(), {}
    if probabilities:
        columns["probability"] = model.predict_proba(predictions.data)
    if coverage is not None:
        columns["low"], columns["high"] = model.predict_interval(predictions.data, coverage)
    for name, column in columns.items():
        for record, value in zip(records, column.tolist(), strict=True):
            record[name] = value
    return records


def rank(
    models: dict[str, Model],
    source: Data,
    labels: File | None = None,
    metric: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> tuple[str, list[tuple[str, Predictions]]]:
    """The metric, and each model's name and predictions, the best first.

    Of a source with two parts, the test part is used.
    """
    (is_regression, *others) = {model.classes is None for model in models.values()}
    if others:
        raise XnnError("some of these models name classes and others predict values")
    metric = check_metric(metric or score_name(is_regression), is_regression)
    readings: dict[str, Dataset] = {}
    results = []
    for name, model in models.items():
        inputs = model.inputs
        key = repr(replace(inputs, stages=(), ranges=None))
        if key not in readings:
            first, test = inputs.read_split(source, labels, **reading)
            readings[key] = (
                test.noting(f"Using the test part of {source}.") if test and not labels else first
            )
        data = readings[key]
        if data.image_shape and np.array_equal(np.asarray(model.classes), range(10)):
            data = as_digits(data, name_of(source))
        results.append((name, model.predictions(noting_unknown(model.classes, data))))
    function, _, sign, _ = METRICS[metric]
    return metric, sorted(results, key=lambda result: -sign * function(result[1]))


def as_csv(records: Iterable[dict[str, Any]], columns: Sequence[str]) -> bytes:
    """Records as CSV. A quote mark goes before text that a spreadsheet would run."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(record[column]) for column in columns] for record in records)
    return text.getvalue().encode(errors="backslashreplace")


def _inert(cell: object) -> object:
    if isinstance(cell, str) and (cell.lstrip().startswith(FORMULA_STARTS) or cell[:1] in "\t\r"):
        return f"'{cell}"
    return cell
