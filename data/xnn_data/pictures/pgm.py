"""PGM, Netpbm's grey format, both plain (P2) and raw (P5)."""

import re
from pathlib import Path

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.limits import MAX_PICTURE_PIXELS, check_values

PGM_MAGIC = (b"P2", b"P5")
_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|" + _COMMENT + rb")++(\d{1,10}+)"
# Exactly one whitespace byte ends the header: the first pixel may itself look like whitespace.
_HEADER = re.compile(rb"P([25])" + 3 * _NUMBER + rb"(?:" + _COMMENT + rb")?\s")


def parse_pgm(path: StrPath, data: bytes) -> np.ndarray:
    """The (height, width) float32 picture in `data`, each level divided by maxval."""
    header = _HEADER.match(data)
    if header is None:
        raise DataError(path, "has a damaged or cut-short PGM header")
    kind, width, height, maxval = map(int, header.groups())
    if width == 0 or height == 0 or not 0 < maxval < 2**16:
        raise DataError(path, f"has an impossible PGM header: {width} x {height}, maxval {maxval}")
    check_values(path, (height, width), MAX_PICTURE_PIXELS)
    count = height * width
    if kind == 2:
        levels = _plain_levels(path, data[header.end() :])
    else:
        levels = _raw_levels(data, header.end(), count, maxval)
    if len(levels) != count:
        raise DataError(
            path,
            f"is {'cut short' if len(levels) < count else 'too long'}: its header says "
            f"{width} x {height} = {count:,} pixels, and it has {len(levels):,}",
        )
    if (kind == 2 or maxval != 255) and levels.max() > maxval:
        raise DataError(path, f"has a grey level of {levels.max()}, above its maxval {maxval}")
    return np.divide(levels, maxval, dtype=np.float32).reshape(height, width)


def _plain_levels(path: StrPath, body: bytes) -> np.ndarray:
    body = re.sub(_COMMENT, b"", body).strip()
    if body.translate(None, b"0123456789 \t\r\n\v\f"):
        raise DataError(path, "has a pixel that is not a whole number")
    return np.fromstring(body, np.int64, sep=" ")


def _raw_levels(data: bytes, start: int, count: int, maxval: int) -> np.ndarray:
    width = 1 if maxval < 256 else 2
    if len(data) > start + count * width:
        # Some Windows programs end the header with CR LF, and some editors add a last newline.
        if data[start - 1 : start + 1] == b"\r\n":
            start += 1
        if data[start + count * width :].isspace():
            data = data[: start + count * width]
    return np.frombuffer(data, f">u{width}", (len(data) - start) // width, start)


def write_pgm(path: StrPath, array: np.ndarray) -> None:
    """Write a (height, width) picture as raw PGM: uint8 as it is, other types from 0 to 1."""
    if array.ndim != 2:
        raise ValueError(f"a PGM picture has two axes, not {array.ndim}")
    if array.dtype != np.uint8:
        if not np.all((array >= 0) & (array <= 1)):
            raise ValueError("grey levels must be uint8 or lie from 0 to 1; scale them first")
        array = np.rint(array * 255.0).astype(np.uint8)
    height, width = array.shape
    Path(path).write_bytes(b"P5\n%d %d\n255\n" % (width, height) + array.tobytes())
