"""The digit exercise's Java form: the height, the width, then height x width 32-bit integers."""

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xnn_data.arrays.shapes import dataset_from_array
from xnn_data.dataset import Dataset
from xnn_data.errors import DataError, StrPath
from xnn_data.files import read_bytes, refuse_impostor
from xnn_data.levels import Levels
from xnn_data.pictures.decoding import stack_pictures

HEADER_BYTES = 8


def looks_like_java(start: bytes) -> bool:
    """The form has no magic number, but its small sizes hold zero bytes, which no text has."""
    return b"\0\0" in start[:HEADER_BYTES]


def read_java(path: StrPath) -> np.ndarray:
    """The (height, width) matrix in `path`, in whichever byte order fits the file's size."""
    data = read_bytes(path)
    if len(data) > HEADER_BYTES:
        for order in "><":
            height, width = struct.unpack_from(order + "II", data)
            if HEADER_BYTES + 4 * height * width == len(data):
                return np.ndarray((height, width), order + "i4", data, HEADER_BYTES)
    refuse_impostor(path, data)
    raise DataError(
        path,
        f"is cut short or in an unknown format: its {len(data):,} bytes are not a height, "
        "a width and height x width 32-bit integers",
    )


def read_java_images(source: StrPath, files: Sequence[str], levels: Levels | None) -> Dataset:
    return replace(
        dataset_from_array(source, stack_pictures(files, read_java), levels), names=files
    )
