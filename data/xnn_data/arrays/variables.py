"""Reading the inputs and the labels among a file's named arrays (.npz and .mat)."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from xnn_data.arrays.shapes import dataset_from_array
from xnn_data.dataset import Dataset
from xnn_data.errors import DataError, StrPath
from xnn_data.labels import labels_from_array
from xnn_data.limits import check_values, show_shape
from xnn_data.request import Part, Request

Shapes = Mapping[str, tuple[int, ...]]
# The shape of each array in a file, and a function that loads one by its name.
Variables = tuple[Shapes, Callable[[str], np.ndarray]]
# Puts the examples of an array along its first axis, given the shape of their labels.
Arrange = Callable[[np.ndarray, tuple[int, ...]], np.ndarray]

_LABELS = re.compile(r"(y|labels?|targets?|class(es)?|lbls?|gnd|arr1)\d*")
_INPUTS = re.compile(r"(x|images?|imgs?|data|features?|inputs?|fea|arr0)\d*")
_PART_WORDS = re.compile(r"train(ing)?|test(ing)?|t10k|[\W_]")
_TEST = re.compile("test|t10k", re.IGNORECASE)


def read_variables(
    path: StrPath,
    variables: Variables,
    request: Request,
    part: Part,
    arrange: Arrange | None = None,
) -> Dataset | None:
    """The examples of `part`, or None if there is no such part.

    A file with only test arrays has one part, which counts as "train".
    """
    shapes, load = variables
    test = {name: shape for name, shape in shapes.items() if _TEST.search(name)}
    train = {name: shape for name, shape in shapes.items() if name not in test}
    pairs = [pair for group in (train, test) if (pair := _choose_pair(group))]
    if not pairs:
        found = ", ".join(f"{name} ({show_shape(shape)})" for name, shape in shapes.items())
        raise DataError(
            path, f"has no array named x, images or train_images; it holds {found or 'nothing'}"
        )
    if part == "test" and len(pairs) == 1:
        return None
    inputs, labels = pairs[1 if part == "test" else 0]
    for name in filter(None, (inputs, labels)):
        check_values(path, shapes[name])
    array = arrange(load(inputs), shapes[labels] if labels else ()) if arrange else load(inputs)
    data = dataset_from_array(path, array, request.levels, request.channels)
    if labels is None or not request.wants_own_labels:
        return data
    return replace(data, y=labels_from_array(path, load(labels), len(data)))


def _choose_pair(shapes: Shapes) -> tuple[str, str | None] | None:
    """The names of the inputs and of any labels; None if the inputs cannot be told."""
    cores = {name: _PART_WORDS.sub("", name.lower()) for name in shapes}
    inputs = [name for name in shapes if _INPUTS.fullmatch(cores[name])]
    labels = [name for name in shapes if _LABELS.fullmatch(cores[name])]
    if not inputs:
        inputs = [name for name in shapes if name not in labels and len(shapes[name]) > 1]
        if len(inputs) != 1:
            return None
    chosen = max(inputs, key=lambda name: prod(shapes[name]))
    # train_images1000 goes with train_labels1000; and y with x, not the ten names in `classes`.
    labels.sort(
        key=lambda name: (
            _digits(name) != _digits(chosen),
            max(shapes[name], default=0) not in shapes[chosen],
        )
    )
    return chosen, next(iter(labels), None)


def _digits(name: str) -> str:
    return re.sub(r"\D", "", name)
