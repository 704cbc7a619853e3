"""Matching the labels of some examples to the classes or the values of a task."""

from dataclasses import replace

import numpy as np

from xnn.errors import XnnError
from xnn.model import Outputs
from xnn.model.predictions import find_classes, in_common, labels_of, numbers_of
from xnn_data import Dataset


def as_learnt(outputs: Outputs, data: Dataset) -> Dataset:
    """Training `data` with its labels as the `outputs` take them. A new class is refused."""
    if outputs.classes is None:
        return replace(data, y=numbers_of(data))
    if outputs.multilabel:
        outputs.encode(labels_of(data), np.float32)  # refuses all but 0s and 1s
        return data
    names, labels = in_common(outputs.classes, labels_of(data))
    places, is_known = find_classes(names, labels)
    if not is_known.all():
        row = int(is_known.argmin())
        raise XnnError(
            f"{data.names[row]}: the label {labels[row].item()!r} is new, but the model keeps its "
            f"{outputs}"
        )
    return replace(data, y=outputs.classes[places])


def as_scored(outputs: Outputs, data: Dataset) -> Dataset:
    """Validation or test `data` as the `outputs` take it. A new class only gets a note."""
    if outputs.classes is None:
        return as_learnt(outputs, data)
    unknown = UnknownLabels(outputs.classes)
    unknown.add(data)
    return replace(data, notes=(*data.notes, *unknown.notes))


class UnknownLabels:
    """Counts the labels that are not among some `classes`, over any number of datasets."""

    def __init__(self, classes: np.ndarray | None) -> None:
        self._classes, self._count, self._total, self._first = classes, 0, 0, ""

    def add(self, data: Dataset) -> None:
        if self._classes is None or data.y is None or data.y.ndim > 1:
            return
        classes, labels = in_common(self._classes, data.y)
        rows = np.flatnonzero(~np.isin(labels, classes))
        if len(rows) and not self._count:
            self._first = f"{labels[rows[0]].item()!r} at {data.names[rows[0]]}"
        self._count, self._total = self._count + len(rows), self._total + len(data)

    @property
    def notes(self) -> list[str]:
        share = f"{self._count:,} of {self._total:,}"
        note = f"Labels that were not met in training count as wrong: {share}, first {self._first}."
        return [note] if self._count else []
