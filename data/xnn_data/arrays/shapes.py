"""From an array, however it was stored, to a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt

import numpy as np

from xnn_data.dataset import Dataset, NumberedNames
from xnn_data.errors import DataError, StrPath
from xnn_data.files import base_name
from xnn_data.levels import Levels, as_levels, guess_levels, has_colour, image_levels, scale_rows
from xnn_data.limits import first_too_large, show_shape

CHANNEL_COUNTS = (1, 3, 4)


def dataset_from_array(
    path: StrPath, array: np.ndarray, levels: Levels | None, channels: int | None = 1
) -> Dataset:
    """Unlabelled examples along the first axis. Without `levels`, their range is guessed.

    Any colour is kept, unless `channels` is 1.
    """
    if array.dtype.kind not in "biuf":
        raise DataError(path, f"holds values of type {array.dtype}, not real numbers")
    if array.size == 0 or not 2 <= array.ndim <= 4:
        shape = show_shape(array.shape) or "1"
        raise DataError(path, f"holds {shape} values, which are neither rows nor images")
    names = NumberedNames(f"{base_name(path)}#", np.arange(len(array)))
    if array.ndim == 2:
        if (row := first_too_large(array)) is not None:
            raise DataError(path, f"example {row} is infinite or too large for float32")
        return Dataset(array, None, names)
    levels = _checked_levels(path, array, names, levels)
    if array.ndim == 4:
        array, levels = _as_planes(path, array, levels, channels != 1)
    return dataset_from_images(array, names, levels)


def dataset_from_images(
    images: np.ndarray, names: Sequence[str], levels: Levels | None = None
) -> Dataset:
    count, *_, height, width = images.shape
    return Dataset(images.reshape(count, -1), None, names, (height, width), levels)


def _checked_levels(
    source: StrPath, images: np.ndarray, names: Sequence[str], levels: Levels | None
) -> Levels:
    """The given `levels`, or else a guess. A pixel that is not finite is refused."""
    if images.dtype.kind == "f" and not (finite := np.isfinite(images)).all():
        name = names[int(finite.reshape(len(images), -1).all(axis=1).argmin())]
        raise DataError(source, f"has an empty pixel in {name}: it is NaN or infinite")
    return as_levels(levels) or guess_levels(source, images)


def _as_planes(
    path: StrPath, array: np.ndarray, levels: Levels, colour: bool
) -> tuple[np.ndarray, Levels]:
    """Images as (n, height, width), or (n, 3, height, width) if `colour` is kept; and levels."""
    if array.shape[3] not in CHANNEL_COUNTS:
        if array.shape[1] not in CHANNEL_COUNTS:
            shown = show_shape(array.shape)
            raise DataError(path, f"holds {shown} values, with no axis of 1, 3 or 4 channels")
        array = np.moveaxis(array, 1, 3)
    if array.shape[3] == 1:
        return array[..., 0], levels
    from PIL import Image

    # Through Pillow, so that a colour image turns the same grey as it does from a PNG.
    colours = np.rint(scale_rows(array.reshape(len(array), -1), levels) * 255).astype(np.uint8)
    colours = colours.reshape(array.shape)
    colour = colour and any(map(has_colour, colours))
    pictures = (image_levels(Image.fromarray(each), colour=colour) for each in colours)
    if colour:
        shape = 3, *array.shape[1:3]
        pictures = (np.broadcast_to(np.moveaxis(np.atleast_3d(p), 2, 0), shape) for p in pictures)
    planes = np.stack(list(pictures))
    black, white = (0, 255) if levels == "each" else levels
    if white >= 255:
        return np.rint(planes * 255).astype(np.uint8), (black, white)
    return planes * (white - black) + black, (black, white)


def _as_matrix(data: Dataset) -> np.ndarray:
    return data.values if isinstance(data.values, np.ndarray) else data.x


def _square(data: Dataset, source: StrPath) -> tuple[int, int]:
    width = data.rows.shape[1]
    if (side := isqrt(width)) ** 2 != width:
        raise DataError(source, f"has {width} inputs a row, which is not a square image")
    return side, side


def transposed(data: Dataset, source: StrPath) -> Dataset:
    """`data` with the rows and columns of each image swapped. Plain rows are square images."""
    height, width = data.image_shape or _square(data, source)
    values = _as_matrix(data).reshape(-1, height, width).swapaxes(1, 2).reshape(len(data), -1)
    return replace(data, values=values, image_shape=data.image_shape and (width, height))


def with_levels(data: Dataset, levels: Levels | None) -> Dataset:
    """`data` scaled by `levels`, if they are given and it has a range to replace."""
    levels = as_levels(levels)
    keep = data.levels is None or levels in (None, data.levels)
    return data if keep else replace(data, levels=levels)


def as_images(data: Dataset, source: StrPath, levels: Levels | None = None) -> Dataset:
    """`data` as images. Rows, such as Kaggle's MNIST, are taken as square images.

    They are scaled by `levels`, or by the first usual range that holds them all.
    """
    if data.image_shape is not None:
        return with_levels(data, levels)
    shape, values = _square(data, source), _as_matrix(data)
    levels = _checked_levels(source, values, data.names, levels)
    return replace(data, values=values, image_shape=shape, levels=levels, schema=None)
