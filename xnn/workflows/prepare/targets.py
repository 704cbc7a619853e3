"""What a target column holds, and how its labels match a task's classes or values."""

from dataclasses import replace

import numpy as np

from xnn.errors import XnnError
from xnn.model import Outputs
from xnn.model.predictions import find_classes, in_common, labels_of, numbers_of
from xnn_data import Dataset
from xnn_data.schema import DURATION, targets_of
from xnn_data.tables.names import CLASS_NAMES

FEW_CLASSES, MOST_UNORDERED = 20, 10
SAMPLE_ENTRIES, MOST_VALUES = 2**21, 200
LEAST_SIGNAL = 3.0  # in standard errors, of the differences between the values' mean rows
LEAST_LIKENESS = 0.6, 0.35  # of the mean rows of values that lie one apart, and two
LEAST_GROWTH = 0.55  # Kendall's τ, of the steps between the values against their order
TAIL, MOST_WILD = 30, 3  # the values whose spacing describes a tail; and how many may be wild
LEAST_GAP, LEAST_GAPS = np.log(3), 7.0  # as a logarithm, and in the tail's own steps


def looks_like_regression(data: Dataset) -> bool:
    """Whether the labels are quantities rather than the names of classes.

    Whole numbers are classes if they label images, are declared or named so, or repeat and are at
    most ten. More are quantities if they lie further apart as they grow, or if neighbouring values
    have like rows.
    """
    labels, columns = labels_of(data), targets_of(data.schema) if data.schema else []
    if (
        labels.dtype.kind == "f"
        or labels.ndim > 1
        or any(c.get("unit") == DURATION for c in columns)
    ):
        return True
    if labels.dtype.kind not in "iu" or data.image_shape:
        return False
    if any(column.get("kind") == "category" for column in columns):
        return False
    values, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if counts.mean() < 2:
        return bool(abs(values).max() > FEW_CLASSES or len(values) > MOST_UNORDERED)
    if len(values) <= MOST_UNORDERED or "".join(data.targets).casefold() in CLASS_NAMES:
        return False
    if _thin_out(values):
        return True
    if (is_ordered := _neighbours_are_alike(data, places)) is not None:
        return is_ordered
    is_numbered = values[0] in (0, 1) and values[-1] - values[0] + 1 == len(values)
    none_is_rare = 4 * counts.min() >= counts.mean()
    return not (none_is_rare and (is_numbered or len(values) <= FEW_CLASSES))


def _thin_out(values: np.ndarray) -> bool:
    """Whether the steps between sorted `values` grow with them, as the sizes of packs do.

    Codes are spaced evenly, or in blocks, or with a few far ones such as 99.
    """
    steps = np.diff(values.astype(float))[:: -(-len(values) // MOST_VALUES)]
    growth = np.sign(steps - steps[:, None])[np.triu_indices(len(steps), 1)]
    return bool(growth.mean() > LEAST_GROWTH)


def _neighbours_are_alike(data: Dataset, places: np.ndarray) -> bool | None:
    """Whether the mean row changes gradually from each value to the next, numbered by `places`.

    None if the mean rows do not differ beyond chance, or are too many to be classes by that.
    """
    if places.max() >= MOST_VALUES and 4 * np.bincount(places).min() < len(places) / places.max():
        return None
    count = max(SAMPLE_ENTRIES // data.rows.shape[1], 500)
    rows = np.sort(np.random.default_rng(0).permutation(len(places))[:count])
    with np.errstate(all="ignore"):
        x = np.nan_to_num(np.asarray(data.rows[rows], np.float64), posinf=0, neginf=0)
        x = np.nan_to_num((x - x.mean(axis=0)) / x.std(axis=0)).clip(-4, 4)
    _, places, counts = np.unique(places[rows], return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), x.shape[1]))
    np.add.at(sums, places, x - x.mean(axis=0))
    # Divided by the root of its count, each value's sum has the same noise.
    means, noise = sums / np.sqrt(counts)[:, None], x.var(axis=0) * (len(counts) - 1)
    excess = (means**2).sum(axis=0) - noise
    differs = excess > LEAST_SIGNAL * noise * np.sqrt(2 / (len(counts) - 1))
    if not differs.any() or excess[differs].sum() < noise[differs].sum():
        return None
    means = means[:, differs]
    likeness = [np.sum(means[apart:] * means[:-apart]) / excess[differs].sum() for apart in (1, 2)]
    return bool(np.all(np.array(likeness) > LEAST_LIKENESS))


def wild_rows(y: np.ndarray) -> np.ndarray:
    """The rows of the few values of `y` that lie far beyond all others, as mistyped ones do.

    The gap before them is measured against the tail's own steps (Hill's estimate of its weight), so
    that the largest values of a heavy tail stay.
    """
    found = [np.empty(0, np.intp)]
    for column in y.reshape(len(y), -1).T:
        if not (known := int(np.count_nonzero(~np.isnan(column)))):
            continue
        distances = np.nan_to_num(abs(column - np.nanmedian(column)))
        most = max(MOST_WILD, known // 1000)
        tail = min(int(np.count_nonzero(distances)) - most - 1, max(TAIL, 3 * most), known // 3)
        if tail < 5:
            continue
        rows = np.argpartition(-distances, most + tail)[: most + tail + 1]
        rows = rows[np.argsort(-distances[rows], kind="stable")]
        logs = np.log(distances[rows])
        for count in range(most, 0, -1):
            step = np.mean(logs[count : count + tail] - logs[count + tail])
            if logs[count - 1] - logs[count] > max(LEAST_GAP, LEAST_GAPS * max(step, 0.1)):
                found.append(rows[:count])
                break
    return np.unique(np.concatenate(found))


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
