"""Reading the sets of examples that a workflow is given."""

from dataclasses import replace
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.images.frames import frame_of, holds_frames, in_frames
from xnn.model import Inputs, Model, load
from xnn.model.inputs import name_of
from xnn.model.predictions import in_common
from xnn.options import Data, ReadingOptions
from xnn.settings import pick
from xnn.workflows.sizing import Sizing
from xnn_data import DataError, Dataset, as_images, load_dataset, load_split

SMALLEST_PIXEL_TABLE = 16 * 16
LEAST_NEIGHBOUR_CORRELATION = 0.3  # of a pixel with the one below it
SAMPLE = 1000


class Sets(NamedTuple):
    """`inputs` take other data as `train` was taken."""

    inputs: Inputs
    train: Dataset
    validation: Dataset | None
    test: Dataset | None
    start: Model | None = None  # to train on from


def load_sets(source: Data, options: Any, grey: bool = False) -> Sets:
    """The training examples, and those that the `options` or the source itself set apart.

    With `grey`, pictures must have one size, and lose their colour.
    """
    reading, start = pick(options, ReadingOptions), options.get("from_")
    if start is None:
        inputs, train, test = _load_training_set(source, options, grey)
    else:
        start = start if isinstance(start, Model) else load(start)
        inputs = start.inputs
        train, test = inputs.read_split(source, options.get("labels"), **reading)

    def other(part: str) -> Dataset | None:
        labels = options.get(f"{part}_labels")
        if part in options:
            return inputs.read(options[part], labels, labelled=True, **reading)
        if labels is not None:
            raise DataError(labels, "is given as the labels of a set that is not given")
        return None

    test = other("test") if test is None or "test" in options else inputs.read(test, labelled=True)
    return Sets(inputs, train, other("validation"), test, start)


def _load_training_set(
    source: Data, options: Any, grey: bool
) -> tuple[Inputs, Dataset, Dataset | None]:
    """New inputs, the training examples, and any test part of the source."""
    reading, name, frame = pick(options, ReadingOptions), name_of(source), options.get("frame")
    labelled: Any = {**reading, "labelled": True, "redraw": frame_of if frame else None}
    sizing = None if grey or frame else Sizing.of(options)
    if sizing:
        labelled |= {"size": sizing, "channels": 1 if options.get("distort") else None}
    if "test" in options:
        train, test = load_dataset(source, options.get("labels"), **labelled), None
    else:
        train, test = load_split(source, options.get("labels"), **labelled)

    schema = train.schema  # a table of pixels is still matched by name
    if frame:
        width, train = train.rows.shape[1], in_frames(train, name)
        schema = schema if width == train.rows.shape[1] else None
    elif _looks_like_pixels(train):
        train = as_images(train, name)
        train = train.noting(
            f"The rows look like grey levels, and were read as {Inputs.of(train)}."
        )
    inputs = replace(Inputs.of(train), schema=schema)
    if sizing and train.image_shape:
        inputs, train = sizing.apply(inputs, train)
    if holds_frames(train):
        inputs = replace(inputs, digits=True, levels="each", resize=None)
    return inputs, train, test


def _looks_like_pixels(data: Dataset) -> bool:
    """Whether a table's rows are square images, as in Kaggle's MNIST: smooth grey levels."""
    width = data.rows.shape[1]
    side = isqrt(width)
    if data.image_shape or width < SMALLEST_PIXEL_TABLE or side**2 != width:
        return False
    if data.schema and any(
        "categories" in c and c["role"] == "input" for c in data.schema["columns"]
    ):
        return False
    sample = np.asarray(data.rows[:: -(-len(data) // SAMPLE)], np.float64)
    lowest, highest = sample.min(), sample.max()
    in_bytes = 128 <= highest <= 255 and not (sample % 1).any()
    if not (lowest >= 0 and (in_bytes or 0.9 <= highest <= 1)) or np.isnan(data.x).any():
        return False
    levels = sample - sample.mean(axis=0) if len(sample) > 2 else sample - sample.mean()
    alike = np.mean(levels[:, side:] * levels[:, :-side])
    return bool(alike > LEAST_NEIGHBOUR_CORRELATION * np.mean(levels**2))


def noting_unknown(classes: np.ndarray | None, data: Dataset) -> Dataset:
    """`data`, with a note if some of its labels are not among `classes`."""
    if classes is None or data.y is None or data.y.ndim > 1:
        return data
    classes, labels = in_common(classes, data.y)
    rows = np.flatnonzero(~np.isin(labels, classes))
    if not len(rows):
        return data
    return data.noting(
        f"Labels that were not met in training count as wrong: {len(rows):,} of {len(data):,}, "
        f"first {labels[rows[0]].item()!r} at {data.names[rows[0]]}."
    )


def check_finite(data: Dataset, x: np.ndarray, gaps_allowed: bool) -> None:
    """Refuse what would be taken for divergence, or would show only after a whole run."""
    ends = (np.fmin, np.fmax) if gaps_allowed else (np.minimum, np.maximum)
    if np.isfinite([end.reduce(x, axis=None, initial=0) for end in ends]).all():
        return
    if (infinite := np.isinf(x).any(axis=1)).any():
        raise XnnError(f"{data.names[infinite.argmax()]} has a value that is infinite or too large")
    row = data.names[np.isnan(x).any(axis=1).argmax()]
    raise XnnError(f"{row} has an empty cell, which only --standardise fills")
