"""Choosing what the network sees of some images: their pixels, or features of them."""

import math

import numpy as np

from xnn.images.features import FEATURES
from xnn.images.frames import holds_frames
from xnn.model.predictions import labels_of
from xnn.preprocessing import chain
from xnn_backends import Plain
from xnn_data import Dataset

LEAST_SIDE, MOST_PIXELS = 12, 128 * 128
SAMPLE, SAMPLE_PIXELS = 600, 2**21


def choose_features(data: Dataset, rows: np.ndarray, seed: int) -> str:
    """Edges help where shape decides the class, and harm where brightness does.

    So take them only if they give more of a sample of `rows` a nearest neighbour of its own class.
    """
    shape = data.image_shape
    if shape is None or min(shape) < LEAST_SIDE or math.prod(shape) > MOST_PIXELS:
        return "pixels"
    name = "digit" if holds_frames(data) else "edges"
    count = min(SAMPLE, SAMPLE_PIXELS // math.prod(shape))
    sample = data.take(rows[np.random.default_rng(seed).permutation(len(rows))[:count]])
    stages = [stage.astype(sample.x.dtype) for stage in FEATURES[name].stages(shape)]
    features, labels = Plain().map(*chain(stages), sample.x), labels_of(sample)
    return name if _matches(features, labels) > _matches(sample.x, labels) else "pixels"


def _matches(x: np.ndarray, labels: np.ndarray) -> int:
    products = x.astype(np.float64) @ x.T
    distances = np.diag(products) - 2 * products  # less a constant in each row
    np.fill_diagonal(distances, np.inf)
    return int(np.sum(labels[distances.argmin(axis=1)] == labels))
