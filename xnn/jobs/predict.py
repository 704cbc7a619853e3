"""Using saved models: predictions, and a ranking on one labelled set."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.jobs.answers import Answers, answer, in_common
from xnn.jobs.sources import Form, Source, load_as
from xnn.model import Model
from xnn_data import Dataset, as_digits

FORMULA_STARTS = ("=", "+", "-", "@")


def predict(model: Model, sources: Sequence[Source]) -> list[Answers]:
    """The model's answers for each source."""
    form = Form.of_model(model)
    return [answer(model, load_as(form, source, labelled=False)) for source in sources]


def rank(models: dict[str, Model], source: Source) -> list[tuple[str, Answers]]:
    """Each model's name and answers, the best first. Of a split source the test part is used."""
    if len({model.classes is None for model in models.values()}) > 1:
        raise XnnError("some of these models name classes and others predict values")
    readings: dict[str, Dataset] = {}
    results = []
    for name, model in models.items():
        form = Form.of_model(model)
        if repr(form) not in readings:
            readings[repr(form)] = load_as(form, source, labelled=True, part="test")
        data = readings[repr(form)]
        if data.image_shape and np.array_equal(np.asarray(model.classes), range(10)):
            data = as_digits(data, source.path)
        results.append((name, answer(model, noting_unknown(model.classes, data))))
    return sorted(results, key=lambda result: -result[1].score())


def noting_unknown(classes: np.ndarray | None, data: Dataset) -> Dataset:
    """`data`, with a note if some of its labels are not among `classes`."""
    if classes is None or data.y is None:
        return data
    classes, labels = in_common(classes, data.y)
    rows = np.flatnonzero(~np.isin(labels, classes))
    if not len(rows):
        return data
    return data.noting(
        f"Labels that were not met in training count as wrong: {len(rows):,} of {len(data):,}, "
        f"first {labels[rows[0]].item()!r} at {data.names[rows[0]]}."
    )


def as_csv(
    records: Iterable[dict[str, Any]], columns: Sequence[str] = ("name", "predicted", "confidence")
) -> bytes:
    """Records as CSV. A quote mark goes before text that a spreadsheet would run."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_inert(record[column]) for column in columns] for record in records)
    return text.getvalue().encode(errors="backslashreplace")


def _inert(cell: object) -> object:
    if isinstance(cell, str) and (cell.lstrip().startswith(FORMULA_STARTS) or cell[:1] in "\t\r"):
        return f"'{cell}"
    return cell
