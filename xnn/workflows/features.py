"""Choosing what the network sees of some images: their pixels, or features of them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.images.features import PRETRAINED, Layout, feature_stages
from xnn.images.frames import holds_frames
from xnn.model.predictions import labels_of
from xnn.preprocessing import chain
from xnn.training.encoding import prepared
from xnn.workflows.problem import Problem
from xnn_backends import Plain, get_backend
from xnn_data import Dataset

LEAST_SIDE, MOST_PIXELS = 12, 128 * 128
SAMPLE, SAMPLE_PIXELS = 600, 2**21
FOR_PHOTOGRAPHS = (*PRETRAINED, "edges", "pixels")
PENALTIES = (0.01, 0.1, 1.0, 10.0)  # of ridge regression, on rows of mean square length 1


def with_features(
    problem: Problem, given: dict[str, Any], fold: int | None, options: Mapping[str, Any]
) -> tuple[Problem, dict[str, Any]]:
    """The `given` settings with their features, and the problem with no backbone that is unused.

    Features that were not given are chosen on a sample of the examples outside the `fold`.
    """
    inputs, layout = problem.inputs, problem.inputs.layout
    if layout is None or problem.scaling != "none":
        return problem, given
    rows = np.random.default_rng(problem.seed).permutation(problem.training_rows(fold))[:SAMPLE]
    if not inputs.backbone:
        if problem.is_regression or "features" in given:
            return problem, given
        return problem, given | {"features": _by_neighbours(problem.data, rows, layout)}
    backend = get_backend("cpu" if "scheduler" in options else options.get("device", "auto"))
    if "features" not in given:
        sample = problem.data.take(rows)
        x, targets = prepared(inputs, sample.rows, backend), labels_of(sample)
        if not problem.is_regression:
            targets = targets[:, None] == np.unique(targets)
        errors = {name: _error(_features(name, layout, x), targets) for name in FOR_PHOTOGRAPHS}
        given = given | {"features": min(errors, key=errors.__getitem__)}
    if given["features"] not in PRETRAINED:
        return replace(problem, inputs=replace(inputs, backbone=None)), given
    for data in filter(None, (problem.data, problem.validation, problem.test)):
        prepared(inputs, data.rows, backend)  # here it has a bar, and the backbone remembers
    return problem, given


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
    """Edges help where shape decides the class, and harm where brightness or colour does.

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
