"""Describing an image by how much edge it has in each direction, near each point of a grid."""

import math
from dataclasses import dataclass

from xnn.maths import Array, Namespace

MOST_DIRECTIONS = 360


def sobel(x: Array, width: int) -> tuple[Array, Array]:
    """The gradient along u and v of images held as rows, at all but the first and last width + 1.

    Neighbours are columns at fixed distances, so values at the two sides mix opposite edges.
    """
    count = x.shape[1] - 2 * (width + 1)

    def near(right: int, down: int) -> Array:
        start = (1 + down) * width + 1 + right
        return x[:, start : start + count]

    falling, rising = near(1, 1) - near(-1, -1), near(1, -1) - near(-1, 1)
    along_u = falling + rising + 2 * (near(1, 0) - near(-1, 0))
    along_v = falling - rising + 2 * (near(0, 1) - near(0, -1))
    return along_u, along_v


def split(xp: Namespace, along_u: Array, along_v: Array, directions: int) -> list[Array]:
    """Write each gradient as a sum of the two nearest of some evenly spaced directions.

    The result has a plane for each direction, holding its share. All lack one factor, 1 / sin θ for
    the angle θ between neighbours.
    """
    angles = [2 * math.pi * k / directions for k in range(directions)]
    beyond = [math.cos(angle) * along_v - math.sin(angle) * along_u for angle in angles]
    return [
        xp.maximum(xp.minimum(beyond[k - 1], -beyond[(k + 1) % directions]), 0.0)
        for k in range(directions)
    ]


@dataclass(frozen=True)
class Edges:
    """√(pooled direction planes), scaled to a mean square of 1, so that contrast does not matter.

    `arrays` holds the pooling weights: a row for each result of `sobel`, a column for each point of
    the grid. Unless `signed`, opposite directions are one, and light on dark equals dark on light.
    """

    width: int
    directions: int
    signed: bool

    def __post_init__(self) -> None:
        if not 3 <= self.directions <= MOST_DIRECTIONS:
            raise ValueError(f"edges take 3 to {MOST_DIRECTIONS} directions, not {self.directions}")

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        (pooling,), half = arrays, self.directions // 2
        planes = split(xp, *sobel(x, self.width), self.directions)
        if not self.signed:
            planes = [planes[k] + planes[k + half] for k in range(half)]
        pooled = xp.concat([plane @ pooling for plane in planes], axis=1)
        mean = xp.mean(pooled, axis=1, keepdims=True)
        return xp.sqrt(pooled * (1 / (mean + 1e-9)))
