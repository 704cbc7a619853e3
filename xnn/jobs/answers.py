"""A model's answers for some examples, and how good they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from xnn.digit_model import or_blank
from xnn.errors import XnnError
from xnn.model import Model
from xnn.scores import accuracy, r_squared
from xnn_data import Dataset


@dataclass(frozen=True, eq=False)
class Answers:
    """`confidence` is the probability given to each predicted class, or None for regression.

    It is 0 for a blank picture.
    """

    data: Dataset
    predicted: np.ndarray
    confidence: np.ndarray | None
    known_labels: np.ndarray | None  # of the same type as `predicted`

    @property
    def labels(self) -> np.ndarray:
        if self.known_labels is None:
            raise no_labels(self.data)
        return self.known_labels

    @property
    def is_regression(self) -> bool:
        return self.confidence is None

    @cached_property
    def classes(self) -> np.ndarray:
        """Those that occur, as a label or as an answer."""
        return np.union1d(self.labels, self.predicted)

    def score(self) -> float:
        """The fraction right, or R² for regression."""
        return (r_squared if self.is_regression else accuracy)(self.predicted, self.labels)

    def rmse(self) -> float:
        return float(np.sqrt(np.mean((self.predicted - self.labels) ** 2)))

    def scores(self) -> dict[str, float | None]:
        if self.is_regression:
            return {"accuracy": None, "r2": self.score(), "rmse": self.rmse()}
        return {"accuracy": self.score()}

    def class_numbers(self) -> np.ndarray:
        """Two rows of places in `classes`: of the labels, and of the answers."""
        return np.searchsorted(self.classes, [self.labels, self.predicted])

    def confusion(self) -> np.ndarray:
        """Counts by true class (rows) and answer (columns)."""
        counts = np.zeros((len(self.classes),) * 2, int)
        np.add.at(counts, tuple(self.class_numbers()), 1)
        return counts

    def mistakes(self) -> np.ndarray:
        """The rows answered wrongly, the worst first: the most confident, or the furthest off."""
        wrong = np.flatnonzero(self.predicted != self.labels)
        badness = abs(self.predicted - self.labels) if self.confidence is None else self.confidence
        return wrong[np.argsort(-badness[wrong], kind="stable")]

    def records(self) -> list[dict[str, Any]]:
        """One JSON object an example."""
        columns: dict[str, Any] = {"name": self.data.names}
        if self.known_labels is not None:
            columns["label"] = self.known_labels.tolist()
        columns["predicted"] = self.predicted.tolist()
        missing = [None] * len(self.data)
        columns["confidence"] = missing if self.confidence is None else self.confidence.tolist()
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return [row | {"predicted": "blank"} if row["confidence"] == 0 else row for row in rows]


def answer(model: Model, data: Dataset) -> Answers:
    if model.multilabel or (model.classes is None and len(model.layers[-1].biases) > 1):
        raise XnnError("this model gives several answers an example: use xnn.load in Python")
    if model.classes is None:
        values = None if data.y is None else numbers_of(data)
        return Answers(data, model.predict(data.x).astype(np.float64), None, values)
    probabilities, classes, labels = model.predict_proba(data.x), model.classes, None
    if data.y is not None:
        classes, labels = in_common(classes, data.y)
    best, confidence = classes[probabilities.argmax(axis=1)], probabilities.max(axis=1)
    return Answers(data, or_blank(best, confidence > 0), confidence, labels)


def in_common(classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both as numbers, or both as text.

    A file with only the labels 1 and 2 gives numbers, where one with "other" too gives text.
    """
    if (classes.dtype.kind in "biuf") == (labels.dtype.kind in "biuf"):
        return classes, labels
    spellings = {_value(name): name for name in classes.astype(str).tolist()}
    distinct, places = np.unique(labels, return_inverse=True)
    names = [spellings.get(_value(name), name) for name in distinct.astype(str).tolist()]
    return classes.astype(str), np.array(names)[places]


def labels_of(data: Dataset) -> np.ndarray:
    if data.y is None:
        raise no_labels(data)
    return data.y


def numbers_of(data: Dataset) -> np.ndarray:
    """The labels as the targets of a regression."""
    labels = labels_of(data)
    if labels.dtype.kind not in "biuf":
        row = next((row for row, text in enumerate(labels) if isinstance(_value(text), str)), 0)
        raise XnnError(f"{data.names[row]}: regression needs a number, not {str(labels[row])!r}")
    return labels.astype(np.float64)


def no_labels(data: Dataset) -> XnnError:
    return XnnError(f"{data.names[0]} has no label: give --labels, --label-field or --target")


def _value(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
