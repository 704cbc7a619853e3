"""Pictures as a Python caller holds them."""

from math import isqrt
from os import PathLike
from typing import Any

import numpy as np

from xnn_data.arrays.shapes import CHANNEL_COUNTS, as_images, dataset_from_array
from xnn_data.levels import Levels, as_levels, image_levels
from xnn_data.pictures.decoding import read_picture

LEAST_ROW = 8 * 8  # A narrower matrix is one picture, and not a picture in each row.


def as_pictures(
    images: Any,
    source: str = "the input",
    levels: Levels | None = None,
    colour: bool = False,
    least: int | None = None,
) -> np.ndarray | list[np.ndarray]:
    """Grey (height, width) pictures from 0 to 1: one array, or a list if their sizes may differ.

    `images` is a file's name, a Pillow image, an array of grey levels or colours, or a sequence of
    those. A matrix whose width is a square number holds a square image in each row. Errors name
    the `source`. Arrays are scaled by `levels`; without them, each picture is judged by itself.
    `colour` and `least` are as in `read_picture`.
    """
    levels = as_levels(levels) or "each"
    if isinstance(images, list | tuple):
        return [_picture(image, source, levels, colour, least) for image in images]
    if _is_file_or_pillow(images):
        return [_picture(images, source, levels, colour, least)]
    array = images.toarray() if hasattr(images, "toarray") else np.asarray(images)
    if array.ndim == 2:
        width = array.shape[1]
        is_one = width < LEAST_ROW or isqrt(width) ** 2 != width
    else:
        is_one = array.ndim == 1 or (array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS)
    return _stack(array[None] if is_one else array, source, levels, colour)


def _is_file_or_pillow(image: Any) -> bool:
    return isinstance(image, str | PathLike) or hasattr(image, "getexif")


def _picture(
    image: Any, source: str, levels: Levels, colour: bool, least: int | None
) -> np.ndarray:
    if isinstance(image, str | PathLike):
        return read_picture(image, levels, colour, least)
    if not _is_file_or_pillow(image):
        return _stack(np.asarray(image)[None], source, levels, colour)[0]
    from PIL import ImageOps

    return image_levels(ImageOps.exif_transpose(image), levels, colour, least)


def _stack(array: np.ndarray, source: str, levels: Levels, colour: bool) -> np.ndarray:
    data = dataset_from_array(source, array, levels, None if colour else 1)
    return as_images(data, source, levels).pictures()
