"""Cutting off the border that a scanner, a crop or padding leaves around a small picture."""

import numpy as np

from xnn.images.geometry import BOX

EVEN = 0.1  # levels that differ by less than this share of the picture's range count as one
CORNER = 0.15  # the share of a line, at each end, that may belong to the neighbouring side


def without_border(picture: np.ndarray) -> np.ndarray:
    """`picture` without the even lines at each side that are neither paper nor a stroke."""
    if max(picture.shape) <= BOX:  # so coarse that an even line may well be part of a stroke
        return picture
    tolerance = EVEN * np.ptp(picture)
    for _ in range(4):
        picture = np.rot90(picture[_depth(picture, tolerance) :])
    return picture


def _depth(picture: np.ndarray, tolerance: float) -> int:
    """The number of rows of border at the top."""
    corner = int(CORNER * picture.shape[1])
    middle = picture[:, corner : picture.shape[1] - corner]
    is_even = np.ptp(middle, axis=1) < tolerance
    start = is_even.argmin()  # of the writing
    if is_even.all() and len(picture) > BOX:  # a blank, whose border must be narrow
        start = int(CORNER * len(picture)) + 1
    if not start:
        return 0
    levels, rest = middle[:start].mean(axis=1), middle[start:]
    # The last even row is a margin, a faint border, or a stroke that must stay.
    kept = min(rest.min(), rest.max(), key=lambda level: abs(level - levels[-1]))
    others = np.flatnonzero(abs(levels - kept) >= tolerance)
    return int(others[-1]) + 1 if len(others) else 0
