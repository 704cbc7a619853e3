"""Redrawing anybody's picture of a digit as a frame."""

import numpy as np
from scipy import ndimage

from xnn.images.finding import LEAST_CONTRAST, NEIGHBOURS, find_digit, resized
from xnn.images.geometry import BOX, SIDE

LARGEST_SCAN = 48
DRAWING_SIDE = 80
STROKES = (0.11, 0.16)  # the finest and the boldest to keep, as shares of the digit's size
EVEN = 0.1  # levels that differ by less than this share of the picture's range count as one
CORNER = 0.15  # the share of a border's line, at each end, that may belong to the neighbouring side


def redraw(picture: np.ndarray) -> np.ndarray:
    """A (height, width) picture with levels from 0 to 1, as (28, 28) float32."""
    ink, is_scan = None, max(picture.shape) <= LARGEST_SCAN
    picture = _without_border(picture) if is_scan else picture
    if min(picture.shape) > 1 and np.ptp(picture) >= LEAST_CONTRAST:
        ink = _ink_of_scan(picture) if is_scan else None
        ink = find_digit(picture) if ink is None else ink
    return np.zeros((SIDE, SIDE), np.float32) if ink is None else _centred(_redrawn(ink))


def _without_border(picture: np.ndarray) -> np.ndarray:
    """A small `picture` without the even border that a scanner, a crop or padding left."""
    if max(picture.shape) <= BOX:  # so coarse that an even line may well be part of a stroke
        return picture
    tolerance = EVEN * np.ptp(picture)
    for _ in range(4):
        picture = np.rot90(picture[_border_depth(picture, tolerance) :])
    return picture


def _border_depth(picture: np.ndarray, tolerance: float) -> int:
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


def _ink_of_scan(picture: np.ndarray) -> np.ndarray | None:
    """The ink of a small picture on a plain ground, as collections of digits have. Else None."""
    levels = (picture - picture.min()) / np.ptp(picture)
    if min(np.mean(np.diff(levels, axis=axis) ** 2) for axis in (0, 1)) > 1.5 * levels.var():
        return None  # only grain: a pixel says nothing about its neighbours
    ink = levels if _is_light_on_dark(levels) else 1 - levels
    ground, grainy = np.quantile(ink[ink < 0.3], [0.5, 0.9])
    if ground < 0.04 or max(picture.shape) <= BOX:
        return ink
    is_even = np.mean(abs(ink - ground) < 0.15) > 0.6
    return np.clip((ink - grainy - 0.05) / (0.95 - grainy), 0, 1) if is_even else None


def _is_light_on_dark(levels: np.ndarray) -> bool:
    """The background fills most of the border. In a close case, the ink is more connected."""
    border = np.concatenate([levels[0], levels[-1], levels[:, 0], levels[:, -1]]).mean()
    if abs(border - 0.5) > 0.25:
        return bool(border < 0.5)
    light, dark = (_wholeness(part) for part in (levels > 0.5, levels <= 0.5))
    corners = levels[:: len(levels) - 1, :: levels.shape[1] - 1].mean()
    return bool(light - dark + (0.5 - border) + (0.5 - corners) / 2 > 0)


def _wholeness(mask: np.ndarray) -> float:
    areas = np.bincount(ndimage.label(mask, NEIGHBOURS)[0].ravel())[1:]
    return float(areas.max() / areas.sum())


def _redrawn(ink: np.ndarray) -> np.ndarray:
    """`ink` cropped, at a size to work on, with its strokes made bolder or finer if need be."""
    ink = _cropped(ink / ink.max(), 0.15)
    ink = resized(np.pad(ink, 1), DRAWING_SIDE / max(ink.shape)).clip(0, 1)
    ink = np.pad(ink / ink.max(), DRAWING_SIDE // 10)
    marked = ink > 0.4
    inside = ndimage.distance_transform_edt(marked)
    stroke = 4 * inside[marked].mean() - 2  # a stripe's mean depth is a quarter of its width
    change = (np.clip(stroke, *np.multiply(STROKES, DRAWING_SIDE)) - stroke) / 2
    if change > 0:
        nearby = ndimage.maximum_filter(ink, DRAWING_SIDE // 12)  # a fine pen's ink comes and goes
        unmarked = ink < np.maximum(0.5 * nearby, 0.15)
        ink = np.clip(change + 1 - ndimage.distance_transform_edt(unmarked), 0, 1)
    elif change < -1:
        ink = ndimage.grey_erosion(ink, footprint=_disc(min(-change, 3)))
    return _cropped(ink / ink.max(), 0.25)


def _disc(radius: float) -> np.ndarray:
    offsets = np.arange(-int(radius), int(radius) + 1)
    return np.hypot(offsets[:, None], offsets) <= radius


def _cropped(ink: np.ndarray, level: float) -> np.ndarray:
    (box,) = ndimage.find_objects((ink > level).view(np.uint8))
    return ink[box]


def _centred(ink: np.ndarray) -> np.ndarray:
    small = resized(ink, BOX / max(ink.shape)).clip(0, 1)
    top, left = (
        int(np.clip(round(SIDE / 2 - centre), 0, SIDE - size))
        for centre, size in zip(ndimage.center_of_mass(small), small.shape, strict=True)
    )
    frame = np.zeros((SIDE, SIDE), np.float32)
    frame[top : top + len(small), left : left + small.shape[1]] = small / small.max()
    return frame
