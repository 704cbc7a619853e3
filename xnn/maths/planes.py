"""Rows that hold a picture, one colour plane after another, and perhaps an embedding after it."""

from dataclasses import dataclass

from xnn.maths import Array, Namespace
from xnn.maths.edges import Edges


def pool(xp: Namespace, x: Array, width: int, factor: int) -> Array:
    """The mean of each square of `factor` pixels each way, in planes of this `width`."""
    lines = xp.mean(xp.reshape(x, (-1, factor, width)), axis=1)
    squares = xp.reshape(lines, (-1, factor))
    total = sum((squares[:, k] for k in range(1, factor)), start=squares[:, 0])
    return xp.reshape(total / factor, (-1, x.shape[1] // factor**2))


@dataclass(frozen=True)
class Columns:
    """The columns from `start` up to `stop`."""

    start: int
    stop: int

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        return x[:, self.start : self.stop]


@dataclass(frozen=True)
class Grey:
    """One plane of `area` pixels in place of several, mixed by `shares`. Later columns stay."""

    area: int
    shares: tuple[float, ...]

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        area, end = self.area, self.area * len(self.shares)
        planes = [x[:, k * area : (k + 1) * area] * share for k, share in enumerate(self.shares)]
        grey = sum(planes[1:], start=planes[0])
        return xp.concat([grey, x[:, end:]], axis=1) if x.shape[1] > end else grey


@dataclass(frozen=True)
class Joined:
    """The `edges` of a plane of `area` pixels, then the later columns."""

    edges: Edges
    area: int

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        edges = self.edges(xp, arrays, x[:, : self.area])
        return xp.concat([edges, x[:, self.area :]], axis=1)
