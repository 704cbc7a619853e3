"""Sets of digits: bringing them into frames, and knowing them when they are."""

from dataclasses import replace

import numpy as np

from xnn.digit_model import DigitModel
from xnn.images.frames import SHAPE, are_frames, frames_of
from xnn.model import Model
from xnn_data import Dataset, as_images, as_pictures

SAMPLE = 200


def in_frames(data: Dataset, source: str) -> Dataset:
    """`data` with each image as a frame. A bare matrix that is not rows of images is one image."""
    if data.image_shape is None and data.columns is None and data.y is None:
        pictures = as_pictures(data.x, source)
        data = data if len(pictures) == len(data) else replace(data, names=[source])
    else:
        images = as_images(data, source)
        pictures = images.x.reshape(len(data), *images.image_shape or ())
    schema = data.schema if data.x.shape[1:] == (SHAPE[0] * SHAPE[1],) else None
    return replace(data, x=frames_of(pictures), image_shape=SHAPE, columns=None, schema=schema)


def holds_frames(data: Dataset) -> bool:
    if data.image_shape != SHAPE:
        return False
    sample = data.x[:: -(-len(data) // SAMPLE)].reshape(-1, *SHAPE)
    return bool(sample.any() and np.mean(are_frames(sample)) >= 0.95)


def for_any_picture(model: Model, learnt_from: Dataset) -> Model:
    """`model` as a `DigitModel`, if it is a classifier that learnt from frames."""
    is_one = model.classes is not None and holds_frames(learnt_from)
    return DigitModel.of(model) if is_one else model
