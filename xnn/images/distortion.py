"""Training on images that are distorted afresh for every epoch, with a fading strength."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import DTypeLike

from xnn.errors import XnnError
from xnn.images.features import bumps, check_shape, places
from xnn.maths import Array, Namespace
from xnn.maths.warping import Distort, Shape
from xnn.preprocessing import Arrays, Chain, Stage, chain
from xnn_backends import Backend

RIPPLE_GRID = 5
FADED_AT = 0.8  # of the epochs. The rest see the images as they are, which are sharper.


@dataclass(frozen=True)
class Distortion:
    """The standard deviation of each kind of change. Lengths are shares of the image's side.

    Each set of distorted images serves for so many `epochs`.
    """

    shift: float = 0.03
    turn: float = 0.1  # in radians
    stretch: float = 0.08  # of each axis, and the shear
    ripple: float = 0.025  # smooth local moves, like a hand's tremor
    boldness: float = 0.5  # how much strokes thicken or thin; see `Distort`
    epochs: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.epochs < np.inf:
            raise XnnError(
                f"a distortion's epochs must be at least 1 and finite, not {self.epochs}"
            )

    def times(self, strength: float) -> "Distortion":
        amounts = {name: strength * value for name, value in asdict(self).items()}
        return Distortion(**amounts | {"epochs": self.epochs})

    def tables(self, shape: Shape, dtype: DTypeLike) -> Arrays:
        """The arrays of `Distort`."""
        check_shape(shape)
        (u, v), side = places(shape), np.sqrt(np.prod(shape))
        still, shift = np.zeros_like(u), np.full_like(u, self.shift * side)
        ripples = bumps(shape, RIPPLE_GRID, 0.6).T
        ripples *= self.ripple * side / np.linalg.norm(ripples, axis=0)
        ripples[ripples < 1e-6] = 0
        fields = [
            (still, still),  # the first draw is for the boldness
            (-self.turn * v, self.turn * u),
            (self.stretch * v, still),
            *((move, still) for move in (shift, self.stretch * u, *ripples)),
            *((still, move) for move in (shift, self.stretch * v, *ripples)),
        ]
        along_u, along_v = np.stack(fields, axis=1)
        boldness = self.boldness * np.eye(len(fields), 1)
        return tuple(table.astype(dtype) for table in (u, v, along_u, along_v, boldness))


@dataclass(frozen=True)
class Distorted:
    """The row function that distorts and then preprocesses, so that images are read only once."""

    distort: Distort
    after: Chain

    def __call__(self, xp: Namespace, fixed: tuple[Arrays, Arrays], rows: Arrays) -> Array:
        return self.after(xp, fixed[1], self.distort(xp, fixed[0], *rows))


def distorted_inputs(
    distortion: Distortion,
    x: Array,
    shape: Shape,
    stages: Sequence[Stage],
    backend: Backend,
    seed: int,
    epochs: int,
) -> Callable[[int], Array]:
    """A function from an epoch's number to the images `x`, distorted, after `stages`."""
    tables, (after, of_after) = distortion.tables(shape, x.dtype), chain(stages)
    function, images = Distorted(Distort(shape), after), backend.put_rows(x)
    undistorted = cache(lambda: backend.map(after, of_after, images) if stages else images)

    @lru_cache(maxsize=1)
    def from_epoch(epoch: int) -> Array:
        strength = 1 - epoch / epochs / FADED_AT
        if strength <= 0:
            return undistorted()
        size = (x.shape[0], len(tables[-1]))
        draws = np.random.default_rng([seed, epoch]).random(size, x.dtype)
        draws -= 0.5
        draws *= 12**0.5 * strength  # the deviation of the draws
        return backend.map(function, (tables, of_after), (images, draws), calls=epochs)

    return lambda epoch: from_epoch(epoch - epoch % distortion.epochs)
