"""Choosing what the network sees of some images: their pixels, or features of them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xnn.images.features import PRETRAINED, Layout, feature_stages
from xnn.images.frames import holds_frames
from xnn.model.predictions import labels_of
from xnn.preprocessing import Stage, chain
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.prepare.splits import Split
from xnn_backends import Backend, Plain
from xnn_data import Dataset

LEAST_SIDE, MOST_PIXELS = 12, 128 * 128
SAMPLE, SAMPLE_PIXELS = 600, 2**21
FOR_PHOTOGRAPHS = (*PRETRAINED, "edges", "pixels")
PENALTIES = (0.01, 0.1, 1.0, 10.0)  # of ridge regression, on rows of mean square length 1


def with_features(
    sets: Sets, given: dict[str, Any], split: Split, seed: int, backend: Backend
) -> tuple[Sets, dict[str, Any]]:
    """The `given` settings with their features, and the sets with no backbone that is unused.

    Features that were not given are chosen on a sample of the split's training rows.
    """
    inputs, layout = sets.inputs, sets.inputs.layout
    if layout is None or sets.standardise:
        return sets, given
    rows = np.random.default_rng(seed).permutation(split.train)[:SAMPLE]
    if not (inputs.photographs and inputs.backbone):
        if sets.is_regression or "features" in given:
            return sets, given
        return sets, given | {"features": _by_neighbours(sets.train, rows, layout)}
    if "features" not in given:
        sample = sets.train.take(rows)
        job = partial(inputs.backbone.job, len(sets.train))
        x, targets = inputs.prepare_all(sample, backend.for_job(job)), labels_of(sample)
        if not sets.is_regression:
            targets = targets[:, None] == np.unique(targets)
        errors = {name: _error(_features(name, layout, x), targets) for name in FOR_PHOTOGRAPHS}
        given = given | {"features": min(errors, key=errors.__getitem__)}
    if given["features"] not in PRETRAINED:
        planes_only = Stage(replace(inputs.photographs, backbone=None), ())
        return replace(sets, inputs=replace(inputs, stages=(planes_only,))), given
    embed(sets, backend)
    return sets, given


def embed(sets: Sets, backend: Backend) -> None:
    """Compute any photographs' embeddings on the `backend`. The backbone remembers them."""
    if backbone := sets.inputs.backbone:
        parts = list(filter(None, (sets.train, sets.validation, sets.test)))
        backend = backend.for_job(lambda: backbone.job(sum(map(len, parts))))
        for data in parts:
            sets.inputs.prepare_all(data, backend)


def _features(name: str, layout: Layout, x: np.ndarray) -> np.ndarray:
    return Plain().map(*chain([stage.astype(x.dtype) for stage in feature_stages(name, layout)]), x)


def _error(x: np.ndarray, targets: np.ndarray) -> float:
    """The least squared error of ridge regression under leave-one-out cross-validation."""
    x, y = x - x.mean(axis=0), targets.reshape(len(x), -1).astype(np.float64)
    gram = (x @ x.T).astype(np.float64)
    # The constant that is added stands for an intercept with hardly any penalty.
    values, vectors = np.linalg.eigh(gram / max(np.trace(gram) / len(x), 1e-12) + 100)
    inverses = ((vectors / (values + penalty)) @ vectors.T for penalty in PENALTIES)
    y -= y.mean(axis=0)
    return min(float(np.mean((one @ y / np.diag(one)[:, None]) ** 2)) for one in inverses)


def _by_neighbours(data: Dataset, rows: np.ndarray, layout: Layout) -> str:
    """Choose edges or pixels, by which gives more images a nearest neighbour of their class.

    So take them only if they give more of the `rows` a nearest neighbour of its own class.
    """
    area = math.prod(layout.shape)
    if min(layout.shape) < LEAST_SIDE or area > MOST_PIXELS:
        return "pixels"
    name = "digit" if holds_frames(data) else "edges"
    sample = data.take(rows[: SAMPLE_PIXELS // area])
    features, labels = _features(name, layout, sample.x), labels_of(sample)
    return name if _matches(features, labels) > _matches(sample.x, labels) else "pixels"


def _matches(x: np.ndarray, labels: np.ndarray) -> int:
    products = x.astype(np.float64) @ x.T
    distances = np.diag(products) - 2 * products  # less a constant in each row
    np.fill_diagonal(distances, np.inf)
    return int(np.sum(labels[distances.argmin(axis=1)] == labels))
