"""The settings of image features, and the stages and tables that they select."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.maths.edges import Edges
from xnn.maths.planes import Columns, Grey, Joined
from xnn.maths.warping import Shape, Straighten
from xnn.preprocessing import Stage
from xnn_data.pictures.resizing import LUMA

LEAST_SIDE = 3
MOST_PIXELS = 256 * 256
PRETRAINED = ("dinov2", "dinov2+edges")  # the features that take a backbone's embedding


class Layout(NamedTuple):
    """What a network is given of an image: its planes, then so many numbers of an `embedding`."""

    shape: Shape
    channels: int = 1
    embedding: int = 0


@dataclass(frozen=True)
class Pose:
    """A standard pose for light ink on black. `Straighten` explains `aspect` and `slant`."""

    aspect: float = 0.5
    slant: float = 1.0
    side: int = 28  # of the new image
    reach: float = 2.25  # from its centre to its edge, in standard deviations of the ink

    def stage(self, shape: Shape) -> Stage:
        u, v = places(shape)
        powers = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=1)
        new = places((self.side, self.side)) * (2 * self.reach / self.side)
        return Stage(Straighten(shape, self.aspect, self.slant), (powers, *new))


@dataclass(frozen=True)
class Features:
    """Edges in several `directions`, pooled on a square `grid`, after taking any `pose`."""

    pose: Pose | None = None
    directions: int = 12
    grid: int = 7
    signed: bool = True
    blur: float = 0.38  # the pooling Gaussians' deviation, in steps of the grid

    def stages(self, shape: Shape) -> tuple[Stage, ...]:
        check_shape(shape)
        if self.pose is None:
            return (self._edges(shape),)
        return self.pose.stage(shape), self._edges((self.pose.side, self.pose.side))

    def _edges(self, shape: Shape) -> Stage:
        width = shape[1]
        pooling = bumps(shape, self.grid, self.blur)
        pooling[pooling < 1e-4] = 0  # far tails would be subnormal numbers, which are slow
        pooling[::width] = pooling[width - 1 :: width] = 0  # where `sobel` wraps around
        edges = Edges(width, self.directions, self.signed)
        return Stage(edges, (pooling[width + 1 : -width - 1],))


FEATURES = {"edges": Features(), "digit": Features(Pose()), "dinov2+edges": Features()}


def feature_stages(features: str | Features, layout: Layout) -> tuple[Stage, ...]:
    """The preprocessing that gives the `features` of rows with this `layout`."""
    area, edges = prod(layout.shape), edges_in(features)
    end = area * layout.channels
    grey = (Stage(Grey(area, LUMA), ()),) if edges and layout.channels > 1 else ()
    stages = edges.stages(layout.shape) if edges else ()
    if features not in PRETRAINED:
        planes = (Stage(Columns(0, end), ()),) if layout.embedding else ()
        return *planes, *grey, *stages
    if not layout.embedding:
        raise XnnError(f"the features {features} are offered by xnn train and sweeps, for pictures")
    if not edges:
        return (Stage(Columns(end, end + layout.embedding), ()),)
    ((transform, arrays),) = stages
    assert isinstance(transform, Edges)
    return *grey, Stage(Joined(transform, area), arrays)


def edges_in(features: str | Features) -> Features | None:
    return features if isinstance(features, Features) else FEATURES.get(features)


def check_shape(shape: Shape) -> None:
    height, width = shape
    if min(shape) < LEAST_SIDE or height * width > MOST_PIXELS:
        raise XnnError(
            f"features and distortions need images at least {LEAST_SIDE} pixels each way and of "
            f"at most {MOST_PIXELS:,} pixels, not {width} wide and {height} high"
        )


def places(shape: Shape) -> np.ndarray:
    """Two rows: each pixel's distance to the right of the centre, and below it."""
    v, u = np.indices(shape).reshape(2, -1) - (np.array(shape)[:, None] - 1) / 2
    return np.stack([u, v])


def bumps(shape: Shape, grid: int, deviation: float) -> np.ndarray:
    """(pixels, grid²): a Gaussian on each cell of a grid. `deviation` is in cells."""

    def along(size: int) -> np.ndarray:
        distance = (np.arange(size)[:, None] + 0.5) * grid / size - (np.arange(grid) + 0.5)
        return np.exp(-0.5 * (distance / deviation) ** 2)

    return np.kron(*map(along, shape))
