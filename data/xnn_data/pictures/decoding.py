"""Picture files as grey levels or colours from 0 to 1, the same whichever format they arrive in."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from xnn_data.errors import DataError, StrPath, decoding, require
from xnn_data.files import PICTURE_SUFFIX, read_bytes, refuse_impostor
from xnn_data.levels import Levels, scale_picture, unscaled_levels
from xnn_data.limits import MAX_PICTURE_PIXELS, check_values
from xnn_data.pictures.pgm import PGM_MAGIC, parse_pgm
from xnn_data.progress import tracked

if TYPE_CHECKING:
    from PIL.Image import Image

PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
# The brands of HEIC pictures, which Pillow reads through a plug-in.
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1(?!.{0,32}avi[fs]))", re.DOTALL)
# The keys under which Pillow keeps an orientation. Checking them first is quicker than asking it.
ORIENTATION_KEYS = frozenset(("exif", "xmp", "Raw profile type exif", "XML:com.adobe.xmp"))
_PICTURE_NAME = re.compile(PICTURE_SUFFIX + "$", re.IGNORECASE)


def is_picture_name(name: str) -> bool:
    return _PICTURE_NAME.search(name) is not None


def read_picture(
    path: StrPath, levels: Levels = "each", colour: bool = False, least: int | None = None
) -> np.ndarray:
    """One picture, upright and opaque, as (height, width) float32 from 0 (black) to 1.

    `levels` serve for 16-bit, 32-bit and floating-point pictures, which do not say what white is.
    With `colour`, a picture that has any is (height, width, 3). A large one may be shrunk as it is
    read, to at `least` so many pixels each way.
    """
    picture, is_scaled = read_unscaled(path, colour, least)
    return picture if is_scaled else scale_picture(picture, levels)


def read_unscaled(
    path: StrPath, colour: bool = False, least: int | None = None
) -> tuple[np.ndarray, bool]:
    """A picture, and whether it runs from 0 to 1. If not, its levels are as the file has them."""
    data = read_bytes(path)
    if data.startswith(PGM_MAGIC):
        return parse_pgm(path, data), True
    with decoding(path, "picture"):
        return unscaled_levels(_open_upright(path, data, least), colour, least)


def _open_upright(path: StrPath, data: bytes, least: int | None) -> "Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    formats: tuple[str, ...] = PILLOW_FORMATS
    if _HEIC.match(data):
        require(path, "pillow_heif")
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats = ("HEIF",)
    try:
        # Pillow warns of large pictures, which are checked below, and of damaged metadata.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=formats)
    except UnidentifiedImageError:
        refuse_impostor(path, data)
        raise DataError(path, "is not a picture in a known format; save it as PNG") from None
    except Image.DecompressionBombError:
        raise DataError(path, f"is over the limit of {MAX_PICTURE_PIXELS:,} pixels") from None
    check_values(path, (image.height, image.width), MAX_PICTURE_PIXELS)
    if least:
        image.draft(None, (least, least))  # a JPEG then decodes at a half to an eighth of its size
    image.load()
    if not ORIENTATION_KEYS.isdisjoint(image.info):
        # Damaged EXIF raises many kinds of error, and leaves the pixels as good as they were.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            ImageOps.exif_transpose(image, in_place=True)
    return image


def stack_pictures(
    paths: Sequence[str], read: Callable[[str], np.ndarray] = read_picture
) -> np.ndarray:
    """Files of one size as one (n, height, width) array."""
    first = read(paths[0])
    check_values(paths[0], (len(paths), *first.shape))
    stack = np.empty((len(paths), *first.shape), first.dtype)
    for index, path in enumerate(tracked(paths, "Reading")):
        picture = read(path) if index else first
        if picture.shape != first.shape:
            neighbours = paths[max(index - 5, 0) : index + 5]
            raise _odd_one_out({name: read(name).shape for name in neighbours})
        stack[index] = picture
    return stack


def _odd_one_out(shapes: dict[str, tuple[int, ...]]) -> DataError:
    [(usual, _)] = Counter(shapes.values()).most_common(1)
    odd = next(path for path, shape in shapes.items() if shape != usual)
    example = next(path for path, shape in shapes.items() if shape == usual)
    return wrong_size(odd, shapes[odd], example, usual)


def wrong_size(
    path: StrPath, shape: Sequence[int], other: StrPath, other_shape: Sequence[int]
) -> DataError:
    return DataError(
        path,
        f"is {shape[1]} wide and {shape[0]} high, but {other} is {other_shape[1]} wide and "
        f"{other_shape[0]} high; the images must all have one size",
    )
