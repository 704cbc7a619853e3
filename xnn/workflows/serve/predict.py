"""Reading what saved models are to answer, in parts if it is large; and ranking them on it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from xnn.errors import XnnError
from xnn.model import Inputs, Model
from xnn.model.inputs import name_of
from xnn.model.metrics import METRICS, check_metric, score_name, scores
from xnn.model.tally import Tally
from xnn.options import Data, File, ReadingOptions
from xnn.workflows.prepare.rows import UnknownLabels, noting_unknown
from xnn_data import DataError, Dataset, as_digits
from xnn_data.notes import PartNotes
from xnn_data.request import Request
from xnn_data.table_files import open_table, read_in_parts

LEAST_VALUES = 2**23  # of a table that is answered a part at a time


class Parts:
    """The examples in a `source` as the `inputs` take them: in parts if `is_large`, else as one.

    They may be gone through several times. The `notes` are those of the latest time. A large
    table is read with any `others` of `load_dataset`'s options too.
    """

    def __init__(
        self, inputs: Inputs, source: Data, reading: ReadingOptions, **others: Any
    ) -> None:
        self._inputs, self._source, self._notes = inputs, source, PartNotes()
        self._reading = reading
        self._request = Request(**{"labelled": False, **reading, **others}, schema=inputs.schema)
        is_table = inputs.schema and not inputs.image_shape
        self._table = open_table(source, self._request, LEAST_VALUES) if is_table else None
        self._whole: Dataset | None = None

    @property
    def is_large(self) -> bool:
        return self._table is not None

    @property
    def notes(self) -> list[str]:
        return list(self._whole.notes if self._whole else self._notes)

    def read(self, title: str) -> Iterator[Dataset]:
        """The parts, under a progress bar with this `title`."""
        if self._table is None:
            self._whole = self._whole or self._inputs.read(self._source, **self._reading)
            yield self._whole
            return
        self._notes = PartNotes()
        for part in read_in_parts(self._table, self._request, title, self._notes):
            yield self._inputs.conform(part, name_of(self._source))


class Scored(NamedTuple):
    """A model's `scores` on so many `examples`, and the notes about those."""

    name: str
    scores: dict[str, float | None]
    examples: int
    notes: list[str]


def rank(
    models: dict[str, Model],
    source: Data,
    labels: File | None = None,
    metric: str | None = None,
    weight: str | int | None = None,
    **reading: Unpack[ReadingOptions],
) -> tuple[str, list[Scored]]:
    """The metric, and each model's scores, the best first.

    Of a source with two parts, the test part is used.
    """
    (is_regression, *others) = {model.classes is None for model in models.values()}
    if others:
        raise XnnError("some of these models name classes and others predict values")
    heads = [model.outputs.head for model in models.values()]
    metric = check_metric(metric or score_name(is_regression), is_regression, heads)
    has_own_labels = labels is None and not reading.keys() & {"label_field", "label_word"}
    readings: dict[str, Dataset] = {}
    results = []
    for name, model in models.items():
        inputs = model.inputs
        parts = Parts(inputs, source, reading, labelled=True, weight=weight)
        if has_own_labels and parts.is_large:
            results.append(_scored_in_parts(name, model, parts, source))
            continue
        key = repr(replace(inputs, stages=(), ranges=None, typical=None))
        if key not in readings:
            first, test = inputs.read_split(source, labels, weight, **reading)
            readings[key] = (
                test.noting(f"Using the test part of {source}.") if test and not labels else first
            )
        data = readings[key]
        if data.image_shape and np.array_equal(np.asarray(model.classes), range(10)):
            data = as_digits(data, name_of(source))
        data = noting_unknown(model.classes, data)
        results.append(Scored(name, scores(model.predictions(data)), len(data), list(data.notes)))

    def demerit(result: Scored) -> float:
        value = result.scores[metric]
        return np.inf if value is None else -METRICS[metric].sign * value

    return metric, sorted(results, key=demerit)


def _scored_in_parts(name: str, model: Model, parts: Parts, source: Data) -> Scored:
    tally, unknown = Tally(), UnknownLabels(model.classes)
    for part in parts.read("Evaluating"):
        unknown.add(part)
        tally.add(model.predictions(part))
    if not tally.examples:
        raise DataError(source, "has no row with a target and a weight above 0")
    return Scored(name, tally.scores(), tally.examples, parts.notes + unknown.notes)
