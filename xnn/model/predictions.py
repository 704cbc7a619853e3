"""A model's predictions for some examples, beside their labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.errors import XnnError
from xnn.model.decisions import Decision
from xnn.model.outputs import BLANK, Outputs, or_blank
from xnn.preprocessing import has_missing, known_mean
from xnn_data import Dataset
from xnn_data.dataset import NumberedNames

MOST_PROBABILITIES = 2**26  # to keep for all examples and classes


@dataclass(frozen=True, eq=False)
class Predictions:
    """`confidence` is the probability of each predicted class: 0 for a blank picture, and None
    for regression and multilabel models. `likelihood` is that of each true class, and `squares`
    the sum of an example's squared probabilities. The `weight` is by default the data's own.
    """

    data: Dataset
    outputs: Outputs
    predicted: np.ndarray
    known_labels: np.ndarray | None  # of the same type as `predicted`
    confidence: np.ndarray | None = None
    likelihood: np.ndarray | None = None
    squares: np.ndarray | None = None
    probabilities: np.ndarray | None = None  # None if they would be too many
    weight: np.ndarray | None = None

    @classmethod
    def gather(
        cls,
        data: Dataset,
        outputs: Outputs,
        parts: Iterable[np.ndarray],
        weight: np.ndarray | None = None,
    ) -> "Predictions":
        """The predictions for `data`, collected from its decoded outputs a part at a time."""
        classes, labels = outputs.classes, data.y
        weight = data.weight if weight is None else np.asarray(on_host(weight), np.float64)
        if classes is None or outputs.multilabel:
            predicted, whole = np.concatenate(list(parts)), None
            if classes is None:
                predicted = predicted[:, 0] if predicted.shape[1] == 1 else predicted
                labels = None if labels is None else numbers_of(data)
            else:
                predicted, whole = outputs.choose(np, predicted), predicted
            labels = None if labels is None else _shaped_like(predicted, labels)
            return cls(data, outputs, predicted, labels, probabilities=whole, weight=weight)

        places, is_known = np.zeros(len(data), int), np.zeros(len(data), bool)
        if labels is not None:
            classes, labels = in_common(classes, _shaped_like(places, labels))
            places, is_known = find_classes(classes, labels)
        columns, kept, start = [], [], 0
        for part in parts:
            rows, best = np.arange(len(part)), outputs.choose(np, part)
            likelihood = part[rows, places[start + rows]] * is_known[start + rows]
            columns.append((best, part[rows, best], likelihood, np.vecdot(part, part)))
            if len(data) * len(classes) <= MOST_PROBABILITIES:
                kept.append(part)
            start += len(part)
        best, confidence, likelihood, squares = map(np.concatenate, zip(*columns, strict=True))
        predicted = or_blank(classes[best], confidence > 0)
        whole = np.concatenate(kept) if kept else None
        return cls(data, outputs, predicted, labels, confidence, likelihood, squares, whole, weight)

    @property
    def labels(self) -> np.ndarray:
        return labels_of(self.data) if self.known_labels is None else self.known_labels

    @property
    def is_regression(self) -> bool:
        return self.outputs.classes is None

    @cached_property
    def missing(self) -> np.ndarray | None:
        """Which entries of several targets have no label; None if all have one."""
        return np.isnan(self.labels) if has_missing(self.labels) else None

    def means(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean of each target's `values`, over the examples that have that target."""
        return np.atleast_1d(known_mean(values, self.weight, self.labels))

    def mean(self, values: np.ndarray) -> float:
        """The mean of those `means`, among the targets that some example has."""
        return self.over_targets(self.means(values))

    def over_targets(self, values: np.ndarray) -> float:
        """The mean of one value for each target, without the targets that no example has."""
        return float(np.mean(values if self.missing is None else values[~self.missing.all(axis=0)]))

    @cached_property
    def classes(self) -> np.ndarray:
        """The classes that occur, as a label or as a prediction."""
        return np.union1d(self.labels, self.predicted)

    def decisions(self) -> Iterator[Decision]:
        """The positive one of two classes; or else each class, against the rest.

        A label's decision is over the examples that have that label.
        """
        outputs, probabilities = self.outputs, self.probabilities
        assert outputs.classes is not None
        classes, labels, predicted = outputs.classes, self.labels, self.predicted
        if not outputs.multilabel:  # places compare many times quicker than text
            classes = in_common(classes, labels)[0]
            found = (find_classes(classes, one) for one in (labels, predicted))
            labels, predicted = (np.where(is_known, places, -1) for places, is_known in found)
        for place in [outputs.positive] if outputs.is_binary else range(len(classes)):
            rows = slice(None) if self.missing is None else ~self.missing[:, place]
            if outputs.multilabel:
                truth, said = labels[rows, place] == 1, predicted[rows, place] == 1
            else:
                truth, said = labels == place, predicted == place
            own = None if probabilities is None else probabilities[rows, place].copy()
            weight = None if self.weight is None else self.weight[rows]
            yield Decision(str(classes[place]), truth, said, own, weight)

    def class_numbers(self) -> np.ndarray:
        """Two rows of places in `classes`: of the labels, and of the predictions."""
        return np.searchsorted(self.classes, [self.labels, self.predicted])

    def confusion(self) -> np.ndarray:
        """Counts by true class (rows) and predicted class (columns)."""
        counts = np.zeros((len(self.classes),) * 2, int)
        np.add.at(counts, tuple(self.class_numbers()), 1)
        return counts

    def mistakes(self) -> np.ndarray:
        """The rows that are classed wrongly, the most confident first."""
        wrong = np.flatnonzero(self.predicted != self.labels)
        return wrong[np.argsort(-np.asarray(self.confidence)[wrong], kind="stable")]

    def records(self) -> list[dict[str, Any]]:
        """One JSON object an example."""
        columns: dict[str, Any] = {"name": self.data.names}
        if self.known_labels is not None:
            columns["label"] = self.known_labels.tolist()
            if self.missing is not None:  # JSON has no NaN
                columns["label"] = np.where(self.missing, np.array(None), self.labels).tolist()
        columns["predicted"] = self.predicted.tolist()
        missing = [None] * len(self.data)
        columns["confidence"] = missing if self.confidence is None else self.confidence.tolist()
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return [row | {"predicted": BLANK} if row["confidence"] == 0 else row for row in rows]


def labels_only(y: np.ndarray, weight: np.ndarray | None = None) -> Dataset:
    """A dataset of no columns, by which to score predictions against `y`."""
    return Dataset(np.empty((len(y), 0)), y, NumberedNames("row ", range(len(y))), weight=weight)


def labels_of(data: Dataset) -> np.ndarray:
    if data.y is None:
        raise XnnError(f"{data.names[0]} has no label: give --labels, --label-field or --target")
    return data.y


def numbers_of(data: Dataset) -> np.ndarray:
    """The labels as the targets of a regression."""
    labels = labels_of(data)
    if labels.dtype.kind not in "biuf":
        for row, text in enumerate(labels.reshape(len(labels), -1).tolist()):
            if words := [one for one in text if isinstance(_value(one), str)]:
                raise XnnError(f"{data.names[row]}: regression needs a number, not {words[0]!r}")
    return labels.astype(np.float64, copy=False)


def in_common(classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays of labels in one type: both as numbers, or both as text.

    A file with only the labels 1 and 2 gives numbers, where one with "other" too gives text.
    """
    if (classes.dtype.kind in "biuf") == (labels.dtype.kind in "biuf"):
        return classes, labels
    spellings = {_value(name): name for name in classes.astype(str).tolist()}
    distinct, places = np.unique(labels, return_inverse=True)
    names = [spellings.get(_value(name), name) for name in distinct.astype(str).tolist()]
    return classes.astype(str), np.array(names)[places]


def find_classes(classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's place in `classes`, and whether it is one of them at all."""
    order = np.argsort(classes)
    places = order[np.searchsorted(classes[order], labels).clip(max=len(order) - 1)]
    return places, classes[places] == labels


def _shaped_like(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    if y.size != predicted.size or len(y) != len(predicted) or not y.size:
        raise XnnError(f"the labels have shape {y.shape}, the predictions {predicted.shape}")
    return y.reshape(predicted.shape)


def _value(text: str) -> float | str:
    try:
        return float({"true": "1", "false": "0"}.get(str(text).casefold(), text))
    except ValueError:
        return text
