"""Reading a user's files for training, or in the form that a model expects."""

from dataclasses import dataclass, field, replace
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from xnn.digit_model import DigitModel
from xnn.errors import XnnError
from xnn.images.frames import frame_of
from xnn.jobs.answers import labels_of
from xnn.jobs.digits import holds_frames, in_frames
from xnn.model import Model
from xnn_data import DataError, Dataset, Schema, as_digits, as_images, load_dataset, load_split

SMALLEST_PIXEL_TABLE = 16 * 16
TEST_FRACTION = 0.2


@dataclass(frozen=True)
class Source:
    """A path or the word "mnist", its file of labels, and other options of `load_dataset`."""

    path: str
    labels: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def sibling(self, path: str | None, labels: str | None) -> "Source | None":
        """Another source that is read in the same way, if a `path` is given."""
        if path is None and labels is not None:
            raise DataError(labels, "is given as the labels of a set that is not given")
        return None if path is None else replace(self, path=path, labels=labels)


class Form(NamedTuple):
    """What examples must be like to suit a model. `digits` of any form are redrawn as frames."""

    inputs: int
    image_shape: tuple[int, ...] | None
    schema: Schema | None
    digits: bool

    @classmethod
    def of_model(cls, model: Model) -> "Form":
        schema = model.metadata.get("schema")
        return cls(model.inputs, model.image_shape, schema, isinstance(model, DigitModel))

    @classmethod
    def of_data(cls, data: Dataset) -> "Form":
        return cls(data.x.shape[1], data.image_shape, data.schema, holds_frames(data))

    def __str__(self) -> str:
        if self.image_shape is None:
            return f"rows of {self.inputs:,} numbers"
        return f"images {self.image_shape[1]} wide and {self.image_shape[0]} high"


def load_for_training(
    source: Source, test: Source | None, frame: bool = False
) -> tuple[Dataset, Dataset | None]:
    """The training examples, and the test examples if `test` or the source itself has any.

    With `frame` they are pictures of digits, of any sizes.
    """
    options = {**source.options, "labelled": True, "redraw": frame_of if frame else None}
    if test is None:
        train, held = load_split(source.path, source.labels, **options)
    else:
        train, held = load_dataset(source.path, source.labels, **options), None
    train = in_frames(train, source.path) if frame else _recognise_pixels(train, source)
    if test is not None:
        return train, load_as(Form.of_data(train), test, labelled=True)
    return train, None if held is None else conform(Form.of_data(train), held, source.path)


def load_digits(
    source: Source, test: Source | None, seed: int, frame: bool = False
) -> tuple[Dataset, Dataset]:
    """Images of digits to train on, and others to test on, held out if there is no test set."""
    train, held = load_for_training(source, test, frame)
    train = as_digits(train, source.path)
    if held is not None:
        return train, as_digits(held, (test or source).path)
    train, held = hold_out(train, TEST_FRACTION, seed)
    if held is None:
        raise DataError(source.path, "has too few examples to keep some for testing: give --test")
    return train, held.noting(f"There is no test set, so {len(held):,} examples serve as one.")


def load_as(form: Form, source: Source, labelled: bool, part: str = "train") -> Dataset:
    """The examples in `source`, in the given form. `part` is the one preferred if it has two."""
    options = {**source.options, "schema": form.schema, "labelled": labelled}
    options["redraw"] = frame_of if form.digits else None
    if part == "test" and source.labels is None:
        first, second = load_split(source.path, **options)
        data = first if second is None else second.noting(f"Using the test part of {source.path}.")
    else:
        data = load_dataset(source.path, source.labels, **options)
    return conform(form, data, source.path)


def conform(form: Form, data: Dataset, path: str) -> Dataset:
    """`data` as `form` has it, or an error that says how the two differ."""
    if form.digits:
        return in_frames(data, path)
    found = Form.of_data(data)
    if form.image_shape is not None and found.image_shape is None and found.inputs == form.inputs:
        data = as_images(data, path)
        found = Form.of_data(data)
    if form.image_shape is None:  # a model made in Python may not know that it takes images
        fits = found.inputs == form.inputs and not (form.schema and found.image_shape)
    else:
        fits = found.image_shape == form.image_shape
    if not fits:
        raise DataError(path, f"holds {found}, but the model takes {form}")
    return data


def _recognise_pixels(data: Dataset, source: Source) -> Dataset:
    """A table of grey levels, such as Kaggle's MNIST, as images; any other data as it is.

    Its columns are still matched by name when the model later meets a table.
    """
    inputs = data.x.shape[1]
    if data.image_shape or inputs < SMALLEST_PIXEL_TABLE or isqrt(inputs) ** 2 != inputs:
        return data
    has_text = any("categories" in c and c["role"] == "input" for c in _columns(data))
    lowest, highest = data.x.min(), data.x.max()
    in_bytes = 128 <= highest <= 255 and not (data.x[:1000] % 1).any()
    if has_text or not (lowest >= 0 and (in_bytes or 0.9 <= highest <= 1)):
        return data
    images = replace(as_images(data, source.path), schema=data.schema)
    return images.noting(
        f"The rows look like grey levels, and were read as {Form.of_data(images)}."
    )


def target_name(data: Dataset) -> str | None:
    return next((column["name"] for column in _columns(data) if column["role"] == "target"), None)


def _columns(data: Dataset) -> list[Any]:
    return data.schema["columns"] if data.schema else []


def hold_out(
    data: Dataset, fraction: float, seed: int, by_class: bool = True
) -> tuple[Dataset, Dataset | None]:
    """The examples to train on and the rest, if any, taken evenly along the sorted labels.

    So each class, or each range of a regression's targets, gives its share. `by_class` leaves every
    class at least one example to train on.
    """
    rows = held_rows(labels_of(data), fraction, seed, by_class)
    if not len(rows):
        return data, None
    return data.take(np.delete(np.arange(len(data)), rows)), replace(data.take(rows), notes=())


def held_rows(labels: np.ndarray, fraction: float, seed: int, by_class: bool) -> np.ndarray:
    """The sorted numbers of the examples that `hold_out` keeps back."""
    if not 0 <= fraction < 1:
        raise XnnError(f"the fraction held out must be at least 0 and below 1, not {fraction}")
    order = label_order(labels, seed)
    chosen = np.diff(np.floor(np.arange(len(labels) + 1) * fraction + 0.5)) > 0
    starts = np.unique(labels[order], return_index=True)[1] if by_class else np.array([0])
    chosen[starts[np.logical_and.reduceat(chosen, starts)]] = False
    return np.sort(order[chosen])


def label_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """Row numbers sorted by label, and at random among equal labels."""
    order = np.random.default_rng(seed).permutation(len(labels))
    return order[np.argsort(labels[order], kind="stable")]
