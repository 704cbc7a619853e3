"""Bringing pictures to one size and number of channels. In colour, the channels come last."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from xnn_data.dataset import Dataset
from xnn_data.limits import check_values

Size = tuple[int, int]  # (height, width)

LUMA = (0.299, 0.587, 0.114)  # the shares of red, green and blue in grey, as Pillow has them


def resized(picture: np.ndarray, size: Size) -> np.ndarray:
    """A float32 picture stretched to `size`: bicubic, and smoothed as much as it shrinks."""
    if picture.shape[:2] == size:
        return picture
    if picture.ndim == 3:
        return np.dstack([resized(picture[..., channel], size) for channel in range(3)])
    from PIL import Image

    image = Image.fromarray(picture).resize(size[::-1], Image.Resampling.BICUBIC)
    return np.clip(np.asarray(image), picture.min(), picture.max())


def dataset_from_pictures(
    pictures: Iterable[np.ndarray], names: Sequence[str], size: Size, channels: int | None
) -> Dataset:
    """Pictures from 0 to 1, each resized as it arrives. Colour is kept as bytes.

    If `channels` is None, there are 3 if any picture is in colour, and else 1.
    """
    check_values(names[0], (len(names), *size))
    rows, stretched = np.empty((len(names), size[0] * size[1]), np.float32), False
    for index, picture in enumerate(pictures):
        stretched |= picture.shape[:2] != size
        if picture.ndim == 3 and channels == 1:
            picture = picture @ np.array(LUMA, np.float32)
        if rows.dtype != np.uint8 and (picture.ndim == 3 or channels == 3):
            grey, rows = rows[:index, None], np.empty((len(names), 3, rows.shape[1]), np.uint8)
            rows[:index] = np.rint(grey * 255)
        planes = np.moveaxis(np.atleast_3d(resized(picture, size)), 2, 0)
        planes = planes.reshape(-1, rows.shape[-1])
        rows[index] = np.rint(planes * 255) if rows.dtype == np.uint8 else planes
    levels = (0, 255) if rows.dtype == np.uint8 else None
    data = Dataset(rows.reshape(len(names), -1), None, names, size, levels)
    note = f"Pictures of another size were stretched to {size[1]} x {size[0]} pixels."
    return data.noting(note) if stretched else data


def with_size(data: Dataset, size: Size, channels: int) -> Dataset:
    """The images in `data` at this `size`, with so many `channels`."""
    if (data.image_shape, data.channels) == (size, channels):
        return data
    pictures = (data.pictures(slice(row, row + 1))[0] for row in range(len(data)))
    new = dataset_from_pictures(pictures, data.names, size, channels)
    return replace(new, y=data.y, notes=data.notes + new.notes)
