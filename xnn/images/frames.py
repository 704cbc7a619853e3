"""Frames: digits as MNIST draws them.

That is light on black, in strokes of a usual width, filling 20 pixels of a square of 28, and with
the centre of mass in the middle. The frame of a picture with nothing written on it is black.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xnn.images.geometry import BOX, SHAPE, SIDE
from xnn_data import Dataset, as_images, as_pictures

SAMPLE = 200
CHUNK = 512  # images to examine at once, within the cache
# For each pixel, a 1 under its row and a 1 under its column.
LINES = np.hstack(list(np.indices(SHAPE).reshape(2, -1, 1) == np.arange(SIDE))).astype(np.float32)


def frames_of(pictures: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """Grey pictures from 0 to 1 as frames, one a row. A frame is returned unchanged."""
    if isinstance(pictures, np.ndarray) and pictures.shape[1:] == SHAPE:
        others = np.flatnonzero(~are_frames(pictures))
        frames = pictures.copy() if len(others) else pictures
    else:
        others, frames = np.arange(len(pictures)), np.empty((len(pictures), *SHAPE), np.float32)
    for number in others.tolist():
        frames[number] = frame_of(pictures[number])
    return frames.reshape(len(frames), SIDE * SIDE)


def frame_of(picture: np.ndarray) -> np.ndarray:
    if picture.shape == SHAPE and are_frames(picture[None])[0]:
        return picture
    from xnn.images.redrawing import redraw  # SciPy is slow to import

    return redraw(picture)


def are_frames(images: np.ndarray) -> np.ndarray:
    """Which of some (n, 28, 28) images are frames."""
    flat, found = images.reshape(len(images), -1), np.empty(len(images), bool)
    for start in range(0, len(images), CHUNK):
        part = flat[start : start + CHUNK]
        found[start : start + CHUNK] = _is_framed(part @ LINES, part.max(axis=1))
    return found


def _is_framed(sums: np.ndarray, brightest: np.ndarray) -> np.ndarray:
    """Which images are frames, judging by the `sums` of their rows and then of their columns."""
    sums = sums.reshape(-1, 2, SIDE)
    inked, mass = sums > 0, sums.sum(axis=2)
    size = (SIDE - inked.argmax(axis=2) - inked[..., ::-1].argmax(axis=2)).max(axis=1)
    centred = (abs(sums @ (np.arange(SIDE, dtype=sums.dtype) - SIDE / 2)) <= mass).all(axis=1)
    return (brightest == 0) | ((brightest > 0.9) & (size <= BOX) & (size >= BOX - 1) & centred)


def in_frames(data: Dataset, source: str) -> Dataset:
    """`data` with each image as a frame. A bare matrix that is not rows of images is one image."""
    parts = (data.rows[start : start + CHUNK] for start in range(0, len(data), CHUNK))
    if holds_frames(data) and all(are_frames(part).all() for part in parts):
        return data  # which spares a copy of them all as floats
    if data.image_shape is None and data.columns is None and data.y is None:
        pictures = as_pictures(data.values, source)
        data = data if len(pictures) == len(data) else replace(data, names=[source])
    else:
        images = as_images(data, source, "each")
        pictures = images.x.reshape(len(data), *images.image_shape or ())
    return Dataset(frames_of(pictures), data.y, data.names, SHAPE, notes=data.notes)


def holds_frames(data: Dataset) -> bool:
    """Whether nearly all of a sample of the images are frames."""
    if data.image_shape != SHAPE or data.channels > 1:
        return False
    sample = data.rows[:: -(-len(data) // SAMPLE)].reshape(-1, *SHAPE)
    return bool(sample.any() and np.mean(are_frames(sample)) >= 0.95)
