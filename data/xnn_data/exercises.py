"""The data of the two exercises: the bundled MNIST, and the gesture lists."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from xnn_data.arrays.idx import read_idx
from xnn_data.arrays.shapes import as_images, dataset_from_images
from xnn_data.dataset import Dataset, NumberedNames
from xnn_data.errors import DataError, StrPath
from xnn_data.folders import entries_in
from xnn_data.labels import labels_from_word
from xnn_data.levels import Levels
from xnn_data.pictures.decoding import stack_pictures, wrong_size
from xnn_data.pictures.lists import read_list

MNIST_FOLDER = Path(__file__).parent / "mnist"
MNIST_PREFIXES = {"train": "train", "test": "t10k"}
GESTURE_WORD = "down"


def load_mnist(part: str = "train") -> Dataset:
    """MNIST's 60,000 "train" or 10,000 "test" digits."""
    if part not in MNIST_PREFIXES:
        raise ValueError(f"part must be 'train' or 'test', not {part!r}")
    path = MNIST_FOLDER / f"{MNIST_PREFIXES[part]}-images-idx3-ubyte.gz"
    labels = read_idx(MNIST_FOLDER / f"{MNIST_PREFIXES[part]}-labels-idx1-ubyte.gz")
    names = NumberedNames(f"mnist-{part}#", np.arange(len(labels)))
    data = dataset_from_images(read_idx(path), names, (0, 255))
    return replace(data, y=labels.astype(np.int64))


def as_digits(data: Dataset, source: StrPath, levels: Levels | None = None) -> Dataset:
    """`data` as images of digits. Labels from 1 to 10 follow MATLAB's habit of 10 for zero."""
    data = as_images(data, source, levels)
    if data.y is not None and data.y.dtype.kind == "U" and np.char.isdecimal(data.y).all():
        data = replace(data, y=data.y.astype(np.int64))  # The folder 07 holds sevens.
    if data.y is not None and data.y.dtype.kind == "i" and data.y.min() > 0 and data.y.max() == 10:
        return replace(data, y=data.y % 10).noting("The label 10 was read as the digit 0.")
    return data


def load_gestures(folder: StrPath) -> tuple[Dataset, Dataset]:
    """The training and test lists in `folder`. A label is 1 if the file's own name says "down"."""
    lists = gesture_lists(folder, [entry.name for entry in entries_in(folder)])
    images, parts = [], []
    for part in ("train", "test"):
        if part not in lists:
            raise DataError(Path(folder, f"downgesture_{part}.list"), "no such file")
        names, files, _ = read_list(lists[part])
        images.append(stack_pictures(files))
        data = dataset_from_images(images[-1], names)
        parts.append(replace(data, y=labels_from_word(names, GESTURE_WORD)))
    train, test = parts
    if train.image_shape != test.image_shape:
        raise wrong_size(test.names[0], images[1].shape[1:], train.names[0], images[0].shape[1:])
    return train, test


def gesture_lists(folder: StrPath, names: Iterable[str]) -> dict[str, Path]:
    """The exercise's lists among the `names` in `folder`, by part."""
    parts = {f"downgesture_{part}.list": part for part in ("train", "test")}
    plain = {name.lower().removesuffix(".txt"): name for name in names}
    return {part: Path(folder, plain[name]) for name, part in parts.items() if name in plain}
