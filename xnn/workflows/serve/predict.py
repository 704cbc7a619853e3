"""Reading what saved models are to answer, in parts if it is large; and ranking them on it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Unpack

import numpy as np

from xnn.errors import XnnError
from xnn.model import Inputs, Model
from xnn.model.drift import Moved
from xnn.model.inputs import name_of
from xnn.model.metrics import METRICS, check_metric, score_name, scores, usual_metric
from xnn.model.predictions import Predictions
from xnn.model.tally import Tally
from xnn.options import Data, File, ReadingOptions
from xnn.workflows.prepare.targets import UnknownLabels
from xnn_data import DataError, Dataset, as_digits
from xnn_data.notes import PartNotes
from xnn_data.request import Request
from xnn_data.table_files import open_table, read_in_parts

LEAST_VALUES = 2**23  # A table with more values is answered a part at a time.
BLOCKS, CLEAR = 20, 2.1  # of a jackknife; and its standard errors that chance exceeds once in 20
TEST_PART = "Using the test part of {}."


class Parts:
    """The examples in a `source` as the `inputs` take them: in one part, unless it is large.

    They may be read several times. If they are `labelled`, and the source has a test part, that
    part is read.
    """

    def __init__(
        self,
        inputs: Inputs,
        source: Data,
        reading: ReadingOptions,
        labels: File | None = None,
        weight: str | int | None = None,
        labelled: bool = False,
    ) -> None:
        self.inputs, self.source, self._reading = inputs, source, reading
        self._request = Request(
            labels, **reading, schema=inputs.schema, labelled=labelled, weight=weight
        )
        self.notes: Iterable[str] = ()  # about the latest reading
        is_table = inputs.schema and not inputs.image_shape
        may_split = is_table and (not labelled or self._request.wants_own_labels)
        self._table = open_table(source, self._request, LEAST_VALUES) if may_split else None
        self._is_test = False
        if may_split and labelled:  # A small test part spares reading a large training part.
            least = 0 if self._table else LEAST_VALUES
            test = open_table(source, self._request, least, "test")
            self._table, self._is_test = test or self._table, test is not None

    @property
    def is_large(self) -> bool:
        return self._table is not None

    def read(self, title: str) -> Iterator[Dataset]:
        """The parts, under a progress bar with this `title`."""
        if self._table is None:
            self.notes = self._whole.notes
            yield self._whole
            return
        self.notes = notes = PartNotes()
        for part in read_in_parts(self._table, self._request, title, notes):
            yield self.inputs.conform(part, name_of(self.source))
        self.notes = [*notes, TEST_PART.format(self.source)] if self._is_test else notes

    @cached_property
    def _whole(self) -> Dataset:
        source, labels, weight = self.source, self._request.labels, self._request.weight
        if not self._request.labelled:
            return self.inputs.read(source, **self._reading)
        first, test = self.inputs.read_split(source, labels, weight, **self._reading)
        return test.noting(TEST_PART.format(source)) if test and not labels else first


class Scored(NamedTuple):
    """A model's `scores` on so many `examples`, the notes about those, and the columns that moved.

    The `predictions` are kept unless the examples were read in parts.
    """

    name: str
    scores: dict[str, float | None]
    examples: int
    notes: list[str]
    moved: dict[str, Moved]
    predictions: Predictions | None = None


def rank(
    models: dict[str, Model],
    source: Data,
    labels: File | None = None,
    metric: str | None = None,
    weight: str | int | None = None,
    **reading: Unpack[ReadingOptions],
) -> tuple[str, list[Scored]]:
    """The metric, and each model's scores, the best first.

    By default the metric is the one that training led with. If the source has a test part, that is
    the one scored.
    """
    (is_regression, *others) = {model.classes is None for model in models.values()}
    if others:
        raise XnnError("some of these models name classes and others predict values")
    heads = [model.outputs.head for model in models.values()]
    metric = metric and check_metric(metric, is_regression, heads)
    readings: dict[str, Parts] = {}  # Models that read the source alike share one reading.
    results = []
    for name, model in models.items():
        key = repr(replace(model.inputs, stages=(), ranges=None, typical=None))
        if key not in readings:
            readings[key] = Parts(model.inputs, source, reading, labels, weight, labelled=True)
        results.append(_scored(name, model, readings[key]))
    names = [model.training.get("leading_metric") for model in models.values()]
    names += [usual_metric(one.predictions) for one in results[:1] if one.predictions]
    defined = (n for n in filter(None, names) if all(r.scores.get(n) is not None for r in results))
    chosen = metric or next(defined, score_name(is_regression))

    def demerit(result: Scored) -> float:
        value = result.scores[chosen]
        return np.inf if value is None else -METRICS[chosen].sign * value

    return chosen, sorted(results, key=demerit)


def differ_clearly(first: Scored, second: Scored, metric: str) -> bool | None:
    """Whether two models' scores differ by more than the noise of these examples; None if unknown.

    The noise is the jackknife's: each of some random blocks of examples is left out in turn.
    """
    pair = [one.predictions for one in (first, second) if one.predictions]
    if len(pair) < 2 or first.examples != second.examples or first.examples < BLOCKS:
        return None
    blocks, function = (
        np.random.default_rng(0).permutation(first.examples) % BLOCKS,
        METRICS[metric].function,
    )

    def difference(is_kept: np.ndarray) -> float:
        a, b = (replace(p, weight=is_kept * (1.0 if p.weight is None else p.weight)) for p in pair)
        return function(a) - function(b)

    error = np.sqrt(BLOCKS - 1) * np.nanstd([difference(blocks != n) for n in range(BLOCKS)])
    return bool(abs(difference(blocks >= 0)) > CLEAR * error)


def _scored(name: str, model: Model, parts: Parts) -> Scored:
    tally, unknown, moved = Tally(), UnknownLabels(model.classes), dict[str, Moved]()

    def keep(column: Moved) -> None:
        moved[model.inputs.columns[column.place].source] = column

    model = replace(model, on_drift=keep)
    for data in parts.read("Evaluating"):
        if data.image_shape and np.array_equal(np.asarray(model.classes), range(10)):
            data = as_digits(data, name_of(parts.source))
        unknown.add(data)
        predictions = model.predictions(data)
        if not parts.is_large:  # With every row at hand, the areas under curves are exact.
            notes = [*data.notes, *unknown.notes]
            return Scored(name, scores(predictions), len(data), notes, moved, predictions)
        tally.add(predictions)
    if not tally.examples:
        raise DataError(parts.source, "has no row with a target and a weight above 0")
    return Scored(name, tally.scores(), tally.examples, [*parts.notes, *unknown.notes], moved)
