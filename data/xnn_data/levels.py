"""Scaling grey levels to run from 0 (black) to 1 (white)."""

from typing import Literal

import numpy as np

from xnn_data.errors import DataError, StrPath

# (black, white), or "each" for a range judged for each picture by itself.
Levels = tuple[float, float] | Literal["each"]

# The usual conventions; the first that holds the levels is taken.
LEVEL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 65535))
# Resampling overshoots a little, which must not be taken for the next range.
OVERSHOOT = 0.1
# A level this many times white is no overshoot.
FAR_ABOVE = 2


def as_levels(levels: Levels | None) -> Levels | None:
    """`levels` as a tuple, even if JSON has made it a list."""
    if levels is None or levels == "each":
        return levels
    if len(levels) != 2 or not levels[0] < levels[1]:
        raise ValueError(f"levels must be 'each' or (black, white), black first, not {levels!r}")
    return levels[0], levels[1]


def guess_levels(source: StrPath, values: np.ndarray) -> tuple[float, float]:
    """The first usual range that holds all the `values`."""
    lowest, highest = (0 if values.dtype.kind in "bu" else values.min()), values.max()
    slack = OVERSHOOT if values.dtype.kind == "f" else 0
    for black, white in LEVEL_RANGES:
        if lowest >= black - slack * abs(float(highest)) and highest <= white * (1 + slack):
            return black, white
    raise DataError(
        source,
        f"has grey levels from {lowest:g} to {highest:g}; images must run from 0 to 1, 255 "
        "or 65535, or from -1 to 1. Flatten each into a row to use the values as they stand",
    )


def scale_rows(rows: np.ndarray, levels: Levels) -> np.ndarray:
    """Images, one a row, as float32 from 0 to 1. No row's result depends on another row."""
    if rows.dtype == np.uint8 and levels in ((0, 255), (0, 65535)):
        return np.divide(rows, 255, dtype=np.float32, order="C")
    lowest, highest = rows.min(axis=1).astype(float), rows.max(axis=1).astype(float)
    black, white = _own_ranges(lowest, highest, rows.dtype.kind == "f")
    if levels != "each":
        usual = ~_in_another_convention(rows, lowest, highest, *levels)
        black[usual], white[usual] = levels
    shifted = rows - black.astype(np.float32)[:, None] if black.any() else rows
    scaled = np.divide(shifted, (white - black)[:, None], dtype=np.float32, order="C")
    overshoots = (lowest < black).any() or (highest > white).any()
    return scaled.clip(0, 1, out=scaled) if overshoots else scaled


def scale_picture(picture: np.ndarray, levels: Levels) -> np.ndarray:
    return scale_rows(picture.reshape(1, -1), levels).reshape(picture.shape)


def _own_ranges(
    lowest: np.ndarray, highest: np.ndarray, is_float: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's black and white: a usual range with generous slack, else its extremes."""
    black, white = np.where(lowest < highest, lowest, highest - 1), highest.copy()
    for low, high in reversed(LEVEL_RANGES):
        slack = (0.5 if high == 1 else OVERSHOOT * highest) if is_float else 0
        fits = (lowest >= low - slack) & (highest <= high * (FAR_ABOVE if is_float else 1))
        black[fits], white[fits] = low, high
    return black, white


def _in_another_convention(
    rows: np.ndarray, lowest: np.ndarray, highest: np.ndarray, black: float, white: float
) -> np.ndarray:
    """Which rows plainly do not run from `black` to `white`. One wild cell does not decide it."""
    other = np.full(len(rows), rows.dtype == bool)
    if (bright := highest > FAR_ABOVE * abs(white)).any():
        cells = rows[bright]
        other[bright] = 2 * (cells > FAR_ABOVE * abs(white)).sum(axis=1) > (cells > 0).sum(axis=1)
    small = (lowest >= -FAR_ABOVE) & (highest <= FAR_ABOVE)
    if rows.dtype.kind == "f" and white >= 255 and small.any():
        other[small] = (rows[small] % 1).any(axis=1)
    if black == 0 and (signed := small & (lowest < -0.5)).any():
        other[signed] |= (rows[signed] < -0.5).mean(axis=1) > 0.1
    return other


class ScaledRows:
    """Images that are scaled only as they are asked for."""

    dtype = np.dtype(np.float32)

    def __init__(self, values: np.ndarray, levels: Levels) -> None:
        self.values, self.levels, self.shape = values, levels, values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return scale_rows(self.values[rows], self.levels)
