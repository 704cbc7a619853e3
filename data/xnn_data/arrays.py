"""From an array, however it was stored, to a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt

import numpy as np

from xnn_data.dataset import Dataset, NumberedNames
from xnn_data.errors import DataError, StrPath
from xnn_data.files import base_name
from xnn_data.limits import show_shape
from xnn_data.pictures import grey_levels

# The black and white of the usual conventions; the first that holds the levels is taken.
LEVEL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 65535))
# Resampling overshoots a little, which must not be taken for the next range.
OVERSHOOT = 0.1
CHANNEL_COUNTS = (1, 3, 4)


def dataset_from_array(path: StrPath, array: np.ndarray) -> Dataset:
    """Unlabelled examples along the first axis: rows as they stand, or images scaled to 0..1."""
    if array.dtype.kind not in "biuf":
        raise DataError(path, f"holds values of type {array.dtype}, not real numbers")
    if array.size == 0 or not 2 <= array.ndim <= 4:
        shape = show_shape(array.shape) or "1"
        raise DataError(path, f"holds {shape} values, which are neither rows nor images")
    names = NumberedNames(f"{base_name(path)}#", np.arange(len(array)))
    if array.ndim == 2:
        return Dataset(_finite_rows(path, array), None, names)
    images = scale_levels(path, array) if array.ndim == 3 else _without_channels(path, array)
    return dataset_from_images(images, names)


def dataset_from_images(images: np.ndarray, names: Sequence[str]) -> Dataset:
    count, height, width = images.shape
    return Dataset(images.reshape(count, height * width), None, names, (height, width))


def _finite_rows(path: StrPath, array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        rows = np.require(array, np.float32, ["C", "W"])
    if array.dtype.kind == "f" and (infinite := np.isinf(rows).any(axis=1)).any():
        raise DataError(path, f"example {infinite.argmax()} is infinite or too large for float32")
    return rows


def scale_levels(path: StrPath, levels: np.ndarray) -> np.ndarray:
    """Grey levels as C-contiguous float32 from 0 to 1."""
    lowest, highest = (0 if levels.dtype.kind in "bu" else levels.min()), levels.max()
    slack = OVERSHOOT if levels.dtype.kind == "f" else 0
    for black, white in LEVEL_RANGES:
        if lowest >= black - slack * abs(float(highest)) and highest <= white * (1 + slack):
            break
    else:
        raise DataError(
            path,
            f"has grey levels from {lowest:g} to {highest:g}; images must run from 0 to 1, 255 "
            "or 65535, or from -1 to 1. Flatten each into a row to use the values as they stand",
        )
    shifted = levels - np.float32(black) if black else levels
    scaled = np.divide(shifted, white - black, dtype=np.float32, order="C")
    return scaled.clip(0, 1, out=scaled) if lowest < black or highest > white else scaled


def _without_channels(path: StrPath, array: np.ndarray) -> np.ndarray:
    if array.shape[3] not in CHANNEL_COUNTS:
        if array.shape[1] not in CHANNEL_COUNTS:
            shape = show_shape(array.shape)
            raise DataError(path, f"holds {shape} values, with no axis of 1, 3 or 4 channels")
        array = np.moveaxis(array, 1, 3)
    if array.shape[3] == 1:
        return scale_levels(path, array[..., 0])
    from PIL import Image

    # Through Pillow, so that a colour image turns the same grey as it does from a PNG.
    colours = np.rint(scale_levels(path, array) * 255).astype(np.uint8)
    return np.stack([grey_levels(Image.fromarray(image)) for image in colours])


def transposed(data: Dataset) -> Dataset:
    """`data` with the rows and columns of each image swapped."""
    if data.image_shape is None:
        return data
    height, width = data.image_shape
    images = np.ascontiguousarray(data.x.reshape(-1, height, width).swapaxes(1, 2))
    return replace(data, x=images.reshape(len(data), -1), image_shape=(width, height))


def as_images(data: Dataset, source: StrPath) -> Dataset:
    """`data` as images from 0 to 1. Rows, such as Kaggle's MNIST, are taken as square images."""
    if data.image_shape is not None:
        return data
    side = isqrt(data.x.shape[1])
    if side * side != data.x.shape[1]:
        raise DataError(source, f"has {data.x.shape[1]} inputs a row, which is not a square image")
    if (empty := np.isnan(data.x).any(axis=1)).any():
        raise DataError(source, f"has an empty pixel in {data.names[int(empty.argmax())]}")
    x = scale_levels(source, data.x)
    return replace(data, x=x, image_shape=(side, side), columns=None, schema=None)
