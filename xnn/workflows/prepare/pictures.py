"""The size at which pictures are read, and what the networks see of them: pixels or features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from xnn.encoders.pictures import Photographs
from xnn.errors import XnnError
from xnn.images.backbone import Backbone
from xnn.images.dinov2 import SIDE
from xnn.images.features import MOST_PIXELS, PRETRAINED, Layout, feature_stages
from xnn.images.frames import holds_frames
from xnn.model import Inputs
from xnn.model.predictions import labels_of
from xnn.preprocessing import Stage, chain
from xnn.settings import is_sentence_model
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn_backends import Backend, Plain
from xnn_data import Dataset, with_size
from xnn_data.pictures.resizing import Size

LEAST_PHOTOGRAPH = 96  # pixels, along the shorter side
SHRUNK_PIXELS = 64 * 64  # the most, of pictures that are resized for any features but dinov2
POOLING = 4
EDGES_LEAST_SIDE, EDGES_MOST_PIXELS = 12, 128 * 128  # of pictures on which edges are tried
SAMPLE, SAMPLE_PIXELS = 600, 2**21
FOR_PHOTOGRAPHS = (*PRETRAINED, "edges", "pixels")
PENALTIES = (0.01, 0.1, 1.0, 10.0)  # of ridge regression, on rows of mean square length 1


@dataclass
class Sizing:
    """Chooses a size from the shapes of some pictures.

    `pretrained` says whether they go through a backbone. If it is None, the pictures settle it.
    """

    pretrained: bool | None
    size: Size | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Sizing":
        if "features" in options:
            return cls(options["features"] in PRETRAINED)
        return cls(False if options.get("distort") or options.get("standardise") else None)

    def __call__(self, shapes: list[tuple[int, ...]]) -> Size:
        sizes = [shape[:2] for shape in shapes]
        height, width = np.median(sizes, axis=0).tolist()
        can_stay = len(set(sizes)) == 1 and height * width <= MOST_PIXELS
        if self.pretrained is None:
            is_plain = can_stay and all(len(shape) == 2 for shape in shapes)
            self.pretrained = not is_plain and min(height, width) >= LEAST_PHOTOGRAPH
        scale = 1 if can_stay else min(math.sqrt(SHRUNK_PIXELS / (height * width)), 1)
        own = max(round(height * scale), 1), max(round(width * scale), 1)
        self.size = (SIDE, SIDE) if self.pretrained else own
        return self.size

    def apply(self, inputs: Inputs, data: Dataset) -> tuple[Inputs, Dataset]:
        """The inputs and the images at the size chosen. Picture files were read at it already."""
        size = self.size or self([data.pictures(slice(1)).shape[1:]])
        if size != data.image_shape:
            data = with_size(data, size, data.channels)
            inputs = replace(inputs, width=data.rows.shape[1], image_shape=size, schema=None)
        if self.pretrained:
            inputs = replace(inputs, stages=(Stage(Photographs(POOLING, Backbone.find()), ()),))
        return replace(inputs, resize=None if inputs.schema else "stretch"), data


def picture_settings(choices: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The settings under which pictures and text are read, to serve all of a sweep's `choices`."""
    pretrained = any(one.get("features") in PRETRAINED for one in choices)
    distort = any(one.get("distort") for one in choices)
    models = {one["features"] for one in choices if is_sentence_model(one.get("features"))}
    if len(models) > 1:
        raise XnnError("a sweep takes one sentence model as --features: run one sweep for each")
    features = next(iter(models), PRETRAINED[0] if pretrained else "pixels")
    return {"features": features, "distort": distort}


def with_features(
    rows: Rows, given: dict[str, Any], split: Split, backend: Backend
) -> tuple[Rows, dict[str, Any]]:
    """The `rows` without any backbone that goes unused, and the `given` settings with features.

    Features that were not given are chosen on a sample of the split's training rows.
    """
    problem, inputs, layout = rows.problem, rows.problem.inputs, rows.problem.inputs.layout
    if layout is None or problem.standardise:
        return rows, given
    numbers = np.random.default_rng(problem.seed).permutation(split.train)[:SAMPLE]
    if not (inputs.photographs and inputs.backbone):
        if problem.is_regression or "features" in given:
            return rows, given
        return rows, given | {"features": _by_neighbours(rows.train, numbers, layout)}
    if "features" not in given:
        sample = rows.train.take(numbers)
        job = partial(inputs.backbone.job, len(rows.train))
        x, targets = inputs.prepare_all(sample, backend.for_job(job)), labels_of(sample)
        if not problem.is_regression:
            targets = targets[:, None] == np.unique(targets)
        errors = {name: _error(_features(name, layout, x), targets) for name in FOR_PHOTOGRAPHS}
        given = given | {"features": min(errors, key=errors.__getitem__)}
    if given["features"] not in PRETRAINED:
        planes_only = Stage(replace(inputs.photographs, backbone=None), ())
        return rows.with_problem(inputs=replace(inputs, stages=(planes_only,))), given
    embed(rows, backend)
    return rows, given


def embed(rows: Rows, backend: Backend) -> None:
    """Compute any photographs' embeddings on the `backend`. The backbone remembers them."""
    if backbone := rows.problem.inputs.backbone:
        backend = backend.for_job(lambda: backbone.job(sum(map(len, rows.datasets))))
        for data in rows.datasets:
            rows.problem.inputs.prepare_all(data, backend)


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


def _by_neighbours(data: Dataset, numbers: np.ndarray, layout: Layout) -> str:
    """Edges if they beat pixels at nearest-neighbour accuracy on these rows, or else pixels."""
    area = math.prod(layout.shape)
    if min(layout.shape) < EDGES_LEAST_SIDE or area > EDGES_MOST_PIXELS:
        return "pixels"
    name = "digit" if holds_frames(data) else "edges"
    sample = data.take(numbers[: SAMPLE_PIXELS // area])
    features, labels = _features(name, layout, sample.x), labels_of(sample)
    return name if _matches(features, labels) > _matches(sample.x, labels) else "pixels"


def _matches(x: np.ndarray, labels: np.ndarray) -> int:
    products = x.astype(np.float64) @ x.T
    distances = np.diag(products) - 2 * products  # less a constant in each row
    np.fill_diagonal(distances, np.inf)
    return int(np.sum(labels[distances.argmin(axis=1)] == labels))
