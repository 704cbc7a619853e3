"""IDX, the format of MNIST: a type code, the sizes, then big-endian values."""

import struct
from math import prod

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.files import is_packed, read_bytes, refuse_impostor
from xnn_data.limits import check_bytes, check_values, show_shape

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MAX_AXES = 4
LONGEST_HEADER = 4 + 4 * MAX_AXES


def is_idx(data: bytes) -> bool:
    return len(data) >= 4 and data[:2] == b"\0\0" and data[2] in TYPES and 1 <= data[3] <= MAX_AXES


def read_idx(path: StrPath) -> np.ndarray:
    """The array in an IDX file, gzipped or not, with its stored shape and type."""
    header = read_bytes(path, LONGEST_HEADER)
    if not is_idx(header):
        refuse_impostor(path, read_bytes(path, 256))
        raise DataError(path, "is not an IDX file")
    dtype, axes = np.dtype(TYPES[header[2]]), header[3]
    start = 4 + 4 * axes
    if len(header) < start:
        raise DataError(path, "is cut short inside its header")
    shape = struct.unpack_from(f">{axes}I", header, 4)
    check_values(path, shape)
    if 0 in shape:
        raise DataError(path, "holds no examples")
    needed = prod(shape) * dtype.itemsize
    check_bytes(path, needed)
    # NumPy's own buffers fill twice as fast as bytes do, where it can read the file itself.
    data = read_bytes(path, start + needed + 1) if is_packed(path) else np.fromfile(path, np.uint8)
    if (found := len(data) - start) != needed:
        fault, held = ("cut short", f"{found:,}") if found < needed else ("too long", "more")
        raise DataError(
            path,
            f"is {fault}: {show_shape(shape)} values take {needed:,} bytes, and it has {held}",
        )
    return np.frombuffer(data, dtype, offset=start).reshape(shape)
