"""Scaling the levels of arrays and Pillow images to run from 0 (black) to 1 (white)."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from xnn_data.errors import DataError, StrPath

if TYPE_CHECKING:
    from PIL.Image import Image

# (black, white), or "each" for a range judged for each picture by itself.
Levels = tuple[float, float] | Literal["each"]

# The usual conventions; the first that holds the levels is taken.
LEVEL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 65535))
# Resampling overshoots a little, which must not be taken for the next range.
OVERSHOOT = 0.1
# A level above this many times white cannot be an overshoot.
FAR_ABOVE = 2
GREY_TOLERANCE = 3  # of 255, between the channels of a grey pixel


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
    """Which rows plainly do not run from `black` to `white`. One wild cell does not decide it.

    Such a row has most of its lit pixels far above white, a tenth of its pixels near -1, or only
    small fractions where white is 255 or more.
    """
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


def image_levels(
    image: "Image", levels: Levels = "each", colour: bool = False, least: int | None = None
) -> np.ndarray:
    """A Pillow image of any mode as `read_picture` would give it."""
    picture, is_scaled = unscaled_levels(image, colour, least)
    return picture if is_scaled else scale_picture(picture, levels)


def unscaled_levels(image: "Image", colour: bool, least: int | None) -> tuple[np.ndarray, bool]:
    """A Pillow image as opaque float32 levels, and whether they run from 0 to 1 already.

    Those of a 16-bit, 32-bit or floating-point image do not, since it does not say what white is.
    `colour` and `least` are as in `read_picture`.
    """
    if image.mode.startswith(("I", "F")):
        return np.nan_to_num(np.asarray(image, np.float32)), False
    mode = "RGB" if colour and image.mode != "L" else "L"
    if image.has_transparency_data:
        image = _on_contrasting_ground(image.convert("RGBA"), mode)
    image = image if image.mode == mode else image.convert(mode)
    if least and (factor := min(image.size) // (2 * least)) > 1:
        image = image.reduce(factor)
    if mode == "RGB" and not has_colour(np.asarray(image)):
        image = image.convert("L")
    return np.divide(np.asarray(image), 255, dtype=np.float32), True


def has_colour(pixels: np.ndarray) -> bool:
    """Whether uint8 pixels, channels last, differ from grey by more than compression explains."""
    red, green, blue = (pixels[..., channel].astype(np.int16) for channel in range(3))
    return bool(max(abs(red - green).max(), abs(blue - green).max()) > GREY_TOLERANCE)


def _on_contrasting_ground(image: "Image", mode: str) -> "Image":
    """`image` with its transparent pixels the level of its paper, or else its ink's opposite."""
    from PIL import Image

    grey, opacity = image.convert("L"), image.getchannel("A")
    counts = np.array(grey.histogram(opacity))
    ground = 255 if counts @ np.arange(256) < 128 * counts.sum() else 0
    left, top, right, bottom = opacity.getbbox() or (0, 0, 0, 0)
    # Paper is a sheet that fills most of its box, and has marks of another level on it.
    if counts.sum() > 0.7 * (right - left) * (bottom - top):
        usual = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
        solid = np.flatnonzero(grey.histogram(opacity.point(lambda level: 255 * (level > 200))))
        ground = usual if np.any(abs(solid - usual) > 48) else ground
    return Image.composite(
        image.convert(mode), Image.new("L", image.size, ground).convert(mode), opacity
    )
