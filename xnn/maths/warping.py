"""Moving the pixels of images: to a standard pose, or at random.

An image is a row of pixels, top line first. Places are (u, v): pixels to the right of the image's
centre, and pixels below it.
"""

from dataclasses import dataclass

from xnn.maths import Array, Namespace

Shape = tuple[int, int]  # height, width

PIXEL_VARIANCE = 1 / 12  # of a unit square about its own centre


def clip(xp: Namespace, x: Array, lowest: float, highest: float) -> Array:
    """`x` within bounds. NaN becomes `lowest`, so that the result is safe as an index."""
    return xp.minimum(xp.where(x > lowest, x, xp.full_like(x, lowest)), highest)


def sample(xp: Namespace, x: Array, shape: Shape, u: Array, v: Array) -> Array:
    """Each image's levels at its own places, by bilinear interpolation. Edges extend outwards."""
    height, width = shape
    column = clip(xp, u + (width - 1) / 2, 0.0, width - 1.0)
    line = clip(xp, v + (height - 1) / 2, 0.0, height - 1.0)
    left, top = xp.minimum(xp.floor(column), width - 2.0), xp.minimum(xp.floor(line), height - 2.0)
    corner = xp.astype(top * width + left, xp.int32)
    corners = (xp.astype(corner + step, xp.int64) for step in (0, 1, width, width + 1))
    a, b, c, d = (xp.take_along_axis(x, places, axis=1) for places in corners)
    upper, lower = a + (column - left) * (b - a), c + (column - left) * (d - c)
    return upper + (line - top) * (lower - upper)


@dataclass(frozen=True)
class Straighten:
    """Redraw light ink on black centred, upright and at a standard size, judging by its moments.

    `arrays` holds the table (1, u, v, u², uv, v²) with a row for each pixel, and the u and the v of
    each new pixel in units of the ink's standard deviation. `slant` is the share of the slant to
    remove. `aspect` is how far the ink keeps its proportions: from 0, made square, to 1.
    """

    shape: Shape
    aspect: float
    slant: float

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array) -> Array:
        powers, new_u, new_v = arrays
        sums = x @ powers
        means = sums / xp.maximum(sums[:, :1], 1e-6)
        u, v, uu, uv, vv = (means[:, k : k + 1] for k in range(1, 6))
        uu, uv, vv = uu - u * u, uv - u * v, xp.maximum(vv - v * v, 0.0) + PIXEL_VARIANCE

        shear = self.slant * uv / vv
        uu = xp.maximum(uu - 2 * shear * uv + shear * shear * vv, 0.0) + PIXEL_VARIANCE
        longer = xp.maximum(uu, vv)
        wide, tall = (xp.sqrt(own * (longer / own) ** self.aspect) for own in (uu, vv))

        down = tall * new_v
        u, v = u + wide * new_u + shear * down, v + down
        height, width = self.shape
        inside = _inside(xp, u, width) * _inside(xp, v, height)
        return inside * sample(xp, x, self.shape, u, v)


def _inside(xp: Namespace, place: Array, size: int) -> Array:
    """1 within the image, fading to 0 over the first pixel outside it."""
    return clip(xp, (size + 1) / 2 - xp.abs(place), 0.0, 1.0)


@dataclass(frozen=True)
class Distort:
    """Bend each image, and make it bolder or finer, as its own row of random `draws` says.

    Small shifts, turns, stretches and ripples add up, so each draw weighs one field of moves.
    `arrays` holds each pixel's u and v, the fields' moves along u and v with a row for each draw,
    and a column that turns the draws into the logarithm of the boldness b.
    """

    shape: Shape

    def __call__(self, xp: Namespace, arrays: tuple[Array, ...], x: Array, draws: Array) -> Array:
        u, v, along_u, along_v, boldness = arrays
        level = sample(xp, x, self.shape, u + draws @ along_u, v + draws @ along_v)
        # The odds of a level grow b times. Black and white stay, so only a stroke's edges move.
        b = xp.exp(draws @ boldness)
        return b * level / (1 + (b - 1) * clip(xp, level, 0.0, 1.0))
